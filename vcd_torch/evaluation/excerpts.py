"""Reads part of a video in colour, on the same clock as the methods see it."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.container import open_stream
from vcd_torch.video.frames import Pixels, View
from vcd_torch.video.pyav import PyAVSource
from vcd_torch.video.scaling import Scaler


class _LateView(View, frozen=True):
    """Has a fixed size, and ticks only from `start` on, so that the decoder may skip frames until then."""

    start: float = 0.0
    shape: tuple[int, int] = (0, 0)

    def size(self, aspect: float) -> tuple[int, int]:
        return self.shape

    def ticks_before(self, seconds: float) -> int:
        return super().ticks_before(seconds - self.start)


class _RgbScaler(Scaler):
    def __call__(self, frame: av.VideoFrame, height: int, width: int) -> Pixels:
        small = self._reformatter.reformat(
            frame, width, height, "rgb24", interpolation="AREA", src_color_range=frame.color_range, threads=1
        )
        return small.to_ndarray().astype(np.uint8, copy=False).transpose(2, 0, 1)


class _RgbSource(PyAVSource):
    def __init__(self, stream: av.VideoStream, view: View) -> None:
        super().__init__(stream, {"": view}, 1, lambda: None)
        self._scalers[view] = _RgbScaler(colour=True)


def read_excerpt(path: Path, start: float, rate: float, count: int, shape: tuple[int, int]) -> Iterator[Pixels]:
    """`count` upright (H, W, 3) RGB frames: those on screen at `start + k / rate` seconds."""
    view = _LateView(rate, shape[0] * shape[1], True, start, shape)
    taken = 0
    try:
        with open_stream(path) as stream:
            source = _RgbSource(stream, view)
            for frame, until in source.spans():
                if (due := min(count, view.ticks_before(until)) - taken) > 0:
                    yield from [source.picture(frame, view).transpose(1, 2, 0)] * due
                    taken += due
                if taken == count:
                    return
        raise UnreadableVideo("it ends sooner than it did before")
    except UnreadableVideo as error:
        raise UnreadableVideo(f"cannot take an excerpt of {path}: {error}") from None
