"""Says which hardware paths work on this machine, runs the GPU tests, and measures each speed target.

    python scripts/check_gpu.py                        # everything, within ten minutes
    python scripts/check_gpu.py features tracking      # some parts
    python scripts/check_gpu.py --device cpu --tiny    # proves the script itself

Needs the extra `test`, and 20 GB of memory for the simulated library. Each part has a process and a time limit of its
own. The exit status is 1 if a part fails or is cut short; a missed target is only shown.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import large_library
import torch
import torch.nn.functional as F
from benchmark import now
from made_inputs import make_input

from vcd_torch import Index
from vcd_torch.cli.hardware import describe_hardware
from vcd_torch.config import Config
from vcd_torch.devices import CPU
from vcd_torch.engine.device import choose_device
from vcd_torch.engine.engine import Engine
from vcd_torch.engine.threads import computing_threads
from vcd_torch.features.faiss_gpu import faiss_gpu
from vcd_torch.features.stock_sift import stock_sift
from vcd_torch.features.tracking import build_pyramid, track
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import KEY
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.demo import sample_clip, write_demo
from vcd_torch.methods.base import Method
from vcd_torch.methods.factory import build_method, new_index_config, shipped_codebook
from vcd_torch.methods.geometric.extraction import STORED_VIEW, stored_points
from vcd_torch.methods.sound.extraction import sound_codebook, stored_fingerprints
from vcd_torch.options import DecoderName, Runtime, core_count
from vcd_torch.results import Outcome, Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.gpu.decoders import gpu_decoders, sessions
from vcd_torch.video.samples import SAMPLE_RATE

# In this order, with the seconds that each may take. Inputs are made beside the first three, which time nothing.
PARTS = {
    "paths": 60,
    "agreement": 60,
    "tests": 180,
    "features": 45,
    "tracking": 45,
    "sound": 30,
    "minhash": 30,
    "batch": 90,
    "indexing": 150,
    "searching": 210,
}
NEEDS = {part: {"make_clip"} for part in ("minhash", "indexing")}
NEEDS |= {part: {"make_clip", "make_library"} for part in ("batch", "searching")}


class Checks:
    def __init__(self, options: argparse.Namespace) -> None:
        self.folder, self.tiny, self.footage = options.keep, options.tiny, options.footage
        self.device = choose_device(options.device)
        self.on_gpu = self.device.type == "cuda"
        self.scratch = tempfile.TemporaryDirectory(dir=self.folder)

    def paths(self) -> None:
        describe_hardware(as_json=False)
        print(f"torch {torch.__version__}, {torch.cuda.device_count()} GPUs, {core_count()} cores")

    def tests(self) -> None:
        which = ["--require-cuda"] if self.on_gpu else ["tests/video"]  # which then only skip
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-rfEs", "-m", "cuda", *which]
        command += ["-n", str(core_count() // 3)]
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)

    def agreement(self) -> None:
        """Each method's index, built on either device and searched on either."""
        worst = 0.0
        with tempfile.TemporaryDirectory() as scratch:
            write_demo(demo := Path(scratch))
            for method in ("geometric", "minhash", "trajectory"):
                query, answers = demo / "repost.mp4" if method == "geometric" else demo / "originals/bikes.mp4", []
                devices = list(dict.fromkeys(["cpu", str(self.device)]))
                for number, built_on in enumerate(devices):
                    decoder = "pyav" if built_on == "cpu" else "nvdec"
                    index = Index(demo / f"{method}-{number}", method=method, device=built_on, decoder=decoder)
                    index.add(demo / "originals")
                    answers += [list(Index(index.folder, device=device).search(query)) for device in devices]
                if not answers[0] or len({tuple(match.ref_id for match in answer) for answer in answers}) > 1:
                    raise SystemExit(f"{method} finds other matches on another device: {answers}")
                for same in zip(*answers, strict=True):
                    for end in ("query_start", "query_end", "ref_start", "ref_end"):
                        worst = max(worst, *(abs(getattr(match, end) - getattr(same[0], end)) for match in same))
        show("The same matches on either device; ends differ by", worst, "s", at_most=0.1)
        if worst > 0.1:
            raise SystemExit(1)

    def features(self) -> None:
        method = self._method("geometric")
        pictures = self._frames({"": STORED_VIEW}, 16 if self.tiny else 4096, self.device)
        few, points = pictures[: 2 if self.tiny else 32], method.describing.points

        def rate() -> float:
            return len(pictures) / best_seconds(lambda: stored_points(pictures, 0, points, method.codebook))

        show("Extraction and codewords", ours := rate(), "frames/s", at_least=30_000)
        if self.on_gpu and not faiss_gpu.fault(self.device):
            faiss_gpu.fail(self.device, RuntimeError("switched off"))
            show("  with torch in place of faiss-gpu", rate(), "frames/s")
        show("Kornia's stock SIFT", stock := len(few) / best_seconds(lambda: stock_sift(few, points)), "frames/s")
        show("Against Kornia", ours / stock, "times", at_least=10)

    def tracking(self) -> None:
        torch.set_num_threads(1)

        def rates(device: torch.device, pairs: int, seconds: int) -> tuple[float, float]:
            method = self._method("trajectory", device)
            pictures = self._frames(method.stored_views, max(pairs + 1, 30 * seconds), device)
            before, after = pictures[:pairs], pictures[1 : pairs + 1]
            points = 10 + 60 * torch.rand(pairs, method.describing.points, 2, device=device)
            chunks = [Chunk({"grey": part}, 0, 0, 16, 9) for part in pictures.split(480)]
            return (
                pairs / best_seconds(lambda: track(build_pyramid(before), build_pyramid(after), points)),
                len(pictures) / best_seconds(lambda: method.extract(chunks)),
            )

        core = rates(CPU, 32, 2 if self.tiny else 32)
        here = rates(self.device, *((32, 2) if self.tiny else (4096, 256)))
        show("KLT, with both pyramids", here[0], "pairs/s")
        show("  against one core", here[0] / core[0], "times", at_least=20)
        show("All of describing for `trajectory`", here[1], "frames/s")
        show("  against one core", here[1] / core[1], "times")

    def minhash(self) -> None:
        """The library is the query's own features, and then those again and again with their words shuffled."""
        method, clip = self._method("minhash"), self.make_clip()
        query = method.extract(chunks := list(read_video(clip, method.stored_views)))
        vocabulary, hours, forms = len(method.codebook["words"]), 0.1 if self.tiny else 6.1, [query]
        for _ in range(round(hours * 3600 / chunks[-1].end)):
            renamed = torch.cat([torch.randperm(vocabulary), torch.tensor([vocabulary])]).short()
            forms.append(query | {"words": renamed[query["words"].long()].sort(1).values})
        library = Snapshot.in_memory((Video(str(at), chunks[-1].end, 16, 9), form) for at, form in enumerate(forms))
        if 0 not in dict(method.search([query], library)):
            raise SystemExit("the copy was not found")
        spent = best_seconds(lambda: method.search([query], library), repeats=20)
        show(f"A `minhash` search of {hours} hours", 1000 * spent, "ms", at_most=4)

    def sound(self) -> None:
        """Of noise that swells and fades, which has as many peaks as any sound."""
        count, seconds = (2, 10) if self.tiny else (64, 60)
        swells = F.interpolate(torch.rand(count, 1, 8 * seconds), seconds * SAMPLE_RATE, mode="linear")[:, 0]
        waveforms = (0.1 * swells * torch.randn_like(swells)).to(self.device)
        codebook = sound_codebook(shipped_codebook("sound"), self.device)
        if not all(len(one[KEY]) for one in stored_fingerprints(waveforms, codebook)):
            raise SystemExit("a fingerprint has no points")
        spent = best_seconds(lambda: stored_fingerprints(waveforms, codebook))
        show("Fingerprints of sound", count * seconds / spent, "x real time", at_least=20_000)

    def indexing(self) -> None:
        index = Index(Path(self.scratch.name, "index"), device=str(self.device))
        self._against_decoders("Indexing", lambda videos: index.add(videos).added, "stored_views", at_least=90)

    def searching(self) -> None:
        index = Index(self.make_library(), device=str(self.device))

        def search(videos: Path) -> set[str]:
            return {match.query_id for match in index.search(videos)}

        self._against_decoders("Searching", search, "query_views", at_least=80)

    def _against_decoders(self, name: str, work: Callable[[Path], Sized], views: str, at_least: int) -> None:
        """`work` gives what it did for each file of a folder. The decoders have been started, as in any long job."""

        def decode(decoder: DecoderName, workers: int | None) -> Callable[[Path], Sized]:
            engine = Engine(new_index_config(Config()), Config(), Runtime(str(self.device), decoder, workers))
            wanted = getattr(engine.method, views)
            return lambda videos: list(
                engine.map("", lambda chunks: deque(chunks, 0), find_videos(videos), wanted, Outcome())
            )

        cores, engines = core_count(), sessions(self.device) if self.on_gpu else 0
        limits = {"The cores": self._speed(decode("pyav", cores), 3 * cores)}
        if gpu_decoders("auto", self.device):
            limits["NVDEC"] = self._speed(decode("nvdec", engines), 5 * engines)
            limits["Both at once"] = self._speed(decode("auto", None), 6 * (cores + engines))
        for decoders, limit in limits.items():
            show(f"{decoders}, decoding only", limit, "x real time")
        show(name, reached := self._speed(work, 6 * (cores + engines)), "x real time")
        show("  of the most that the decoders deliver", 100 * reached / max(limits.values()), "%", at_least=at_least)

    def _speed(self, work: Callable[[Path], Sized], files: int) -> float:
        """In multiples of real time, after a run on a few other files."""
        clip = self.make_clip()
        (header,) = read_video(clip, {}, "probe")
        for count in (1, 2) if self.tiny else (2 * core_count(), files):
            videos = Path(tempfile.mkdtemp(dir=self.scratch.name))
            for number in range(count):
                (videos / f"{number}.mp4").hardlink_to(clip)
            began = now()
            if len(work(videos)) < count:
                raise SystemExit("some files were left out")
            spent = (now() - began).wall
        return count * header.end / spent

    def batch(self) -> None:
        method, (snapshot, chunks) = self._method("geometric"), self.library_and_query()

        def search(queries: int) -> int:
            return min(map(len, method.search_many((method.prepare_query(chunks) for _ in range(queries)), snapshot)))

        if not (matches := search(1)):
            raise SystemExit("the copy was not found")
        hours, queries = sum(video.duration for video in snapshot.videos) / 3600, 2 if self.tiny else 64
        print(f"A decoded query of {chunks[-1].end:.0f} s with {matches} copies, against {hours:,.1f} hours:")
        show("  alone", 1000 * best_seconds(lambda: search(1)), "ms")
        show(f"  in a batch of {queries}", 1000 * best_seconds(lambda: search(queries), 2) / queries, "ms", at_most=20)

    def library_and_query(self) -> tuple[Snapshot, list[Chunk]]:
        method, real = self._method("geometric"), FolderStore(self.make_library()).snapshot()
        with computing_threads(core_count(), CPU) as threads:
            parts = threads.map(Snapshot.in_memory, large_library.simulated(real, 0.3 if self.tiny else 1000))
            snapshot = Snapshot([shard for part in (real, *parts) for shard in part.shards])
        return snapshot, [
            replace(chunk, frames={name: method.frames(chunk, name) for name in chunk.frames})
            for chunk in read_video(self.make_clip(), method.query_views, threads=core_count())
        ]

    def make_clip(self) -> Path:
        """Of 30 s in 1080p H.264."""
        return make_input("10-seconds" if self.tiny else "1080p", self.folder) / "0.mp4"

    def make_library(self) -> Path:
        """The two clips that the query shows, and distractors from other footage."""
        if (index := self.folder / f"library{'-tiny' * self.tiny}").exists():
            return index
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            (other := Path(scratch, "other")).mkdir()
            for number in range(4):
                shutil.copy(sample_clip("carphone_pristine"), other / f"{number}.mp4")
            Index(unfinished := Path(scratch, "index"), device="cpu").add(map(sample_clip, ("bikes", "bigbuckbunny")))
            large_library.distract(self.footage or other, unfinished, 0.07 if self.tiny else 2)
            return unfinished.rename(index)

    def _method(self, name: str, device: torch.device | None = None) -> Method:
        if self.on_gpu:
            faiss_gpu.fault(self.device)  # so that it is in use from the first run on
        return build_method(new_index_config(Config(method=name)), Config(), device or self.device)

    def _frames(self, views: Views, count: int, device: torch.device) -> torch.Tensor:
        """(count, H, W) of the demo's footage, over and over."""
        chunks = read_video(sample_clip("bikes"), views)
        pictures = torch.cat([torch.from_numpy(pixels) for chunk in chunks for pixels in chunk.frames.values()])
        return torch.stack(list(islice(cycle(pictures), count))).to(device)


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """After one run to warm up."""
    times = []
    for _ in range(1 + repeats):
        began = now()
        work()
        times.append((now() - began).wall)
    return min(times[1:])


def show(name: str, value: float, unit: str, at_least: float | None = None, at_most: float | None = None) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"{'met' if value >= at_least else 'MISSED'}: at least {at_least:,}"
    elif at_most is not None:
        verdict = f"{'met' if value <= at_most else 'MISSED'}: at most {at_most:,}"
    print(f"{name:<52}{value:>12,.2f} {unit:<12}{verdict}".rstrip(), flush=True)


def run_parts(options: argparse.Namespace) -> Iterator[str]:
    """Yields the names of those that fail."""
    deadline = time.monotonic() + 60 * options.minutes

    def start(step: str) -> subprocess.Popen[bytes]:
        device = "cpu" if step.startswith("make") else options.device
        flags = ["--tiny"] * options.tiny + ["--footage", str(options.footage)] * bool(options.footage)
        command = [sys.executable, "-u", __file__, "--step", step, "--device", device, "--keep", options.keep, *flags]
        started.append(subprocess.Popen(command, start_new_session=True))
        return started[-1]

    def finish(process: subprocess.Popen[bytes], seconds: float) -> bool:
        try:
            return process.wait(max(0, min(seconds, deadline - time.monotonic()))) == 0
        except subprocess.TimeoutExpired:
            print("Out of time.", flush=True)
            return False
        finally:
            stop(process)

    def stop(process: subprocess.Popen[bytes]) -> None:
        if process in started:
            started.remove(process)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    started: list[subprocess.Popen[bytes]] = []
    parts = [part for part in PARTS if part in (options.parts or PARTS)]
    try:
        makers = {step: start(step) for step in {step for part in parts for step in NEEDS.get(part, ())}}
        for part in parts:
            if part not in ("paths", "agreement", "tests"):
                # Nothing may run beside a measurement, but half of the time that is left belongs to those.
                until = (time.monotonic() + deadline) / 2
                lacking = [step for step, maker in makers.items() if not finish(maker, until - time.monotonic())]
                if NEEDS.get(part, set()).intersection(lacking):
                    print(f"\n## {part}\nIts input could not be made.", flush=True)
                    yield part
                    continue
            print(f"\n## {part}", flush=True)
            if not finish(start(part), PARTS[part] * options.minutes / 9.5):
                yield part
    finally:
        for process in list(started):
            stop(process)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="inputs too small to measure anything")
    parser.add_argument("--minutes", type=float, default=9.5, help="the limit for all parts together")
    parser.add_argument("--keep", type=Path, help="a folder in which made inputs are kept for the next run")
    parser.add_argument("--footage", type=Path, help="videos for the library's distractors; the default is one clip")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if options.step:
        torch.manual_seed(0)
        if options.step == "paths":
            options.device = "cpu"  # it must also answer where the GPU is unusable
        with torch.inference_mode(), (checks := Checks(options)).scratch:
            getattr(checks, options.step)()
        return
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        options.keep = folder
        failed = list(run_parts(options))
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nEvery part ran.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
