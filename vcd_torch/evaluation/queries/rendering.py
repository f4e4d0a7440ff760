"""Turns plans into video files, and reuses those that an earlier run made."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter

from vcd_torch.engine.progress import Progress
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import UnreadableVideo
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.queries.edits import EDITS
from vcd_torch.evaluation.queries.effects import Effects
from vcd_torch.evaluation.queries.planning import RATE, Plan, Stretch
from vcd_torch.evaluation.workspace import digest, file_facts
from vcd_torch.files import whole_or_absent
from vcd_torch.options import Runtime, core_count
from vcd_torch.precision import full_precision
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import container_of
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.scaling import Scaler
from vcd_torch.video.frames import Pixels, View

AREA = 368 * 208
"""Pixels in a frame of a query: about the papers' 320x240, in the shape of the video that is copied."""
_BATCH = 8
# Raise it when an effect changes, so that the files of older versions are not reused.
_VERSION = 1
# Their timestamps never restart, so a frame's time is known without reading all that came before.
_INDEXED_FORMATS = {"mp4", "matroska"}


@dataclass(frozen=True)
class Query:
    path: Path
    edit: str
    seconds: float
    truth: list[Copy]
    """In order of time, and empty for a negative. Its ids are those that a search gives: `str(path)` and `Video.id`."""

    @property
    def copied_seconds(self) -> float:
        return sum(copy.query_end - copy.query_start for copy in self.truth)


def render_queries(plans: Sequence[Plan], folder: Path, runtime: Runtime, progress: Progress) -> list[Query]:
    """A query for each plan, in the same order."""
    paths = [folder / f"{plan.edit}-{_identity(plan)}.mp4" for plan in plans]
    missing = {path: plan for path, plan in zip(paths, plans, strict=True) if not path.exists()}
    if missing:
        progress.started("Making queries", len(missing))
        cores = core_count() if runtime.workers is None else max(1, runtime.workers)
        with computing_threads(cores, torch.device("cpu")) as threads, full_precision():
            for plan, _ in zip(missing.values(), threads.map(_render, missing.values(), missing), strict=True):
                progress.advanced(plan.seconds)
                progress.finished_file()
    return [
        Query(path, plan.edit, plan.seconds, plan.truth(str(path))) for path, plan in zip(paths, plans, strict=True)
    ]


def _identity(plan: Plan) -> str:
    shown = [(file_facts(video.id), *rest) for video, *rest in (*plan.stretches, *plan.backdrop)]
    return digest(_VERSION, AREA, RATE, tuple(EDITS[plan.edit]), plan.seed, shown)


def _render(plan: Plan, path: Path) -> None:
    edit = EDITS[plan.edit]
    model = max(plan.stretches, key=lambda stretch: (stretch.copied, stretch.frames)).video
    # Twice the sides of a quarter of the area, since the encoder needs even ones.
    height, width = (2 * side for side in View(RATE, AREA // 4).size(model.aspect))
    frames = _frames(plan.stretches, edit.speed, (height, width))
    effects = Effects(edit, plan.seed, _frames(plan.backdrop, 1, (height, width)))
    converter = VideoReformatter()
    with whole_or_absent(path) as partial, partial.open("wb") as file, av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", RATE, options={"preset": "ultrafast", "crf": str(edit.crf)})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.thread_count = height, width, 1
        while batch := list(islice(frames, _BATCH)):
            edited = effects(torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2))
            for pixels in edited.permute(0, 2, 3, 1).contiguous().numpy():
                frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24")
                video.mux(stream.encode(converter.reformat(frame, format="yuv420p", dst_color_range="MPEG", threads=1)))
        video.mux(stream.encode())


def _frames(stretches: Sequence[Stretch], speed: float, shape: tuple[int, int]) -> Iterator[Pixels]:
    for stretch in stretches:
        for frame in read_excerpt(Path(stretch.video.id), stretch.start, RATE / speed, stretch.frames, shape):
            yield np.ascontiguousarray(frame)


class _Shortcut(NamedTuple):
    target: int
    """The timestamp to seek."""
    seconds: float
    """The time of the first frame that is decoded then."""


class _LateView(View, frozen=True):
    """Has a fixed size, and ticks only from `delay` on, so that the decoder may skip frames until then."""

    shape: tuple[int, int] = (0, 0)

    def size(self, aspect: float) -> tuple[int, int]:
        return self.shape


class _RgbScaler(Scaler):
    def __call__(self, frame: av.VideoFrame, height: int, width: int) -> Pixels:
        return self.convert(frame, height, width, "rgb24").transpose(2, 0, 1)


class _RgbSource(PyAVSource):
    scaler_type = _RgbScaler


def read_excerpt(path: Path, start: float, rate: float, count: int, shape: tuple[int, int]) -> Iterator[Pixels]:
    """`count` upright (H, W, 3) RGB frames: those on screen at `start + k / rate` seconds."""
    taken = 0
    try:
        shortcut = _find_shortcut(path, start)
        view = _LateView(rate, shape[0] * shape[1], True, start - (shortcut.seconds if shortcut else 0), shape=shape)
        with open_stream(path) as stream:
            if shortcut:
                container_of(stream).seek(shortcut.target, stream=stream)
            source = _RgbSource(stream, {"": view}, 1, lambda: None)
            for frame, until in source.spans():
                if (due := min(count, view.ticks_before(until)) - taken) > 0:
                    yield from [source.shrink(frame, view).transpose(1, 2, 0)] * due
                    taken += due
                if taken == count:
                    return
        raise UnreadableVideo("it ends sooner than it did before")
    except UnreadableVideo as error:
        raise UnreadableVideo(f"cannot take an excerpt of {path}: {error}; repair or remove it") from None


def _find_shortcut(path: Path, start: float) -> _Shortcut | None:
    """A seek that was seen to land on a key frame before `start`. Without one, the file is read from its beginning."""
    with open_stream(path) as stream, suppress(av.FFmpegError):
        container = container_of(stream)
        if not (start and stream.time_base and _INDEXED_FORMATS & set(container.format.name.split(","))):
            return None
        first = next(container.decode(stream), None)
        if first is None or first.pts is None:
            return None
        target = first.pts + int(start / stream.time_base)
        container.seek(target, stream=stream)
        landed = next(container.decode(stream), None)
        if landed and landed.key_frame and landed.pts is not None and first.pts < landed.pts <= target:
            return _Shortcut(target, float((landed.pts - first.pts) * stream.time_base))
    return None
