"""Make queries with the edits that editors, re-posters and screen recorders produce, and score a search on them.

    python scripts/hard_edits.py make REFERENCES UNRELATED OUT --seed 1
    vcd compare OUT/queries REFERENCES --output found.csv
    python scripts/hard_edits.py score OUT found.csv

Making needs `ffmpeg` with libx264 and drawtext, and two folders of MP4 files of at least 40 s with nothing in common.
"""

import argparse
import csv
import json
import subprocess
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from statistics import mean, median

import av

from vcd_torch.options import core_count
from vcd_torch.results import Region

RATE, WIDTH, HEIGHT = 30, 480, 270
TIMES = ("query_start", "query_end", "ref_start", "ref_end")
SIDES = [f"{video}_{side}" for video in ("query", "ref") for side in Region._fields]
WHOLE = Region()


@dataclass(frozen=True)
class Piece:
    """A stretch of a source as it plays in a query. At speed 0 its first frame is held."""

    source: Path
    start: float
    seconds: float
    speed: float = 1.0


@dataclass(frozen=True)
class Look:
    """An FFmpeg filter, which may read unrelated video as `[other]`, and the regions where they are known."""

    filter: str = "null"
    regions: tuple[Region, Region] | None = None


def box(r: Random, width: float, height: float) -> Region:
    left, top = r.uniform(0, 1 - width), r.uniform(0, 1 - height)
    return Region(left, top, left + width, top + height)


def placed(kept: Region, at: Region, then: str = "null", under: str = "null") -> Look:
    """The part `kept` of the source, shown over other video in the part `at` of the frame."""
    cut = f"crop=iw*{kept.right - kept.left}:ih*{kept.bottom - kept.top}:iw*{kept.left}:ih*{kept.top}"
    size = f"scale={round(WIDTH * (at.right - at.left))}:{round(HEIGHT * (at.bottom - at.top))}"
    over = f"[other]{under}[under];[under][top]overlay=W*{at.left}:H*{at.top}:shortest=1"
    return Look(f"{cut},{size}[top];{over},{then}", (at, kept))


def inset(r: Random, kept: float, size: float, **filters: str) -> Look:
    return placed(box(r, kept, kept), box(r, size, size), **filters)


def whole(filters: str) -> Look:
    return Look(filters, (WHOLE, WHOLE))


def cover(r: Random) -> Look:
    at = box(r, 0.75, 0.6)
    return Look(
        f"drawbox=iw*{at.left}:ih*{at.top}:iw*0.75:ih*0.6:white:t=fill,{words(at.left, at.top + 0.2, 44, 'black')}"
    )


def words(x: float, y: float, size: int, colour: str) -> str:
    return f"drawtext=text='NOT FOR SALE':fontsize={size}:fontcolor={colour}:x=w*{x}:y=h*{y}"


def zooming(r: Random) -> Look:
    zoom = r.choice(["1+on/700", "1.6-on/900"])
    spot = f"x=(iw-iw/zoom)*{r.random():.2f}:y=(ih-ih/zoom)*{r.random():.2f}"
    return Look(f"scale=iw*2:ih*2,zoompan=z={zoom}:{spot}:d=1:s={WIDTH}x{HEIGHT}:fps={RATE},setpts=N/{RATE}/TB")


DESKTOP = f"drawbox=c=0xf0f0f0:t=fill,drawgrid=w=120:h=30:c=gray,{words(0.05, 0.02, 16, 'black')}"
POINTER = "drawtext=text='+':fontsize=24:fontcolor=red:x=w/2+w/3*sin(t):y=h/2+h/3*cos(t*0.7),fps=12"
LOOKS: dict[str, Callable[[Random], Look]] = {
    "zooming": zooming,
    "panning-crop": lambda r: Look(f"crop=iw*0.55:ih:(iw-ow)*(0.5+0.5*sin(t*{r.uniform(0.3, 0.6):.2f})):0"),
    "moving-inset": lambda r: Look(
        f"scale=240:-2[top];[other][top]overlay=(W-w)*(0.5+0.5*sin(t*{r.uniform(0.2, 0.5):.2f})):t*5:shortest=1"
    ),
    "handheld": lambda r: Look(
        f"rotate=0.03*sin(t*{r.uniform(1, 2):.2f}),crop=420:236:30+18*sin(t*1.7):17+12*sin(t*2.3)"
    ),
    "turning": lambda r: Look(f"rotate=t*{r.choice([-1, 1]) * r.uniform(0.03, 0.08):.3f}"),
    "upside-down": lambda r: whole(r.choice(["vflip", "vflip,hflip", "transpose=clock_flip"])),
    "any-angle": lambda r: Look(f"{r.choice(['hflip', 'null'])},rotate={r.uniform(0.5, 5.8):.2f}:ow=400:oh=400"),
    "squeezed": lambda r: whole(f"scale={r.choice(['300:300', '360:270', '560:200'])}"),
    "squeezed-upright": lambda _: whole("scale=270:480"),
    "crop": lambda r: placed(box(r, r.uniform(0.5, 0.9), r.uniform(0.5, 0.9)), WHOLE),
    "inset": lambda r: inset(r, 1, r.uniform(0.4, 0.8)),
    "small-inset": lambda r: inset(r, 1, 0.28),
    "cropped-inset": lambda r: inset(r, r.uniform(0.55, 0.75), r.uniform(0.5, 0.7)),
    "cropped-in-border": lambda r: inset(r, r.uniform(0.55, 0.8), 0.7, under="drawbox=c=black:t=fill"),
    "screen-recording": lambda r: inset(r, 1, r.uniform(0.5, 0.7), under=DESKTOP, then=POINTER),
    "large-cover": cover,
    "face-camera": lambda r: Look(f"null[b];[other]scale=260:-2[a];[b][a]overlay={r.choice([0, 220])}:124:shortest=1"),
    "double-exposure": lambda _: whole("null[a];[other][a]blend=all_opacity=0.35:shortest=1"),
    "watermarks": lambda _: whole(",".join(words(y % 0.3, y, 56, "white@0.5") for y in (0.05, 0.31, 0.57, 0.8))),
    "dark": lambda _: whole("lutyuv=y=16+(val-16)*0.15"),
    "burnt-out": lambda _: whole("eq=contrast=2.2:brightness=0.25"),
    "posterised": lambda _: whole("lutyuv=y=trunc(val/64)*64+32,unsharp=7:7:2"),
    "negative": lambda _: whole("negate"),
    "tiny": lambda _: whole("scale=80:46"),
    "pixelated": lambda _: whole("scale=60:34,scale=480:270:flags=neighbor"),
}


def after(piece: Piece, skip: float, seconds: float, speed: float = 1.0) -> Piece:
    return Piece(piece.source, piece.start + piece.seconds * piece.speed + skip, seconds, speed)


TIMINGS: dict[str, Callable[[Piece], list[Piece]]] = {
    "quarter-speed": lambda p: [replace(p, seconds=12, speed=0.25)],
    "four-times": lambda p: [replace(p, seconds=5, speed=4)],
    "reversed": lambda p: [replace(p, speed=-1)],
    "very-short": lambda p: [replace(p, seconds=1.5)],
    "pause": lambda p: [a := replace(p, seconds=4), b := after(a, 0, 3, 0), after(b, 0, 4)],
    "jump-cuts": lambda p: [a := replace(p, seconds=3), b := after(a, 1.3, 2.5), after(b, 2.1, 3)],
    "reordered": lambda p: [after(a := replace(p, seconds=3), 3, 3), a, after(a, 0, 3)],
    "speed-change": lambda p: [a := replace(p, seconds=4), after(a, 0, 4, 2)],
}


def render(path: Path, pieces: list[Piece], look: Look, other: Path, crf: int = 27) -> None:
    command, graph = ["ffmpeg", "-nostdin", "-v", "error", "-y"], []
    fit = f"scale={WIDTH}:{HEIGHT},setsar=1"
    for number, piece in enumerate(pieces):
        span = piece.seconds * abs(piece.speed)
        command += ["-ss", f"{piece.start:.4f}", "-t", f"{span + 0.5:.4f}", "-i", str(piece.source)]
        timing = f"setpts=(PTS-STARTPTS)/{abs(piece.speed)}" if piece.speed else f"loop=-1:1,setpts=N/{RATE}/TB"
        ending = f"trim=end_frame={round(piece.seconds * RATE)}{',reverse' if piece.speed < 0 else ''}"
        graph.append(f"[{number}]{timing},fps={RATE},{fit},{ending}[p{number}]")
    if "[other]" in look.filter:
        command += ["-i", str(other)]
        graph.append(f"[{len(pieces)}]{fit}[other]")
    joined = "".join(f"[p{number}]" for number in range(len(pieces)))
    graph.append(f"{joined}concat={len(pieces)},{look.filter},setsar=1,format=yuv420p")
    encoding = ["-an", "-c:v", "libx264", "-preset", "veryfast", "-crf", str(crf), "-threads", "1"]
    subprocess.run([*command, "-filter_complex", ";".join(graph), *encoding, str(path)], check=True)


def lengths(folder: Path) -> dict[Path, float]:
    found = {}
    for path in sorted(folder.glob("*.mp4")):
        with av.open(path) as video:
            found[path] = (video.duration or 0) / av.time_base
    return {path: seconds for path, seconds in found.items() if seconds >= 40}


def make(references: Path, unrelated: Path, out: Path, seed: int, per_edit: int) -> None:
    r, originals, others = Random(seed), lengths(references), lengths(unrelated)

    def pick(videos: dict[Path, float], seconds: float) -> Piece:
        source = r.choice(list(videos))
        return Piece(source, r.randrange(int(videos[source] - 22) * RATE) / RATE, round(seconds * RATE) / RATE)

    jobs, truth = [], []
    kinds = [kind for kind in (*LOOKS, *TIMINGS) for _ in range(per_edit)]
    for number, kind in enumerate(kinds):
        name, copied = f"Q{number:06d}", pick(originals, r.uniform(5, 10))
        look = LOOKS[kind](r) if kind in LOOKS else whole("null")
        pieces = [
            pick(others, r.uniform(1, 3)),
            *(TIMINGS[kind](copied) if kind in TIMINGS else [copied]),
            pick(others, 1.5),
        ]
        jobs.append((out / "queries" / f"{name}.mp4", pieces, look, r.choice(list(others))))
        start, regions = 0.0, [side for region in look.regions for side in region] if look.regions else [""] * 8
        for piece in pieces:
            if piece.source in originals and piece.speed:
                times = start, start + piece.seconds, piece.start, piece.start + piece.seconds * abs(piece.speed)
                truth.append([name, piece.source.stem, kind, *times, piece.speed, *regions])
            start += piece.seconds
    (out / "queries").mkdir(parents=True)
    with ThreadPoolExecutor(core_count()) as pool:
        list(pool.map(lambda job: render(*job), jobs))
    with (out / "ground_truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["query_id", "ref_id", "kind", *TIMES, "speed", *SIDES], *truth])


def overlap(a: list[float], b: list[float]) -> float:
    """Intersection over union of two boxes, each as all its lower and then all its upper bounds."""
    sizes = [1.0, 1.0, 1.0]
    for axis in range(2):
        spans = (a[axis], a[axis + 2]), (b[axis], b[axis + 2]), (max(a[axis], b[axis]), min(a[axis + 2], b[axis + 2]))
        sizes = [size * max(0.0, high - low) for size, (low, high) in zip(sizes, spans, strict=True)]
    return sizes[2] / (sizes[0] + sizes[1] - sizes[2] or 1)


def score(out: Path, predictions: Path) -> dict[str, object]:
    truth, found = (
        list(csv.DictReader(path.read_text().splitlines())) for path in (out / "ground_truth.csv", predictions)
    )

    def numbers(row: dict[str, str], *names: str) -> list[float]:
        return [float(row[name]) for name in names]

    def shared(a: dict[str, str], b: dict[str, str]) -> float:
        same = all(Path(a[name]).stem == Path(b[name]).stem for name in ("query_id", "ref_id"))
        return same * overlap(*(numbers(row, *TIMES[::2], *TIMES[1::2]) for row in (a, b)))

    hits, ends, speeds, regions = defaultdict(list), [], [], []
    for true in truth:
        best = max(found, key=lambda row: shared(true, row))
        hits[true["kind"]].append(shared(true, best) > 0)
        if hits[true["kind"]][-1]:
            ends.append(max(abs(a - b) for a, b in zip(numbers(true, *TIMES), numbers(best, *TIMES), strict=True)))
            speed = float(best["speed"]) * (-1 if best["reversed"] == "true" else 1)
            speeds.append(abs(speed / float(true["speed"]) - 1) <= 0.02)
            if true[SIDES[0]]:
                regions += [overlap(numbers(true, *sides), numbers(best, *sides)) for sides in (SIDES[:4], SIDES[4:])]
    return {
        "recall": round(mean(hit for kind in hits.values() for hit in kind), 4),
        "precision": round(mean(any(shared(true, row) for true in truth) for row in found), 4),
        "median_worst_boundary_error_s": round(median(ends), 3),
        "speed_within_2_percent": round(mean(speeds), 4),
        "mean_region_iou": round(mean(regions), 4),
        "missed": {name: f"{kind.count(False)} of {len(kind)}" for name, kind in hits.items() if not all(kind)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command, folders in ((make, ("references", "unrelated", "out")), (score, ("out", "predictions"))):
        options = commands.add_parser(command.__name__)
        options.set_defaults(command=command)
        for name in folders:
            options.add_argument(name, type=Path)
        if command is make:
            options.add_argument("--seed", type=int, default=1)
            options.add_argument("--per-edit", type=int, default=4)
    arguments = vars(parser.parse_args())
    if result := arguments.pop("command")(**arguments):
        print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
