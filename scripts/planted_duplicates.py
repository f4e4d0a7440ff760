"""Measure dedup on short clips with planted duplicates, contained clips, derived work and a shared intro.

    python scripts/planted_duplicates.py make FOLDER FOOTAGE... --clips 2000 --seed 1
    python scripts/planted_duplicates.py measure FOLDER

The footage is cut into pieces of 3 s, none used twice; 2,000 clips need about 50 minutes of it. A quarter of all clips
open with the same intro.
"""

import argparse
import json
import random
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import combinations, islice
from pathlib import Path

import av
import numpy as np

import vcd_torch
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View

RATE, WIDTH, HEIGHT = 20, 320, 180
PIECE, INTRO = 3 * RATE, 2 * RATE
Frames = np.ndarray
"""(N, 3, H, W) uint8 YCbCr"""


def resized(frames: Frames, height: int, width: int) -> Frames:
    scaled = (av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "yuv444p") for frame in frames)
    return np.stack([frame.reformat(width, height, interpolation="BICUBIC").to_ndarray() for frame in scaled])


def toned(frames: Frames) -> Frames:
    return np.concatenate([(255 * (np.arange(256) / 255) ** 0.8).astype(np.uint8)[frames[:, :1]], frames[:, 1:]], 1)


def with_bars(frames: Frames) -> Frames:
    framed = np.tile(np.uint8([0, 128, 128])[:, None, None], (len(frames), 1, 240, WIDTH))
    framed[:, :, 30:210] = frames
    return framed


def covered(frames: Frames, cover: Frames, height: int, width: int, chance: random.Random) -> Frames:
    top, left, frames = chance.randrange(HEIGHT - height), chance.randrange(WIDTH - width), frames.copy()
    frames[:, :, top : top + height, left : left + width] = resized(cover, height, width)[
        np.arange(len(frames)) % len(cover)
    ]
    return frames


COPIES: dict[str, Callable[[Frames], Frames]] = {
    "re-encoded": lambda frames: frames,
    "smaller": lambda frames: resized(frames, 108, 192),
    "larger": lambda frames: resized(frames, 270, 480),
    "mirrored": lambda frames: frames[..., ::-1],
    "turned": lambda frames: np.rot90(frames, axes=(2, 3)),
    "toned": toned,
    "bars": with_bars,
    "cropped": lambda frames: frames[:, :, 20:164, 24:280],
    "trimmed": lambda frames: frames[7:],
}


def pieces(footage: list[str], chance: random.Random) -> Iterator[Frames]:
    """A few from each file in turn, in a random order, so that a small set is as varied as a large one."""

    def cut(path: Path) -> Iterator[Frames]:
        for chunk in read_video(path, {"all": View(RATE, WIDTH * HEIGHT, colour=True)}):
            for start in range(0, len(chunk.pictures["all"]) - PIECE + 1, PIECE):
                piece = chunk.pictures["all"][start : start + PIECE]
                if piece[:, 0, ::8, ::8].std((1, 2)).min() > 8:  # a blank clip is no copy of anything
                    yield piece if piece.shape[2:] == (HEIGHT, WIDTH) else resized(piece, HEIGHT, WIDTH)

    files = [cut(Path(file.location)) for file in find_videos(footage)]
    while files:
        if (piece := next(file := chance.choice(files), None)) is None:
            files.remove(file)
        else:
            yield piece


def make(folder: Path, footage: list[str], count: int, seed: int) -> None:
    chance = random.Random(seed)
    fresh = pieces(footage, chance)
    (folder / "clips").mkdir(parents=True)
    names = (f"{number:05}.mp4" for number in chance.sample(range(10 * count), count + 9))
    truth: dict = {"families": [], "contained": [], "derived": [], "intro": [], "edits": {}}

    def write(frames: Frames, edit: str, crf: int = 20) -> str:
        with av.open(folder / "clips" / (name := next(names)), "w") as video:
            stream = video.add_stream("libx264", RATE, options={"preset": "superfast", "crf": str(crf)})
            encoder = stream.codec_context
            encoder.height, encoder.width, encoder.thread_count = *frames.shape[2:], 1
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "yuv444p")))
            video.mux(stream.encode())
        truth["edits"][name] = edit
        return name

    intro = max(islice(fresh, 5), key=lambda piece: np.abs(np.diff(piece[:, 0, ::8, ::8].astype(int), axis=0)).mean())
    while len(truth["edits"]) < count:
        has_intro, body, kind = chance.random() < 0.25, next(fresh), chance.random()
        frames = np.concatenate([intro[:INTRO], body]) if has_intro else body
        family = [write(frames, "original")]
        for _ in range(chance.choice((0, 1, 1, 2, 3, 5))):
            edit = chance.choice([*COPIES, "identical"])
            if edit == "identical":
                shutil.copy(folder / "clips" / family[0], folder / "clips" / (name := next(names)))
                truth["edits"][name] = edit
            family.append(name if edit == "identical" else write(COPIES[edit](frames), edit, chance.randint(23, 31)))
        truth["families"].append(family)
        truth["intro"] += family if has_intro else []
        if kind < 0.15 and not has_intro:
            truth["contained"].append([family[0], write(np.concatenate([next(fresh)[:25], body]), "longer", 23)])
        elif kind < 0.22 and not has_intro:
            truth["derived"].append([write(covered(body, next(fresh), 44, 44, chance), "changed face", 23), family[0]])
        elif kind < 0.29 and not has_intro:
            truth["derived"].append([write(covered(next(fresh), body, 100, 176, chance), "inset", 23), family[0]])
    (folder / "truth.json").write_text(json.dumps(truth))


def measure(folder: Path) -> None:
    truth, began = json.loads((folder / "truth.json").read_text()), time.perf_counter()
    result = vcd_torch.dedup({path.name: path for path in sorted((folder / "clips").iterdir())})
    cpu = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{len(truth['edits'])} clips in {time.perf_counter() - began:.1f} s, {cpu:.0f} CPU s")

    original = {name: family[0] for family in truth["families"] for name in family}

    def pairs(sets: list[list[str]]) -> set[frozenset[str]]:
        return {frozenset(pair) for names in sets for pair in combinations(names, 2)}

    def between_families(sets: list[list[str]]) -> set[frozenset[str]]:
        return {
            pair for pair in pairs([[original.get(name, name) for name in names] for names in sets]) if len(pair) > 1
        }

    intro = {original.get(seen.video, seen.video) for part in result.shared[:1] for seen in part.appearances}
    outcomes = {
        "Pairs of duplicates": (pairs([[g.keep, *g.duplicates] for g in result.groups]), pairs(truth["families"])),
        "Contained clips": (
            between_families([[r.video, r.source] for r in result.contained]),
            pairs(truth["contained"]),
        ),
        "Derived work": (between_families([[r.video, r.source] for r in result.derived]), pairs(truth["derived"])),
        "Videos in the intro's cluster": (intro, {original[name] for name in truth["intro"]}),
    }
    outcomes["All"] = tuple({(kind, x) for kind, sides in outcomes.items() for x in sides[at]} for at in (0, 1))
    print("| Kind | Planted | Precision | Recall |\n|---|--:|--:|--:|")
    for kind, (found, planted) in outcomes.items():
        right = len(found & planted)
        print(f"| {kind} | {len(planted)} | {right / max(len(found), 1):.3f} | {right / max(len(planted), 1):.3f} |")
    kept = sum(truth["edits"][group.keep] in ("original", "identical") for group in result.groups)
    print(f"The original is kept in {kept} of {len(result.groups)} groups; {len(result.shared)} shared parts in all.")
    mistakes = {
        verb: sorted(
            (kind, [(name, truth["edits"][name]) for name in ([names] if isinstance(names, str) else sorted(names))])
            for kind, names in wrong
        )
        for verb, wrong in zip(
            ("false", "missed"), (outcomes["All"][at] - outcomes["All"][1 - at] for at in (0, 1)), strict=True
        )
    }
    (folder / "mistakes.json").write_text(json.dumps(mistakes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("make", "measure"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("footage", nargs="*")
    parser.add_argument("--clips", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.step == "make":
        make(options.folder, options.footage, options.clips, options.seed)
    else:
        measure(options.folder)


if __name__ == "__main__":
    main()
