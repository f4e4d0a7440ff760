"""Time indexing and searching by sound beside audfprint2, and what sound adds to indexing a video.

    python scripts/timing sound REFERENCES QUERIES [--video FILE]

REFERENCES and QUERIES are folders of audio files. audfprint2 runs at its defaults, and its `audfprint` must be on the
PATH. Each figure is the least CPU time of alternating runs, over all processes. A command's start is its time on the
first second of one reference. The video is indexed in this process, so its times have no start.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from vcd_torch import Index


def cpu_seconds(*command: object) -> float:
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    if (run := subprocess.run([*map(str, command)], capture_output=True, text=True)).returncode:
        sys.exit(run.stderr)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def vcd(job: str, index: Path, *arguments: object) -> float:
    if job == "index":
        shutil.rmtree(index, ignore_errors=True)
    return cpu_seconds(sys.executable, "-m", "vcd_torch", job, *arguments, "--index", index, "--device", "cpu")


def index_here(video: Path, sound: bool) -> float:
    before = time.process_time()
    Index(sound=sound, device="cpu", workers=0).add(video)
    return time.process_time() - before


def audfprint(job: str, index: Path, *files: Path) -> float:
    return cpu_seconds("audfprint", {"index": "new", "search": "match"}[job], "--dbase", f"{index}.pklz", *files)


def least(repeats: int, *works: Callable[[], float]) -> list[float]:
    return [min(runs) for runs in zip(*([work() for work in works] for _ in range(repeats)), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("references", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--video", type=Path, help="one with a sound track")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not shutil.which("audfprint"):
        parser.error("audfprint is not on the PATH; pip install audfprint2")
    references, queries = (sorted(folder.iterdir()) for folder in (arguments.references, arguments.queries))
    with tempfile.TemporaryDirectory() as scratch:
        whole, small, second = (Path(scratch, name) for name in ("whole", "small", "second.wav"))
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", references[0], "-t", "1", second], check=True)

        print("| CPU s | vcd | audfprint2 | Ratio | Start of vcd | Start of audfprint2 | Ratio without the starts |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for job, files in (("index", references), ("search", queries)):
            ours, theirs, our_start, their_start = least(
                arguments.repeats,
                partial(vcd, job, whole, *files, "--sound"),
                partial(audfprint, job, whole, *files),
                partial(vcd, job, small, second, "--sound"),
                partial(audfprint, job, small, second),
            )
            row = ours, theirs, ours / theirs, our_start, their_start, (ours - our_start) / (theirs - their_start)
            print(f"| {job} |", *(f"{value:.2f} |" for value in row), flush=True)
        size, hours = sum(path.stat().st_size for path in whole.glob("shards/*")), Index(whole).info().seconds / 3600
        print(f"\nThe shards take {size / 1e6 / hours:.2f} MB an hour.")

    if arguments.video:
        works = (partial(index_here, arguments.video, sound) for sound in (False, True))
        plain, with_sound = least(4 * arguments.repeats, *works)
        print(f"The video takes {plain:.2f} s, and {with_sound:.2f} s with sound: {with_sound / plain - 1:+.1%}.")


if __name__ == "__main__":
    main()
