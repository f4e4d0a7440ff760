"""Plant adverts in a long recording, and score what `repeats` finds.

    python scripts/live repeats FOOTAGE WORK [--minutes 18 180] [--seed 1]

FOOTAGE is a folder of at least 13 videos of 30 s or more, with nothing in common. Twelve give an advert each, which is
aired 3 to 8 times in three hours, in breaks of up to four. The programme shows the others once, between made shots.
Recordings are kept in WORK for the next run.
"""

import argparse
import json
import os
import random
import resource
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

RATE, WIDTH, HEIGHT = 25, 320, 180
ADVERTS, FULL_MINUTES, TOLERANCE = 12, 180, 0.2


def frames_of(path: Path) -> Iterator[np.ndarray]:
    with av.open(path) as video:
        for frame in video.decode(video=0):
            yield frame.to_ndarray(width=WIDTH, height=HEIGHT, format="gray")


def made_shot(random: np.random.Generator, length: int) -> Iterator[np.ndarray]:
    """A pan over a random texture, with patches that move across it."""
    layers = (random.integers(0, 256, (size, 2 * size), np.uint8) for size in (6, 20, 60))
    grown = [av.VideoFrame.from_ndarray(one, "gray").to_ndarray(width=2 * WIDTH, height=2 * HEIGHT) for one in layers]
    texture = np.average(grown, 0, (3, 2, 1)).astype(np.uint8)
    pan = np.linspace(*random.random((2, 2)), length) * (HEIGHT, WIDTH)
    paths = np.linspace(*random.random((2, 3, 2)), length) * (HEIGHT - 50, WIDTH - 50)
    for (top, left), places in zip(pan.astype(int), paths.astype(int), strict=True):
        frame = texture[top : top + HEIGHT, left : left + WIDTH].copy()
        for number, (y, x) in enumerate(places):
            frame[y : y + 50, x : x + 50] = 255 - texture[:50, 50 * number : 50 * number + 50]
        yield frame


def write_recording(footage: Path, path: Path, minutes: int, seed: int) -> list[tuple[int, float, float]]:
    """Returns the advert, start and end of each airing."""
    chance, textures = random.Random(seed), np.random.default_rng(seed)
    videos = chance.sample(files := sorted(footage.rglob("*.mp4")), len(files))
    count = min(ADVERTS, max(2, ADVERTS * minutes // FULL_MINUTES))
    adverts = [list(islice(frames_of(one), chance.randint(10 * RATE, 30 * RATE))) for one in videos[:count]]
    schedule = [number for number in range(count) for _ in range(chance.randint(3, 8))]
    chance.shuffle(schedule)
    breaks = []
    while schedule:
        breaks.append([schedule.pop() for _ in range(min(len(schedule), chance.randint(1, 4)))])
    real, airings, written = chain.from_iterable(map(frames_of, videos[ADVERTS:])), [], 0
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", RATE, options={"preset": "ultrafast", "crf": "28", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT

        def write(frames: Iterator[np.ndarray]) -> None:
            nonlocal written
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
                written += 1

        for part, aired in enumerate([*breaks, []], 1):
            while written < minutes * 60 * RATE * part / (len(breaks) + 1):
                length = chance.randint(3 * RATE, 12 * RATE)
                write(islice(real, length) if chance.random() < 0.25 else made_shot(textures, length))
            for number in aired:
                airings.append((number, written / RATE, (written + len(adverts[number])) / RATE))
                write(iter(adverts[number]))
        video.mux(stream.encode())
    return airings


def score(airings: list[tuple[int, float, float]], groups: list) -> tuple[int, int]:
    """The airings that are found in their advert's one group, and the groups that are no advert's."""
    found, used = 0, set()
    for advert in {number for number, _, _ in airings}:
        own = [times for number, *times in airings if number == advert]
        hits = [
            sum(any(np.allclose(one[1:], times, 0, TOLERANCE) for one in group) for times in own) for group in groups
        ]
        found += max(hits, default=0)
        used |= {hits.index(max(hits))} if any(hits) else set()
    return found, len(groups) - len(used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("footage", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=int, nargs="+", default=[18, FULL_MINUTES])
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    import vcd_torch.jobs.repeats  # so that no run pays for importing torch

    print("| Minutes | Airings | Found, ends within 0.2 s | Other groups | CPU s | Peak MB |\n" + "|--:" * 6 + "|")
    for minutes in arguments.minutes:
        path = arguments.work / f"{minutes}-minutes-{arguments.seed}.mp4"
        if not (truth := path.with_suffix(".json")).exists():
            truth.write_text(json.dumps(write_recording(arguments.footage, path, minutes, arguments.seed)))
        airings, began = json.loads(truth.read_text()), sum(os.times()[:4])
        groups = vcd_torch.repeats(path, workers=0).groups
        seconds, peak = sum(os.times()[:4]) - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        found, others = score(airings, groups)
        print(f"| {minutes} | {len(airings)} | {found} | {others} | {seconds:.0f} | {peak:.0f} |", flush=True)
