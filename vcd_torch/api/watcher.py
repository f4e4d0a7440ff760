"""Follows live streams."""

from __future__ import annotations  # or help() spells out every type that a video may have

import time
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Self
from weakref import WeakSet

import numpy as np

from vcd_torch.api.index import Index
from vcd_torch.api.modes import plain_modes
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import VcdError
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.live.looks import Look, SearchSteps, Step, stream_views
from vcd_torch.live.receiving import Receiver, follow
from vcd_torch.live.stream import Stream
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.results import Match
from vcd_torch.results.events import Event
from vcd_torch.sources.decoded import FrameBatch, Frames, as_frames
from vcd_torch.sources.inputs import Input
from vcd_torch.video.arrays import is_array
from vcd_torch.video.frames import Chunk, Pixels, View
from vcd_torch.video.shrinking import shrink_frames
from vcd_torch.video.steps import Stepper

_CLOSED = "this Watcher is closed; make a new one"


class Watcher:
    """Tells when copies of an index's videos begin and end in streams, which all share its engine.

    >>> with Watcher(Index("library")) as watcher:
    ...     for event in watcher.follow("rtsp://localhost:8554/news"):
    ...         print(event.event, event.match)
    """

    @plain_modes()
    def __init__(self, index: Index, *, min_duration: float = 0.0) -> None:
        """A copy is announced only once it has lasted `min_duration` seconds."""
        if not isinstance(index, Index):
            raise VcdError(f"a Watcher takes an Index, not {index!r}; give Index(folder)")
        self._min_duration = MatchFilter(min_duration).min_duration
        self._store, engine = index.store, index._engine()
        if not isinstance(engine.method, Geometric):
            raise VcdError(
                f"only the method geometric follows streams, and this index has {engine.index_config.method}"
            )
        self._views, self._pool, self._numbers = stream_views(engine.method), engine.pool(SearchSteps()), count(1)
        self._pushed: dict[str, tuple[Stepper, Stream]] = {}
        # In the caller's thread, torch's helper threads would make each small operation many times dearer.
        self._shrinking = computing_threads(self._pool.threads, engine.method.device)
        self._receivers: WeakSet[Receiver] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def follow(self, *sources: str) -> Generator[Event, None, None]:
        """The events of these URLs, or of `-` for standard input, as they happen.

        A stream that is lost is tried again for ever, unless none could be read at all.
        """
        receivers = [Receiver(source, self._views) for source in sources]
        if len({receiver.name for receiver in receivers}) < max(1, len(receivers)):
            raise VcdError("give at least one stream, and each only once")
        self._receivers.update(receivers)
        return follow({receiver: self._stream(receiver.name) for receiver in receivers})

    @plain_modes()
    def push(self, frames: Frames | FrameBatch, stream: str = "stream", *, missed: float = 0.0) -> list[Event]:
        """The next frames of the stream of this name, one or many, and the events that they bring.

        They follow the last ones directly, or after `missed` seconds. Each stream may have a thread of its own.
        """
        if (given := as_frames(frames)) is None:
            raise VcdError(f"push takes vcd_torch.Frames, not a {type(frames).__name__}; for a URL call follow")
        if is_array(frames):
            raise VcdError("a frame of a stream needs its rate; pass vcd_torch.Frames(frame[None], fps=...)")
        if not 0 <= missed < np.inf:
            raise VcdError(f"missed is in seconds, from 0 up, not {missed}")
        if stream not in self._pushed:
            self._pushed[stream] = Stepper(self._views), self._stream(stream)
        if self._pool.is_closed:
            raise VcdError(_CLOSED)
        stepper, own = self._pushed[stream]
        chunks = self._shrinking.submit(lambda: list(_steps(stepper, given, missed))).result()
        return list(own.advance([Step(chunk, time.time()) for chunk in chunks]))

    @plain_modes()
    def end(self, stream: str = "stream") -> list[Event]:
        """The last events of a stream that was pushed. Its name is then free for a new one."""
        if stream not in self._pushed:
            raise VcdError(f"no frames have been pushed to a stream named {stream!r}")
        stepper, own = self._pushed.pop(stream)
        return [*own.advance([Step(chunk, time.time()) for chunk in stepper.skip()]), *own.finish()]

    def stop(self) -> None:
        """Lets go of the streams that it follows. Their last events still come. Any thread may call this."""
        for receiver in list(self._receivers):
            receiver.close()

    def close(self) -> None:
        """Ends its threads. It cannot be used again."""
        self.stop()
        self._pool.close()
        self._shrinking.shutdown()

    def _stream(self, name: str) -> Stream:
        return Stream(name, partial(self._look, name), self._numbers, self._min_duration)

    def _look(self, name: str, steps: Sequence[Step], is_glimpse: bool) -> list[Match]:
        snapshot = self._store.snapshot().pictures()[0]
        if not snapshot.videos:
            return []
        if (result := self._pool.result_of(Input(name, held=Look(steps, snapshot, is_glimpse)))) is None:
            raise VcdError(_CLOSED)
        if result.video is None:
            raise VcdError(f"cannot search {name}: {result.error}")
        return result.value


def _steps(stepper: Stepper, frames: Frames, missed: float) -> Iterator[Chunk]:
    height, width = frames.data.shape[2:]
    if missed:
        yield from stepper.skip(missed, "no frames came")
    for number, seconds in enumerate(np.diff(frames.ends, prepend=0).tolist()):
        yield from stepper.show(partial(_shrink, frames, number), width, height, seconds)


def _shrink(frames: Frames, number: int, view: View) -> Pixels:
    return shrink_frames(frames.data, [number], frames.value_range, view, "cpu")[0].cpu().numpy()
