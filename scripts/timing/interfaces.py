"""Time every job through the command, through Python on files, and through Python on frames that are a tensor.

    python scripts/timing interfaces [INPUT...]

Each cell is one run, in seconds of wall time and, in brackets, of CPU time with subprocesses. The command's time
includes its start; Python has done its imports before. A search is for the input in an index of itself. The frames of
the large input take 2.5 GB.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import av
import torch
from benchmark import now, python
from made_inputs import make_input

import vcd_torch
from vcd_torch.evaluation import evaluate
from vcd_torch.jobs.demo import sample_clip
from vcd_torch.methods import METHODS


class Timings:
    def __init__(self, scratch: Path, device: str) -> None:
        self._scratch, self._device, self._numbers = scratch, device, count()
        # So few words that the small input has enough samples for them.
        self._config = scratch / "train.toml"
        self._config.write_text("[train]\nwords = 64\n")

    def warm_up(self, file: Path) -> None:
        frames = decode(file)
        for method in METHODS:
            vcd_torch.compare(file, frames, method=method, device=self._device, workers=0)

    def rows(self, name: str, file: Path) -> None:
        frames, device = decode(file), self._device

        def row(job: str, command: list[Any], call: Callable[[Any], object], on_tensors: bool = True) -> None:
            cells = [
                timed(lambda: python("-m", "vcd_torch", *command, "--device", device)),
                timed(lambda: call(file)),
                timed(lambda: call(frames)) if on_tensors else "-",
            ]
            print(f"| {name} | {job} | {' | '.join(cells)} |", flush=True)

        for method in METHODS:
            folder, options = self._fresh(), {"method": method, "device": device}
            row(
                f"index, {method}",
                ["index", file, "--index", folder, "--method", method],
                lambda video, options=options: vcd_torch.Index(self._fresh(), **options).add({"video": video}),
            )
            row(
                f"search, {method}",
                ["search", file, "--index", folder],
                partial(self._search, folder),
            )
        row("compare", ["compare", file, file], lambda video: vcd_torch.compare(video, video, device=device))
        page = self._fresh(".html")
        row(
            "compare, with a report",
            ["compare", file, file, "--report", page],
            lambda video: vcd_torch.write_report(vcd_torch.compare(video, video, device=device), page),
            on_tensors=False,  # it takes its frames from files
        )
        (copy := self._fresh(".mp4")).write_bytes(file.read_bytes() + b"\0\0\0\x08free")  # so that its bytes differ
        row(
            "dedup, of two",
            ["dedup", file, copy],
            lambda video: vcd_torch.dedup({"one": video, "other": copy if video is file else video}, device=device),
        )
        row(
            "train",
            ["train", file, "--output", self._fresh(".safetensors"), "--config", self._config],
            lambda video: vcd_torch.train(video, self._fresh(".safetensors"), config=self._config, device=device),
        )
        other = sample_clip("carphone_pristine")
        row(
            "eval, one edit",
            ["eval", file, "--output", self._fresh(), "--unrelated", other, "--edits", "flip", "--queries", 1],
            lambda video: evaluate(video, self._fresh(), unrelated=other, edits=["flip"], queries=1, device=device),
            on_tensors=False,  # it cuts its queries from files
        )

    def _search(self, folder: Path, video: Any) -> None:
        # The CPU time of a decoder counts only once its process has ended.
        with closing(vcd_torch.Index(folder, device=self._device)) as index:
            index.search(video)

    def _fresh(self, suffix: str = "") -> Path:
        return self._scratch / f"output-{next(self._numbers)}{suffix}"


def timed(work: Callable[[], object]) -> str:
    start = now()
    work()
    spent = now() - start
    return f"{spent.wall:.2f} ({spent.cpu:.2f})"


def decode(file: Path) -> vcd_torch.Frames:
    """(T, H, W, 3) uint8, as decoders give it."""
    with av.open(file) as video:
        stream = video.streams.video[0]
        data = torch.empty(stream.frames, stream.codec_context.height, stream.codec_context.width, 3, dtype=torch.uint8)
        for pixels, frame in zip(data.numpy(), video.decode(stream), strict=True):
            pixels[:] = frame.to_ndarray(format="rgb24")
        return vcd_torch.Frames(data, float(stream.average_rate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="*", default=["10-seconds", "720p"], help="names from made_inputs.py")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the made inputs for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        timings, inputs = Timings(Path(scratch), arguments.device), arguments.keep or Path(scratch)
        timings.warm_up(make_input("one-frame", inputs) / "0.mp4")
        print("| Input | Job | Command | Python | Tensors |\n|---|---|--:|--:|--:|")
        for name in arguments.inputs:
            timings.rows(name, make_input(name, inputs) / "0.mp4")
