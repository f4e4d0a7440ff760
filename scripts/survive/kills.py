"""Kill the writers of an index at random moments, and check that nothing but the files in flight is lost.

    python scripts/survive kills --kills 200

A round starts from nothing or from an index of format 1, and goes through additions, a renamed folder, a changed
file, a removal and a merge. Each step is killed again and again until it gets through. After every kill the index must
open, pass the full check and hold what it held before; after every step it must equal that of an unbroken round.
Needs Linux and the extra `demo`.
"""

import argparse
import hashlib
import json
import os
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import av
import numpy as np
import torch
from survive._killing import require, run_in_fork

from vcd_torch import Index
from vcd_torch.jobs import indexing
from vcd_torch.jobs.demo import sample_clip

FORMAT_1 = Path(__file__).parents[2] / "tests/index/released/format-1"
Step = Callable[[Index], object]
Contents = dict[str, str]


def write_clips(folder: Path, count: int) -> None:
    with av.open(sample_clip("bikes")) as video:
        frames = [frame.to_ndarray(width=128, height=72, format="rgb24") for frame in video.decode(video=0)]
    folder.mkdir()
    for number in range(count):
        with av.open(folder / f"{number}.mp4", "w") as video:
            stream = video.add_stream("mpeg4", 10, width=128, height=72, bit_rate=200_000)
            for pixels in np.roll(frames, -19 * number, 0)[:60:2]:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            video.mux(stream.encode())


def steps(clips: Path, videos: Path, other: Index) -> Iterator[tuple[str, Step]]:
    """Changes the files as it goes."""
    shutil.rmtree(videos, ignore_errors=True)
    shutil.copytree(clips, first := videos / "first", ignore=shutil.ignore_patterns("0.mp4", "1.mp4", "2.mp4"))
    yield "add", lambda index: index.add(first)
    second = first.rename(videos / "second")
    shutil.copy(clips / "0.mp4", second / "3.mp4")
    yield "move and change", lambda index: index.add(second)
    unwanted = {str(second / "4.mp4"), str(second / "5.mp4")}
    yield "remove", lambda index: index.remove(unwanted & {video.id for video in index.info().videos})
    yield "merge", lambda index: index.merge(other)


def contents(folder: Path) -> Contents:
    """A digest of all that is stored of each video."""
    if not (store := Index(folder).store).exists():
        return {}
    store.check()
    digests = {}
    for shard, videos in store.snapshot().shards:
        for slot, video in videos.items():
            tensors = sorted(shard.keep([slot]).tensors.items())
            facts = repr(video._replace(id="", location="", modified_ns=0)).encode()
            digests[video.id] = hashlib.sha256(facts + b"".join(t.numpy().tobytes() for _, t in tensors)).hexdigest()
    return digests


def matches(folder: Path, query: Path) -> list[tuple[str, float, float]]:
    found = Index(folder, workers=0, device="cpu").search(query)
    return sorted((match.ref_id, round(match.query_start, 2), round(match.ref_start, 2)) for match in found)


def run(step: Step, folder: Path, workers: int, kill_after: float | None) -> bool:
    """Says whether the step was killed."""

    def work() -> None:
        os.setsid()
        step(Index(folder, workers=workers, device="cpu"))

    child, was_killed = run_in_fork(work, kill_after)
    deadline = time.monotonic() + 20
    while processes_in(child):
        require(time.monotonic() < deadline, "a decoder has outlived its parent")
        time.sleep(0.01)
    return was_killed


def processes_in(session: int) -> bool:
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own = path.read_text().rpartition(")")[2].split()[:4]
            if int(own) == session and state != "Z":
                return True
    return False


def survive(scratch: Path, kills: int, count: int, seed: int) -> Counter[str]:
    write_clips(clips := scratch / "clips", count)
    (other := Index(scratch / "other", workers=0, device="cpu")).add([clips / "1.mp4", clips / "2.mp4"])
    folder, chance = scratch / "index", random.Random(seed)
    round_of_steps = partial(steps, clips, scratch / "videos", other)
    unbroken: dict[tuple[bool, str], tuple[float, Contents]] = {}
    answers, tally = {}, Counter[str]()

    def start(old: bool) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if old:
            shutil.copytree(FORMAT_1, folder)

    for old in (False, True):
        start(old)
        for name, step in round_of_steps():
            began = time.monotonic()
            run(step, folder, 0, None)
            unbroken[old, name] = time.monotonic() - began, contents(folder)
        answers[old] = matches(folder, clips / "0.mp4")
        require(answers[old], "the query matches nothing")
    while tally["kills"] < kills:
        start(old := bool(tally["rounds"] % 2))
        for name, step in round_of_steps():
            seconds, expected = unbroken[old, name]
            killed, held = True, contents(folder)
            while killed:
                # Decoding processes take long to start, which would leave few kills for the writes.
                workers, latest = (2, 2 * seconds + 0.5) if chance.random() < 0.2 else (0, seconds)
                killed = run(step, folder, workers, chance.uniform(0, latest) if tally["kills"] < kills else None)
                before, held = held, contents(folder)
                wanted = {*before.values()} & {*expected.values()}
                require(wanted <= {*held.values()}, f"a kill in the step {name!r} lost a stored video")
                require({*held.values()} <= {*before.values(), *expected.values()}, "a stored video is wrong")
                if killed:
                    tally.update({"kills": 1, f"kills in {name}": 1})
            require(held == expected, f"after the step {name!r} the index differs from an unbroken one")
        require(matches(folder, clips / "0.mp4") == answers[old], "a search differs from that of an unbroken run")
        require(len([*folder.glob("shards/*")]) == len(Index(folder).store.snapshot().shards), "files were left over")
        tally["rounds"] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--clips", type=int, default=12, help="at least 7")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    indexing.WRITE_EVERY_SECONDS = 0  # a write for each clip, so that many kills fall into one
    with tempfile.TemporaryDirectory() as scratch:
        tally = survive(Path(scratch).resolve(), arguments.kills, arguments.clips, arguments.seed)
    print(json.dumps(tally, indent=1, sort_keys=True))
