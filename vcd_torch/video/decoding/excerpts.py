"""Decodes only some stretches of a file, seeking from one to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import container_of
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.frames import Chunk, Stretch, Views
from vcd_torch.video.sampling import sample

# A seek that lands this many seconds late has missed.
_LATE = 0.5


def read_excerpts(
    path: Path, views: Views, stretches: Sequence[Stretch], threads: int, alive: Callable[[], None]
) -> Iterator[Chunk]:
    """Chunks that cover the stretches, which rise. A format whose timestamps may leap is read from its start."""
    with open_stream(path) as stream:
        can_seek = stream.container.format.name.startswith(("mov", "matroska"))
        origin = PyAVSource(stream, views, 1, alive).first_timestamp() if can_seek and stretches[-1][0] else None
    for start, end in [(0, stretches[-1][1])] if origin is None else stretches:
        with open_stream(path) as stream:
            source = _Excerpt(stream, views, threads, alive)
            source.choose(origin + start if origin is not None and start else None, end - start)
            for chunk in sample(source, views):
                yield replace(chunk, start=start + chunk.start, end=start + chunk.end)


class _Excerpt(PyAVSource):
    def choose(self, timestamp: float | None, seconds: float) -> None:
        """Time begins at the timestamp, or without one at the first frame."""
        self._start, self._seconds = timestamp, seconds
        if timestamp is not None:
            container_of(self._stream).seek(int(timestamp / self._tick), stream=self._stream)
            self._clock.origin = timestamp

    def spans(self) -> Iterator[tuple[av.VideoFrame, float]]:
        for frame, until in super().spans():
            yield frame, min(until, self._seconds)
            if until >= self._seconds:
                return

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
