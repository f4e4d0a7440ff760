"""Measure dedup on planted duplicates. `measure` takes a folder from any of the steps that make one.

    python scripts/planted_duplicates.py make FOLDER FOOTAGE... --clips 2000 --seed 1
    python scripts/planted_duplicates.py make-pairs FOLDER FOOTAGE... --sound SOUND... --clips 300 --seed 1
    python scripts/planted_duplicates.py make-words FOLDER FOOTAGE... --clips 64 --seed 1
    python scripts/planted_duplicates.py measure FOLDER
    python scripts/planted_duplicates.py encodings FOLDER FOOTAGE... --sound SOUND... --clips 100 --seed 1

make        A collection with duplicates, contained clips, derived work and a shared intro. The footage is cut into
            pieces of 3 s, none used twice; 2,000 clips need about 50 minutes of it.
make-pairs  Pairs of 6 s with sound. In half, one file is a plain copy; in the others it has something of its own.
make-words  Slides and captioned footage in pairs that differ in a word or figure, each with a pair that does not.
encodings   Times one group of so many encodings of a clip, and a tenth of them.
"""

import argparse
import io
import json
import os
import random
import resource
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import combinations, islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import vcd_torch
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View

RATE, WIDTH, HEIGHT = 20, 320, 180
PIECE, INTRO = 3 * RATE, 2 * RATE
Frames = np.ndarray
"""(N, 3, H, W) uint8 YCbCr"""

PAIR_RATE, PAIR_SECONDS, SOUND_RATE = 30, 6, 48000
SOUNDS = (".wav", ".flac", ".opus", ".ogg", ".mp3", ".m4a")
PLAIN = (
    *("re-encoded", "smaller", "a messenger's", "Opus in MKV", "quieter MP3"),
    *("trimmed", "half the frames", "bars", "silent", "muted in part"),
)
FULLER = ("a second track", "subtitles", "chapters", "time or place", "a sidecar")
"""The copy must stay, and the original may go."""
ALTERED = (
    *("dubbed", "a second of other sound added", "other sound underneath", "sound out of step"),
    *("the better frames are muted in part", "mirrored or turned", "toned", "cropped", "re-timed"),
)
TAGS = [("location", "+48.8584+002.2945/"), ("creation_time", "2019-06-01T12:00:00Z")]
WORDS = [
    ("Happy birthday, Anna", "Happy birthday, Anne"),
    ("We meet in May", "We meet in March"),
    ("The shop is now open", "The shop is not open"),
    ("Turn left at the gate", "Turn right at the gate"),
    ("With love from Tim", "With love from Tom"),
    ("Lesson 3 of 8", "Lesson 8 of 8"),
]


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
            for start in range(0, len(chunk.frames["all"]) - PIECE + 1, PIECE):
                piece = chunk.frames["all"][start : start + PIECE]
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


@dataclass(frozen=True)
class Clip:
    """One file of a pair."""

    frames: Frames
    sound: list[np.ndarray] = field(default_factory=list)
    """Tracks of (2, N) samples."""
    rate: float = PAIR_RATE
    crf: int = 20
    codec: tuple[str, str, int] = ("aac", "stereo", 128_000)
    suffix: str = ".mp4"
    tags: dict[str, str] = field(default_factory=dict)
    chapter: str = ""
    subtitle: str = ""
    sidecar: str = ""

    def write(self, stem: Path) -> str:
        if self.sidecar:
            stem.with_suffix(self.sidecar).write_text("beside")
        cues = io.BytesIO(f"1\n00:00:01,000 --> 00:00:03,000\n{self.subtitle or '-'}\n\n".encode())
        with av.open(path := stem.with_suffix(self.suffix), "w") as file, av.open(cues, format="srt") as srt:
            file.metadata.update(self.tags)
            if self.chapter:
                chapter = {"id": 1, "start": 0, "end": 3, "time_base": Fraction(1), "metadata": {"title": self.chapter}}
                file.set_chapters([chapter])
            video = file.add_stream(
                "libx264", Fraction(self.rate), options={"preset": "veryfast", "crf": str(self.crf)}
            )
            video.codec_context.height, video.codec_context.width = self.frames.shape[2:]
            video.codec_context.thread_count = 1
            codec, layout, bit_rate = self.codec
            tracks = [file.add_stream(codec, SOUND_RATE, layout=layout, bit_rate=bit_rate) for _ in self.sound]
            if self.subtitle:
                stream, cue = file.add_stream_from_template(srt.streams[0]), next(srt.demux())
                cue.stream = stream
                file.mux(cue)
            for track, samples in zip(tracks, self.sound, strict=True):
                sound = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", "stereo")
                sound.sample_rate, sound.pts = SOUND_RATE, 0
                file.mux([*track.encode(sound), *track.encode()])
            for frame in self.frames:
                file.mux(video.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "yuv444p")))
            file.mux(video.encode())
        return path.name

    def scaled(self, factor: float) -> "Clip":
        return replace(
            self, frames=resized(self.frames, *(2 * round(side * factor / 2) for side in self.frames.shape[2:]))
        )

    def trimmed(self, frames: int) -> "Clip":
        sound = [track[:, frames * SOUND_RATE // PAIR_RATE :] for track in self.sound]
        return replace(self, frames=self.frames[frames:], sound=sound)

    def halved(self) -> "Clip":
        return replace(self, frames=self.frames[::2], rate=self.rate / 2)


class Material:
    """Random stretches of the footage and the sound."""

    def __init__(self, footage: list[str], sound: list[str], chance: random.Random) -> None:
        self._videos = [Path(file.location) for file in find_videos(footage)]
        self._sounds = sorted(path for folder in sound for path in Path(folder).rglob("*") if path.suffix in SOUNDS)
        self._chance = chance

    def frames(self, height: int, width: int) -> Frames:
        for _ in range(100):
            with av.open(path := self._chance.choice(self._videos)) as file:
                start = self._chance.randint(0, max(0, (file.duration or 0) // av.time_base - PAIR_SECONDS - 1))
            view = {"all": View(PAIR_RATE, height * width, colour=True)}
            chunks = read_video(path, view, stretches=[(start, start + PAIR_SECONDS)])
            frames = np.concatenate([chunk.frames["all"] for chunk in chunks])[-PAIR_SECONDS * PAIR_RATE :]
            if len(frames) == PAIR_SECONDS * PAIR_RATE and frames[:, 0, ::8, ::8].std((1, 2)).min() > 8:
                return frames if frames.shape[2:] == (height, width) else resized(frames, height, width)
        raise SystemExit(f"the footage needs videos that show something for {PAIR_SECONDS} s")

    def sound(self) -> np.ndarray:
        """(2, N), audible in every second. The right channel lags a little, as in a room."""
        count = PAIR_SECONDS * SOUND_RATE
        for _ in range(100 * bool(self._sounds)):
            with av.open(self._chance.choice(self._sounds)) as file:
                mono = av.AudioResampler("fltp", "mono", SOUND_RATE)
                whole = np.concatenate(
                    [part.to_ndarray()[0] for f in file.decode(audio=0) for part in mono.resample(f)]
                )
            samples = whole[self._chance.randrange(max(1, len(whole) - count)) :][:count]
            if len(samples) == count and samples.reshape(PAIR_SECONDS, -1).std(1).min() > 0.003:
                return np.stack([samples, 0.8 * np.roll(samples, self._chance.randint(0, 20))])
        raise SystemExit(f"give --sound with folders of audible recordings, each of {PAIR_SECONDS} s or more")


def mixed(sound: np.ndarray, other: np.ndarray, decibels: float, start: float, seconds: float) -> np.ndarray:
    """With a stretch of the other sound added, at that level against its own."""
    part, sound = np.s_[:, round(start * SOUND_RATE) : round((start + seconds) * SOUND_RATE)], sound.copy()
    sound[part] += other[part] * (sound[part].std() / other[part].std() * 10 ** (decibels / 20))
    return sound


def planted_pair(kind: str, material: Material, chance: random.Random) -> tuple[Clip, Clip]:
    """An original and its copy."""
    frames, sound, other = material.frames(270, 480), material.sound(), material.sound()
    original, start = Clip(frames, [sound]), chance.uniform(0.5, 4)
    copy = replace(original, crf=chance.randint(22, 30), codec=("aac", "stereo", chance.choice((64, 96, 128)) * 1000))
    muted = sound * (np.abs(np.arange(sound.shape[1]) / SOUND_RATE - start - 0.5) > chance.uniform(0.15, 0.5))
    if kind == "the better frames are muted in part":
        return replace(original, sound=[muted]), copy.scaled(0.5)
    return original, {
        "re-encoded": lambda: copy,
        "smaller": lambda: copy.scaled(chance.uniform(0.4, 0.8)),
        "a messenger's": lambda: replace(copy, crf=30, codec=("aac", "mono", 32_000)).scaled(0.5),
        "Opus in MKV": lambda: replace(copy, codec=("libopus", "stereo", 48_000), suffix=".mkv"),
        "quieter MP3": lambda: replace(copy, sound=[sound / 2], codec=("libmp3lame", "mono", 64_000)),
        "trimmed": lambda: copy.trimmed(chance.randint(8, 25)),
        "half the frames": copy.halved,
        "bars": lambda: replace(copy, frames=with_bars(resized(frames, HEIGHT, WIDTH))),
        "silent": lambda: replace(copy, sound=chance.choice(([], [0 * sound]))),
        "muted in part": lambda: replace(copy, sound=[muted]),
        "dubbed": lambda: replace(copy, sound=[other]),
        "a second of other sound added": lambda: replace(
            copy, sound=[mixed(sound, other, chance.uniform(-10, 0), start, 1)]
        ),
        "other sound underneath": lambda: replace(copy, sound=[mixed(sound, other, chance.uniform(-12, -3), 0, 6)]),
        "sound out of step": lambda: replace(copy, sound=[np.roll(sound, SOUND_RATE // 2, 1)]),
        "a second track": lambda: replace(copy, sound=[sound, other], suffix=".mkv"),
        "subtitles": lambda: replace(copy, subtitle="Look at that", suffix=".mkv"),
        "chapters": lambda: replace(copy, chapter="The cake"),
        "time or place": lambda: replace(copy, tags=dict([chance.choice(TAGS)])),
        "a sidecar": lambda: replace(copy, sidecar=chance.choice((".JPG", ".xmp", ".en.srt"))),
        "mirrored or turned": lambda: replace(copy, frames=COPIES[chance.choice(("mirrored", "turned"))](frames)),
        "toned": lambda: replace(copy, frames=toned(frames)),
        "cropped": lambda: replace(copy, frames=frames[:, :, 20:250, 36:444]),
        "re-timed": lambda: replace(copy, rate=PAIR_RATE * chance.choice((0.5, 0.75, 1.25)), sound=[]),
    }[kind]()


def worded_trio(material: Material, chance: random.Random) -> tuple[str, Clip, Clip, Clip]:
    """The kind of self-test, an original, a copy of it, and a like copy in which a word or figure differs."""
    ground, seconds = chance.choice(("slide", "footage")), chance.choice((PAIR_SECONDS, PAIR_SECONDS, 3, 2))
    frames, size, figure = material.frames(360, 640), chance.randint(14, 26), chance.randrange(10, 100)
    changed = figure // 10 * 10 + (figure + chance.randint(1, 9)) % 10
    texts = chance.choice(
        [(f"Profit rose by {figure} million", f"Profit rose by {changed} million"), chance.choice(WORDS)]
    )

    def written(frames: Frames, text: str, place: tuple[int, int], size: int) -> None:
        ImageDraw.Draw(mask := Image.new("L", (640, 360))).text(place, text, 255, ImageFont.load_default(size))
        rows, columns = (ink := np.asarray(mask) / np.float32(255)).nonzero()
        shares, colour = ink[rows, columns], np.float32([20 if ground == "slide" else 250, 128, 128])[:, None]
        frames[:, :, rows, columns] = frames[:, :, rows, columns] * (1 - shares) + colour * shares

    first = chance.randint(0, (PAIR_SECONDS - seconds) * PAIR_RATE)
    shown, place = np.s_[first : first + seconds * PAIR_RATE], (chance.randint(20, 200), chance.randint(230, 320))
    if ground == "slide":
        photos = resized(frames[:: 2 * PAIR_RATE], 144, 256).repeat(2 * PAIR_RATE, 0)
        frames[:] = np.uint8([240, 128, 128])[:, None, None]
        frames[:, :, 60:204, 360:616] = photos
        for row, (line, _) in enumerate(chance.sample(WORDS, 4)):
            written(frames, line, (24, 24 + 48 * row), 18 if row else 28)
    else:  # white letters need a darker ground to be legible
        frames[:, 0] = frames[:, 0] * np.float32(0.7)
    clips = [Clip(frames), Clip(frames.copy())]
    for clip, text in zip(clips, texts, strict=True):
        written(clip.frames[shown], text, place, size)
    trim, crf = chance.randint(8, 25), chance.randint(20, 28)
    changes: dict[str, Callable[[Clip], Clip]] = {
        "re-encoded": lambda clip: clip,
        "smaller": lambda clip: clip.scaled(0.75),
        "trimmed": lambda clip: clip.trimmed(trim),
        "half the frames": Clip.halved,
    }
    change = chance.choice(list(changes))
    return f"{ground}, {change}", clips[0], *(changes[change](replace(clip, crf=crf)) for clip in clips)


def make_pairs(folder: Path, material: Material, count: int, chance: random.Random, words: bool) -> None:
    """Each pair has a folder of its own. Names and ages do not tell which file is the original."""
    truth = []

    def plant(kind: str, clips: tuple[Clip, Clip], is_plain: bool) -> None:
        (place := folder / f"{len(truth):04}").mkdir(parents=True)
        names = [clip.write(place / stem) for clip, stem in zip(clips, chance.sample("ab", 2), strict=True)]
        os.utime(place / chance.choice(names), (1.6e9, 1.6e9))
        stay = [] if is_plain else names[1:] if kind in FULLER else names
        # A copy is plain only one way round if it lacks something.
        stay += names[:1] if kind in ("trimmed", "silent", "muted in part") else []
        truth.append({"folder": place.name, "kind": kind, "plain": is_plain, "original": names[0], "stay": stay})

    for number in range(count):
        if words:
            kind, original, copy, changed = worded_trio(material, chance)
            plant(kind, (original, copy), True)
            plant(kind, (original, changed), False)
        else:
            kinds = (PLAIN, FULLER + ALTERED)[number % 2]
            plant(kind := kinds[number // 2 % len(kinds)], planted_pair(kind, material, chance), kinds is PLAIN)
    (folder / "truth.json").write_text(json.dumps({"pairs": truth}))


def measure_pairs(folder: Path, pairs: list[dict]) -> None:
    planted, wrong, mistakes, original_goes = Counter(), Counter(), [], 0
    for pair in pairs:
        result = vcd_torch.dedup(folder / pair["folder"], workers=0)
        gone = {Path(name).name for name in result.removable}
        lost = bool(gone & {*pair["stay"]})
        original_goes += pair["plain"] and pair["original"] in gone
        planted[key := (pair["plain"], pair["kind"])] += 1
        if lost or (pair["plain"] and not gone):
            wrong[key, lost] += 1
            mistakes.append(pair | {"result": repr(result)})
    print("| Copy | Kind | Pairs | Something lost | Needlessly kept |\n|---|---|--:|--:|--:|")
    for key, count in sorted(planted.items()):
        print(f"| {'plain' if key[0] else 'its own'} | {key[1]} | {count} | {wrong[key, True]} | {wrong[key, False]} |")
    plain, (kept, lost) = (
        sum(pair["plain"] for pair in pairs),
        (sum(wrong[key, how] for key in planted) for how in (0, 1)),
    )
    print(f"Something is lost in {lost} of {len(pairs)} pairs.")
    print(f"Of {plain} plain pairs, {plain - kept} have a removable file; in {original_goes} it is the original.")
    (folder / "mistakes.json").write_text(json.dumps(mistakes, indent=1))


def time_encodings(folder: Path, material: Material, count: int, chance: random.Random) -> None:
    folder.mkdir(parents=True)
    clip = Clip(material.frames(HEIGHT, WIDTH), [material.sound()])
    copies = (replace(clip, crf=chance.randint(18, 32)).scaled(chance.uniform(0.5, 1)) for _ in range(count))
    paths = [folder / copy.write(folder / f"{number:03}") for number, copy in enumerate(copies)]
    vcd_torch.dedup(paths[:2], workers=0)  # start-up would flatter the ratio
    print("| Encodings | Groups | Removable | CPU s |\n|--:|--:|--:|--:|")
    for some in (paths[: count // 10], paths):
        began, result = time.process_time(), vcd_torch.dedup(some, workers=0)
        print(f"| {len(some)} | {len(result.groups)} | {len(result.removable)} | {time.process_time() - began:.1f} |")


def measure_collection(folder: Path, truth: dict) -> None:
    began = time.perf_counter()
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

    # An edited copy stays, but is grouped. It may head a group of its own copies too.
    grouped = {group.keep: [group.keep, *group.duplicates, *group.versions] for group in result.groups}
    heads = [group for group in result.groups if all(group.keep not in other.versions for other in result.groups)]

    def family(name: str) -> list[str]:
        return [name, *(member for other in grouped.get(name, [])[1:] for member in family(other))]

    intro = {original.get(seen.video, seen.video) for part in result.shared[:1] for seen in part.appearances}
    outcomes = {
        "Pairs of duplicates": (pairs([family(group.keep) for group in heads]), pairs(truth["families"])),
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
    kept = sum(truth["edits"][group.keep] in ("original", "identical") for group in heads)
    print(f"The original is kept in {kept} of {len(heads)} groups; {len(result.shared)} shared parts in all.")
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
    parser.add_argument("step", choices=("make", "make-pairs", "make-words", "measure", "encodings"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("footage", nargs="*")
    parser.add_argument("--sound", nargs="*", default=[])
    parser.add_argument("--clips", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.step == "make":
        make(options.folder, options.footage, options.clips, options.seed)
    elif options.step != "measure":
        material = Material(options.footage, options.sound, chance := random.Random(options.seed))
        if options.step == "encodings":
            time_encodings(options.folder, material, options.clips, chance)
        else:
            make_pairs(options.folder, material, options.clips, chance, options.step == "make-words")
    elif "pairs" in (truth := json.loads((options.folder / "truth.json").read_text())):
        measure_pairs(options.folder, truth["pairs"])
    else:
        measure_collection(options.folder, truth)


if __name__ == "__main__":
    main()
