"""Renders what `fit_scorer.py` learns from: montages under stacked edits, and the source of every second."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from random import Random

from hard_edits import HEIGHT, LOOKS, RATE, WHOLE, WIDTH, Look, Piece, after, box, inset, lengths, placed, render

WORDS = [
    "budget",
    "cloud",
    "delta",
    "engine",
    "field",
    "graph",
    "harbour",
    "input",
    "layer",
    "market",
    "night",
    "orbit",
    "plan",
    "river",
    "signal",
    "table",
]
BRANDING = (
    "drawbox=14:14:70:34:black:t=fill,drawtext=text='N1':fontsize=28:fontcolor=white:x=26:y=20,"
    "drawbox=0:ih-40:iw:40:0x203060:t=fill,drawtext=fontsize=24:fontcolor=white:x=w-mod(t*60\\,w+tw):y=h-32:"
    "text='storm warning lifted - trains run late - cup final tonight'"
)
BACKDROPS, LECTURES, DRAWN_EVERY = 3, 4, 6


def caption(r: Random) -> str:
    text, size = " ".join(r.sample(WORDS, 3)), r.randint(20, 36)
    return f"drawtext=text='{text}':fontsize={size}:fontcolor=white:borderw=2:x=(w-tw)/2:y=h*{r.uniform(0.1, 0.85):.2f}"


def cropped(r: Random, least: float, most: float) -> str:
    kept = r.uniform(least, most)
    return f"crop=iw*{kept:.2f}:ih*{kept:.2f}:(iw-ow)*{r.random():.2f}:(ih-oh)*{r.random():.2f},scale={WIDTH}:{HEIGHT}"


def keystone(r: Random) -> str:
    corners = [
        (x + (1 - 2 * x) * r.uniform(0, 0.15), y + (1 - 2 * y) * r.uniform(0, 0.15)) for y in (0, 1) for x in (0, 1)
    ]
    spots = ":".join(f"W*{x:.3f}:H*{y:.3f}" for x, y in corners)
    return f"pad=iw+8:ih+8:4:4,perspective={spots}:sense=destination,crop=460:256:14+7*sin(t*2.6):11+5*cos(t*3)"


def drawing(r: Random) -> str:
    low = r.uniform(0.03, 0.15)
    lines = [f"edgedetect=low={low:.2f}:high={low * 2.5:.2f}"] * 3 + [f"prewitt=scale={r.uniform(1, 4):.1f}", "roberts"]
    return f"format=gray,{r.choice(lines)},{r.choice(['negate', 'null'])},format=yuv420p"


FRAMINGS = [
    *LOOKS.values(),
    *[lambda _: Look()] * 8,
    *[lambda r: Look(cropped(r, 0.35, 0.95))] * 4,
    *[lambda r: Look(keystone(r))] * 2,
    *[lambda r: Look(f"crop=ih*{r.choice([0.5625, 0.5625, 1])}:ih:(iw-ow)*{r.random():.2f}:0,scale=-2:360")] * 3,
    *[lambda r: inset(r, 1, 0.14 * 3.6 ** r.random())] * 5,
    lambda _: Look("split[a][b];[a]scale=18:32,scale=270:480[c];[b]scale=270:-2[d];[c][d]overlay=0:(H-h)/2"),
    lambda _: Look("null[a];[a][other]hstack=shortest=1,scale=640:180"),
    lambda r: Look(f"rotate={r.uniform(-0.5, 0.5):.2f}"),
    lambda r: Look(f"lenscorrection=k1={r.uniform(-0.3, 0.3):.2f}"),
    lambda r: placed(box(r, 0.6, 1), WHOLE),
    *[
        lambda r: Look(
            f"split[a][b];[b]{cropped(r, 0.55, 0.85)}[c];[a][c]overlay=enable='gt(sin(t*{r.uniform(1.5, 4):.1f}),0)'"
        )
    ]
    * 2,
    *[
        lambda r: Look(
            f"null[a];[other]scale={r.randint(120, 220)}:{r.randint(140, 230)}[b];"
            f"[a][b]overlay={r.randint(20, 240)}+20*sin(t):H-h:shortest=1"
        )
    ]
    * 2,
]
FINISHES = [
    lambda r: (
        f"eq=gamma={2 ** r.uniform(-1, 1):.2f}:contrast={r.uniform(0.6, 1.8):.2f}"
        f":brightness={r.uniform(-0.1, 0.25):.2f}"
    ),
    lambda r: f"gblur=sigma={r.uniform(1, 4):.1f}",
    lambda r: f"noise=alls={r.randint(8, 35)}:allf=t",
    lambda r: f"scale={r.choice([160, 240])}:-2",
    lambda _: "hflip",
    lambda _: BRANDING,
    caption,
]
# What a library's own videos may look like.
REFERENCE_LOOKS = [BRANDING, BRANDING, BRANDING, "crop=ih:ih", "crop=152:ih", "crop=152:ih,pad=480:270:164:0"]


def write_lecture(path: Path, r: Random) -> None:
    """Slides from one template, some of which grow line by line. Half of the lectures have a pointer that wanders."""
    filters, start = ["drawbox=0:0:iw:36:0x305090:t=fill"], 0.0
    while start < 60:
        end, pause = start + r.uniform(2, 8), r.choice([0, 0, 0.6])
        for line in range(r.randint(2, 6)):
            text, shown = " ".join(r.sample(WORDS, r.randint(2, 4))), f"between(t,{start + line * pause},{end})"
            filters.append(f"drawtext=text='{text}':fontsize=22:x=30:y={52 + 34 * line}:enable='{shown}'")
        start = end
    if r.random() < 0.5:
        x, y = (f"0.5+0.25*sin(t*{r.uniform(0.3, 1):.2f})+0.2*sin(t*{r.uniform(1, 2):.2f})" for _ in "xy")
        filters.append(f"drawtext=text='+':fontsize=24:x=w*({x}):y=h*({y})")
    graph = ",".join([f"color=0xf4f4f4:s={WIDTH}x{HEIGHT}:r={RATE}:d=60", *filters])
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", graph, "-preset", "veryfast", path], check=True)


def montage(r: Random, sources: dict[Path, float]) -> list[Piece]:
    pieces: list[Piece] = []
    while sum(piece.seconds for piece in pieces) < 9:
        seconds = round(r.choice([r.uniform(0.7, 2.5), r.uniform(2, 5), r.uniform(4, 11)]) * RATE) / RATE
        speed = r.choice([1] * 14 + [0.25, 0.5, 2, 3, 4, 6, -1, r.uniform(0.7, 1.6), r.uniform(0.7, 1.6)])
        seconds, source = min(seconds, round(20 / abs(speed))), r.choice(list(sources))
        piece = Piece(source, r.randrange(int(sources[source] - 22) * RATE) / RATE, seconds, speed)
        if pieces and pieces[-1].speed > 0 and r.random() < 0.15:
            # A jump cut or a pause, which likeness alone would not notice.
            piece = after(pieces[-1], *r.choice([(r.uniform(1, 4), seconds), (r.uniform(1, 4), seconds), (0, 2, 0)]))
        if piece.start + piece.seconds * abs(piece.speed) < sources[piece.source] - 1:
            pieces.append(piece)
    return pieces


def make(folder: Path, footage: list[Path], seed: int, count: int, workers: int) -> None:
    """Writes `queries/`, `edited/` with a reference of each source, and `truth.json`."""
    r = Random(seed)
    for name in ("queries", "edited", "lectures"):
        (folder / name).mkdir(parents=True)
    for number in range(LECTURES):
        write_lecture(folder / "lectures" / f"{number}.mp4", r)
    sources = {
        path.resolve(): length for own in [*footage, folder / "lectures"] for path, length in lengths(own).items()
    }
    backdrops = list(sources)[:BACKDROPS]
    sources = {path: length for path, length in sources.items() if path not in backdrops}

    jobs, truth = [], {"sources": list(sources), "queries": []}
    for number in range(count):
        pieces, rate = montage(r, sources), r.choice([RATE] * 12 + [24, 25, 12, 8, 4, 2, 1, 1])
        finishes = [finish(r) for finish in r.sample(FINISHES, r.choice([0, 0, 1, 1, 2, 3]))]
        even = "scale=trunc(iw/2)*2:trunc(ih/2)*2"
        drawn = [drawing(r)] if number % DRAWN_EVERY == 0 else []
        look = Look(",".join([r.choice(FRAMINGS)(r).filter, even, *drawn, *finishes, f"fps={rate}:round=up"]))
        jobs.append((folder / "queries" / f"{number}.mp4", pieces, look, r.choice(backdrops), r.randint(22, 35)))
        truth["queries"].append({"rate": rate, "pieces": [asdict(piece) for piece in pieces]})
    for number, (source, length) in enumerate(sources.items()):
        look = Look(r.choice(REFERENCE_LOOKS))
        jobs.insert(0, (folder / "edited" / f"{number}.mp4", [Piece(source, 0, min(length - 1, 40))], look, source, 24))
    (folder / "truth.json").write_text(json.dumps(truth, default=str))
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda job: render(*job), jobs))
