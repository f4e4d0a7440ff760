"""Reads part of a video in colour, on the same clock as the methods see it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import container_of
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.scaling import Scaler
from vcd_torch.video.frames import Pixels, View

# Their timestamps never restart, so a frame's time is known without reading all that came before.
_INDEXED_FORMATS = {"mp4", "matroska"}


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
        view = _LateView(rate, shape[0] * shape[1], True, start - (shortcut.seconds if shortcut else 0), shape)
        with open_stream(path) as stream:
            if shortcut:
                container_of(stream).seek(shortcut.target, stream=stream)
            source = _RgbSource(stream, {"": view}, 1, lambda: None)
            for frame, until in source.spans():
                if (due := min(count, view.ticks_before(until)) - taken) > 0:
                    yield from [source.picture(frame, view).transpose(1, 2, 0)] * due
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
