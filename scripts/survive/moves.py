"""Kill `vcd move` and its undo at random moments, and check that no file is lost.

    python scripts/survive moves --kills 200

Rounds take turns between a folder on the same disk and one on another, by default in /dev/shm. After a kill, the next
run goes on or turns back, as a coin falls. After every kill each file must be whole in one of its two places, and
after every finished run in just the right one, with its time and with nothing left over. Needs Linux.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from survive._killing import require, run_in_fork

import vcd_torch
from vcd_torch.duplicates.aside import RECORD_NAME, place_aside

State = dict[Path, tuple[int, int]]


def state(*folders: Path) -> State:
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: (hash(path.read_bytes()), path.stat().st_mtime_ns) for path in paths if RECORD_NAME not in path.name}


def write_files(folder: Path, count: int, chance: random.Random) -> None:
    """One file in three is kept. All have one name."""
    for number in range(count):
        if number % 3 == 0:
            content = chance.randbytes(chance.randrange(1, 2_000_000))
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / "clip.mp4").write_bytes(content)


def run(found: vcd_torch.Duplicates, aside: Path, undo: bool, kill_after: float | None) -> bool:
    """Says whether the run was killed. One that leaves a file behind has failed."""
    return run_in_fork(lambda: sys.exit(bool(vcd_torch.move(found, aside, undo=undo).skipped)), kill_after)[1]


def survive(videos: Path, asides: list[Path], kills: int, chance: random.Random) -> Counter[str]:
    before, found, tally = state(videos), vcd_torch.dedup(videos, exact=True), Counter[str]()
    going, seconds = set(map(Path, found.removable)), {}
    for aside in asides:
        aside.mkdir()
        for undo in (False, True):
            began = time.monotonic()
            run(found, aside, undo, None)
            seconds[aside, undo] = time.monotonic() - began

    while tally["kills"] < kills:
        aside = asides[tally["rounds"] % len(asides)]
        disks = "on one disk" if aside.stat().st_dev == videos.stat().st_dev else "between two disks"
        moved = {place_aside(aside, str(path)) if path in going else path: own for path, own in before.items()}
        undo = False
        while True:
            killed = run(
                found, aside, undo, chance.uniform(0, seconds[aside, undo]) if tally["kills"] < kills else None
            )
            now = state(videos, aside)
            if not killed:
                wrong = dict(now.items() ^ (before if undo else moved).items())
                require(not wrong, f"after a finished run, {min(wrong, default='')} is not as it should be")
                if undo:
                    require(not any(aside.iterdir()), "an undo left something in the folder")
                    break
                undo = True
                continue
            for (path, own), other in zip(before.items(), moved, strict=True):
                require({now.get(path), now.get(other)} - {None} == {own}, f"a kill lost or damaged {path}")
            tally.update(["kills", f"kills {disks}", f"kills in {'an undo' if undo else 'a move'}"])
            tally["kills that left a partial copy"] += any(path.suffix == ".partial" for path in now)
            tally["kills that left a file in both places"] += sum(p.suffix == ".mp4" for p in now) > len(before)
            undo = chance.random() < 0.5
        tally["rounds"] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--files", type=int, default=18)
    parser.add_argument("--other-disk", default="/dev/shm", help="a folder on another disk than the temporary one")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory(dir=arguments.other_disk) as there:
        write_files(videos := Path(here, "videos").resolve(), arguments.files, chance)
        tally = survive(videos, [Path(folder, "aside").resolve() for folder in (here, there)], arguments.kills, chance)
    print(json.dumps(tally, indent=1, sort_keys=True))
