"""Time decoding alone, each stage of the default method and whole commands, beside vPDQ where it is installed.

    python scripts/benchmark.py                              # on inputs that it makes itself
    python scripts/benchmark.py REFERENCES... --queries DIR  # each file or folder is one input

Times are the best of `--repeats` runs. CPU time includes subprocesses. Start-up is measured by running the same
command on a clip of one frame, and is taken off the other rows.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from made_inputs import STANDARD_INPUTS, make_input

import vcd_torch
from vcd_torch.config import Config
from vcd_torch.engine.device import choose_device
from vcd_torch.features.codebook import limit_faiss_threads
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.options import core_count
from vcd_torch.results import Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks

Work = Callable[[], object]
PEER = "vPDQ, hashing only"


class Time(NamedTuple):
    cpu: float
    wall: float

    def __sub__(self, other: "Time") -> "Time":
        return Time(self.cpu - other.cpu, self.wall - other.wall)


def now() -> Time:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Time(time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter())


class Benchmark:
    def __init__(self, scratch: Path, device: str, repeats: int, dinov2: bool) -> None:
        self.scratch, self.device, self.repeats = scratch, device, repeats
        self.peaks: dict[tuple[str, Path], float] = {}
        self.dinov2 = load_dinov2() if dinov2 else None
        self.method = build_method(new_index_config(Config()), Config(), choose_device(device))

    def measure(self, works: dict[str, Work]) -> dict[str, Time]:
        """In turns, so that a machine whose speed drifts treats all alike."""
        times: dict[str, list[Time]] = {name: [] for name in works}
        for _ in range(self.repeats):
            for name, work in works.items():
                start = now()
                work()
                times[name].append(now() - start)
        return {name: Time(*map(min, zip(*runs, strict=True))) for name, runs in times.items()}

    def job(self, name: str, videos: Path, index: str = "index") -> Work:
        def run() -> None:
            if name == "index":
                shutil.rmtree(self.scratch / index, ignore_errors=True)
            options = "--index", self.scratch / index, "--device", self.device
            self.peaks[name, videos] = python("-m", "vcd_torch", name, videos, *options)

        return run

    def start_up(self) -> None:
        frame, clip = (make_input(name, self.scratch) for name in ("one-frame", "10-seconds"))
        self.floor, vcd = self.job("index", frame, "floor"), partial(partial, python, "-m", "vcd_torch")
        times = self.measure(
            {
                "import torch": partial(python, "-c", "import torch"),
                "vcd index, one frame": self.floor,
                "vcd --help": vcd("--help"),
                "vcd info": vcd("info", "--index", self.scratch / "floor"),
                "vcd compare, two 10 s clips": vcd("compare", clip, clip, "--device", self.device),
            }
        )
        header("Start-up", "Wall / import torch")
        for name, spent in times.items():
            row(name, spent, spent.wall / times["import torch"].wall)

    def videos(self, job: str, videos: Path, stages: bool, scaling: bool) -> None:
        """A search is against the input that was indexed last."""
        files = [Path(file.id) for file in find_videos(videos)]
        views = self.method.stored_views if job == "index" else self.method.query_views
        ends: dict[Path, float] = {}
        works: dict[str, Work] = {PEER: partial(hash_with_vpdq, files)} if find_spec("vpdq") else {}
        works["decoding alone"] = lambda: ends.update((f, chunk.end) for f in files for chunk in read_video(f, views))
        if job == "search" and self.dinov2:
            works["DINOv2-small, features only"] = partial(self.dinov2, files)
        commands = {f"vcd {job}": self.job(job, videos)}
        if scaling:
            commands[f"vcd {job}, on one core"] = on_one_core()(self.job(job, videos))
        times = self.measure(works | commands | {"floor": self.floor})
        floor = times.pop("floor")
        times |= {name: times[name] - floor for name in commands} | (self.stages(job, files, views) if stages else {})

        header(f"{job} {videos.name} ({len(files)} files, {sum(ends.values()):.0f} s)", "CPU / vPDQ")
        for name, spent in times.items():
            row(name, spent, spent.cpu / times[PEER].cpu if PEER in times else None)
        print(f"\nPeak memory of one process: {self.peaks[job, videos]:.2f} GB")

    def stages(self, job: str, files: list[Path], views: Views) -> dict[str, Time]:
        method, totals = self.method, {}

        def timed(stage: str, work: Callable, *arguments: object) -> object:
            start = now()
            result = work(*arguments)
            totals[stage] = now() - (start - totals.get(stage, Time(0, 0)))
            return result

        decoded: list[list[Chunk]] = [list(read_video(file, views)) for file in files]
        if job == "index":
            videos = (
                Video(str(file), own[-1].end, own[-1].width, own[-1].height)
                for file, own in zip(files, decoded, strict=True)
            )
            stored = timed("extracting", list, map(method.extract, decoded))
            self.snapshot = timed("sorting postings", Snapshot.in_memory, zip(videos, stored, strict=True))
        else:
            queries = timed("extracting", list, (list(method.extract_query(chunks)) for chunks in decoded))
            timed("retrieving and verifying", list, method.search_many(queries, self.snapshot))
        return totals

    def held_frame(self) -> None:
        """600 frames as a tensor, with and without an hour between two of their timestamps."""
        view = View(30, 320 * 180)
        chunks = read_video(make_input("720p", self.scratch) / "0.mp4", {"": view})
        frames, times = next(joined_chunks(chunks, 2)).frames[""][:600], torch.arange(600).double() / view.rate
        index, works = vcd_torch.Index(device=self.device), {}
        index.add({"reference": vcd_torch.Frames(frames, view.rate)})
        for name, gap in (("steady", 0), ("with a gap of an hour", 3600)):
            works[name] = partial(index.search, vcd_torch.Frames(frames, timestamps=times + gap * (times >= 10)))
        header("Searching 600 frames", "CPU / steady")
        for name, spent in (measured := self.measure(works)).items():
            row(name, spent, spent.cpu / measured["steady"].cpu)


def python(*arguments: object) -> float:
    """Gives the peak memory of its largest process, in GB."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    messages = process.stderr.read().decode()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(messages)
    return usage.ru_maxrss / 1e6


def hash_with_vpdq(files: list[Path]) -> None:
    import vpdq

    for file in files:
        vpdq.computeHash(str(file), seconds_per_hash=1.0, thread_count=1)


def load_dinov2() -> Callable[[list[Path]], None]:
    """Features of one frame a second on the CPU, in whichever precision is faster on this machine."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def trial(dtype: torch.dtype) -> float:
        start = time.process_time()
        model.to(dtype)(torch.zeros(4, 3, 224, 224, dtype=dtype))
        return time.process_time() - start

    model.to(dtype := min((torch.float32, torch.bfloat16), key=lambda dtype: min(trial(dtype), trial(dtype))))

    def describe(files: list[Path]) -> None:
        for file in files:
            for chunk in read_video(file, {"": View(1, 224 * 224, colour=True)}):
                pictures = torch.nn.functional.interpolate(torch.from_numpy(chunk.frames[""]) / 255, (224, 224))
                for batch in pictures.to(dtype).split(8):
                    model(batch)

    return describe


@contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def header(title: str, ratio: str) -> None:
    print(f"\n| {title} | CPU s | Wall s | {ratio} |\n|---|--:|--:|--:|")


def row(name: str, spent: Time, ratio: float | None) -> None:
    print(f"| {name} | {spent.cpu:.2f} | {spent.wall:.2f} | {f'{ratio:.2f}' if ratio else ''} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("references", nargs="*", help=f"files, folders, or any of: {', '.join(STANDARD_INPUTS)}")
    parser.add_argument("--queries", nargs="*", help="to search for in the last of the references")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-stages", dest="stages", action="store_false", help="leave out the single stages")
    parser.add_argument("--scaling", action="store_true", help="also run each command on one core")
    parser.add_argument("--dinov2", action="store_true", help="also time DINOv2 on the queries (needs transformers)")
    parser.add_argument("--keep", type=Path, help="a folder in which made inputs are kept for the next run")
    options = parser.parse_args()
    if not options.references:
        options.references, options.queries = ["1080p", "small"], options.queries or ["small", "1080p"]

    torch.set_num_threads(1)
    limit_faiss_threads()
    with torch.inference_mode(), tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), options.device, options.repeats, options.dinov2)
        print(f"torch {torch.__version__} on {benchmark.method.device}, {core_count()} cores")
        benchmark.start_up()
        benchmark.held_frame()
        for job, inputs in (("index", options.references), ("search", options.queries or [])):
            for name in inputs:
                videos = Path(name) if Path(name).exists() else make_input(name, options.keep or Path(scratch))
                benchmark.videos(job, videos, options.stages, options.scaling)


if __name__ == "__main__":
    main()
