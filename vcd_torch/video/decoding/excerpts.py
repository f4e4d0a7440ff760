"""Decodes only some stretches of a file, seeking from one to the next."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.container import OnlySound, open_stream
from vcd_torch.video.decoding.length import can_seek, container_of, stated_seconds
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.waveform import read_sound
from vcd_torch.video.frames import Chunk, Clip, Stretch, View, Views
from vcd_torch.video.samples import Listener
from vcd_torch.video.sampling import sample

# A seek that lands this many seconds late has missed.
_LATE = 0.5


def read_excerpts(
    path: Path, views: Views, stretches: Sequence[Stretch], threads: int, alive: Callable[[], None]
) -> Iterator[Chunk]:
    """Chunks that cover the stretches, which rise. A format whose timestamps may leap is read from its start."""
    with open_stream(path) as stream:
        seeks = can_seek(stream) and stretches[-1][0]
        origin = PyAVSource(stream, views, 1, alive).first_timestamp() if seeks else None
    for start, end in [(0, stretches[-1][1])] if origin is None else stretches:
        with open_stream(path) as stream:
            source = _Excerpt(stream, views, threads, alive)
            source.choose(origin + start if origin is not None and start else None, end - start)
            for chunk in sample(source, views):
                yield replace(chunk, start=start + chunk.start, end=start + chunk.end)


def read_clip(
    path: Path, views: Views, clip: Clip, threads: int, alive: Callable[[], None], listener: Listener | None
) -> Iterator[Chunk]:
    """As `read_video` of a file that held only the clip. Its sound has a pass of its own."""
    try:
        with open_stream(path) as stream:
            first = PyAVSource(stream, {"any": View(1, 1)}, 1, alive)
            origin, seeks, stated = first.first_timestamp(), can_seek(stream), stated_seconds(stream) or math.inf
    except OnlySound:
        if listener is None:
            raise
        if not (chunks := list(read_sound(path, listener, None, alive, clip))):
            raise UnreadableVideo("no sound could be decoded in its range") from None
        yield from chunks
        return
    if listener:
        deque(read_sound(path, listener, origin, alive, clip), maxlen=0)
    with open_stream(path) as stream:
        source = _Excerpt(stream, views or {"any": View(1, 1)}, threads, alive)
        if seeks and clip.start >= stated:
            raise UnreadableVideo(f"its range begins at {clip.start:g} s, but the file lasts {stated:g} s")
        if seeks and clip.start and origin is not None:
            source.choose(origin + clip.start, clip.end - clip.start)
        else:
            source.choose(None, clip.end - clip.start, passed=clip.start)
        yield from sample(source, views)


class _Excerpt(PyAVSource):
    def choose(self, timestamp: float | None, seconds: float, passed: float = 0.0) -> None:
        """Time begins at the timestamp, or without one `passed` seconds after the first frame."""
        self._start, self._seconds, self._passed = timestamp, seconds, passed
        if timestamp is not None:
            container_of(self._stream).seek(int(timestamp / self._tick), stream=self._stream)
            self._clock.origin = timestamp

    def spans(self) -> Iterator[tuple[av.VideoFrame, float]]:
        for frame, until in super().spans():
            if until > self._passed:
                yield frame, min(until - self._passed, self._seconds)
            if until - self._passed >= self._seconds:
                return

    def _has_tick(self, first_stamp: float, next_stamp: float, views: Collection[View]) -> bool:
        passed = self._passed / self._tick
        return super()._has_tick(first_stamp - passed, next_stamp - passed, views)

    def _frames(self) -> Iterator[tuple[av.VideoFrame, float | None]]:
        frames, shown = super()._frames(), None
        if (start := self._start) is not None:
            for frame, timestamp in frames:
                if timestamp is not None and timestamp <= start:
                    shown = frame
                    continue
                if timestamp is None or (shown is None and timestamp > start + _LATE):
                    raise UnreadableVideo("it cannot be read from the middle")
                yield from [(shown or frame, start), (frame, timestamp)]
                break
            else:
                yield from [(shown, start)] if shown else []
        yield from frames
