"""Measure the work on datasets. FOLDER is one that `planted_duplicates.py make` has filled.

    python scripts/timing datasets inputs FOLDER     # indexes its clips as loose files, as a shard and as Parquet
    python scripts/timing datasets manifest FOLDER   # how soon work begins on ten million rows
    python scripts/timing datasets growing FOLDER    # adds 100 clips to a collection of 100, and to one of 10,000
    python scripts/timing datasets scenes VIDEOS...  # which clips of 3 s --same-scene ties to which

Times are CPU seconds of whole commands with one worker, the best of `--repeats` in turns.
"""

import argparse
import io
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import av
import pyarrow as pa
import pyarrow.parquet as pq
from large_library import simulated

from vcd_torch import Index, dedup
from vcd_torch.sources.discovery import find_videos

_LISTING = """
import sys
from vcd_torch.sources.discovery import find_lazily
sum(1 for _ in find_lazily(sys.argv[1]))
print(next(int(line.split()[1]) // 1000 for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def vcd(*words: object) -> float:
    """The CPU seconds of a command with its subprocesses."""
    before = sum(os.times()[2:4])
    subprocess.run(
        [sys.executable, "-m", "vcd_torch", *map(str, words), "--workers=1"], capture_output=True, check=True
    )
    return sum(os.times()[2:4]) - before


def pack(clips: list[Path], stem: Path) -> list[Path]:
    with tarfile.open(shard := stem.with_suffix(".tar"), "w") as archive:
        for number, clip in enumerate(clips):
            archive.add(clip, f"{number}.mp4")
            (member := tarfile.TarInfo(f"{number}.json")).size = 2
            archive.addfile(member, io.BytesIO(b"{}"))
    schema = pa.schema({"video": pa.binary()})
    with pq.ParquetWriter(table := stem.with_suffix(".parquet"), schema) as writer:
        for first in range(0, len(clips), 100):
            writer.write_table(pa.table([[clip.read_bytes() for clip in clips[first : first + 100]]], schema))
    return [shard, table]


def inputs(clips: list[Path], scratch: Path, repeats: int) -> None:
    (loose := scratch / "loose").mkdir()
    for clip in (some := clips[:400]):
        shutil.copy(clip, loose)
    times: dict[Path, list[float]] = {form: [] for form in (loose, *pack(some, scratch / "small"))}
    for _ in range(repeats):
        for form, own in times.items():
            own.append(vcd("index", form, "--index", scratch / "index"))
            shutil.rmtree(scratch / "index")
    for form, own in times.items():
        print(f"{form.name}: {min(own):.1f} s, {min(own) / min(times[loose]):.2f} times loose files")
    for form in (*list(times)[1:], *pack(20 * some, scratch / "large")):
        peak = int(subprocess.check_output([sys.executable, "-c", _LISTING, form]))
        print(f"going through {form.name} of {form.stat().st_size / 1e6:.0f} MB takes {peak} MB of memory")


def manifest(clips: list[Path], scratch: Path, _: int) -> None:
    (index := Index(workers=1)).add(clips[0])
    rows = 10_000_000
    with (text := scratch / "list.csv").open("w") as file:
        file.write("path,id\n")
        file.writelines(f"{clips[0]},{number}\n" for number in range(rows))
    pq.write_table(
        pa.table({"path": pa.repeat(str(clips[0]), rows), "id": range(rows)}), table := scratch / "list.parquet"
    )
    for listing in (text, table):
        began = time.perf_counter()
        next(results := index.search_each(listing))
        print(f"{listing.name}: the first result after {time.perf_counter() - began:.1f} s of wall time")
        results.close()


def growing(clips: list[Path], scratch: Path, repeats: int) -> None:
    """Half of the new clips copy one that both collections have. Beyond the planted clips, entries are simulated."""
    families = json.loads((clips[0].parents[1] / "truth.json").read_text())["families"]
    random.Random(0).shuffle(families)
    copied = [family for family in families if len(family) > 1][:50]
    others = [family for family in families if family not in copied]
    new = [family[1] for family in copied] + [family[0] for family in others[:50]]
    few = [family[0] for family in copied + others[50:100]]
    (listing := scratch / "new.txt").write_text("".join(f"{clips[0].parent / name}\n" for name in new))
    Index(small := scratch / "small").add([clips[0].parent / name for name in few])
    (index := Index(large := shutil.copytree(small, scratch / "large"))).add(
        [clips[0].parent / name for family in others[100:] for name in family]
    )
    real = index.info()
    for batch in simulated(index.store.snapshot(), (real.seconds + 3 * (10_000 - len(real.videos))) / 3600, 3):
        index.store.add(list(batch))
    times: dict[Path, list[float]] = {small: [], large: []}
    for _ in range(repeats):
        for collection, own in times.items():
            copy = shutil.copytree(collection, scratch / "copy")
            own.append(vcd("dedup", listing, "--against", copy, "--index", copy, "--per-video"))
            shutil.rmtree(copy)
    print(f"to 100: {min(times[small]):.1f} s")
    print(f"to {len(index.info().videos):,}, of which {len(real.videos):,} are real: {min(times[large]):.1f} s")


def scenes(videos: list[str], scratch: Path) -> None:
    """Every other clip is on the training side."""
    sides = [["path,id,start,end"], ["path,id,start,end"]]
    for number, video in enumerate(find_videos(videos)):
        with av.open(video.location) as file:
            for at in range(min(10, (file.duration or 0) // av.time_base // 3)):
                sides[at % 2].append(f"{video.location},{number} {at},{3 * at},{3 * at + 3}")
    for name, rows in zip(("test.csv", "train.csv"), sides, strict=True):
        (scratch / name).write_text("\n".join(rows))
    Index(scratch / "index").add(scratch / "test.csv")
    result = dedup(scratch / "train.csv", scratch / "index", same_scene=True)
    strangers = [scene for scene in result.scenes if scene.video.split()[0] != scene.source.split()[0]]
    print(f"{len(result.leaks)} of {len(result.inputs)} clips leak; {len(strangers)} pairs are of different videos")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("inputs", "manifest", "growing", "scenes"))
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.step == "scenes":
            scenes(options.paths, Path(scratch))
        else:
            clips = sorted(Path(options.paths[0], "clips").resolve().iterdir())
            {"inputs": inputs, "manifest": manifest, "growing": growing}[options.step](
                clips, Path(scratch), options.repeats
            )
