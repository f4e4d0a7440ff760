"""What is done to each video of a run. A task is plain data, so that other processes and machines can run it."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec

from vcd_torch.engine.reader import Reader
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.methods.base import Method
from vcd_torch.results import Problem, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views


class Tools(NamedTuple):
    """What a thread gives a task to work with."""

    index_config: IndexConfig
    method: Method
    reader: Reader
    gather: "Callable[[Item], None] | None" = None
    """Where batches are shared: hands over an item that is `prepared`. It comes back in some thread's next batch."""


class Result(msgspec.Struct):
    """What became of one input: a video and the task's value, or the reason for skipping it."""

    video: Video | None = None
    value: Any = None
    error: str | None = None
    is_video: bool = True

    @classmethod
    def unreadable(cls, error: UnreadableVideo) -> "Result":
        return cls(error=str(error), is_video=not isinstance(error, NotAVideo))

    def problem(self, source: Input) -> Problem | None:
        """What the user should hear of, if anything."""
        if self.video is not None:
            return Problem(source.id, self.video.damage) if self.video.damage else None
        return Problem(source.id, str(self.error)) if source.certain or self.is_video else None


@dataclass(eq=False)
class Item:
    """An input on its way through a pool."""

    source: Input
    future: Future[Result] = field(default_factory=Future)
    alone: bool = False
    """It was in a batch that failed. It joins no other, so that a second failure names its cause."""
    losses: int = 0
    """How many workers have died with it."""
    prepared: Any = None
    """What a task has read of it, while it waits for a shared batch."""

    def finish(self, result: Result | BaseException) -> None:
        """An exception ends the whole run. Only the first call counts."""
        with suppress(InvalidStateError):
            if isinstance(result, Result):
                self.future.set_result(result)
            else:
                self.future.set_exception(result)


class Task(msgspec.Struct, dict=True):
    """Whatever it raises costs one input only, except a `VcdError` other than `UnreadableVideo`."""

    value_type: ClassVar[Any] = None
    """The type of what it gives beside the video; `None` for a task that cannot leave its process."""

    def run(self, source: Input, tools: Tools) -> tuple[Video, Any]:
        raise NotImplementedError

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        """Finishes every item. They are drawn from the pool's queue as they are asked for, until that is empty."""
        for item in items:
            item.finish(Result(*self.run(item.source, tools)))


class Apply(Task):
    """Any function of the chunks."""

    work: Callable[[Iterator[Chunk]], Any]
    views: Views

    def run(self, source: Input, tools: Tools) -> tuple[Video, Any]:
        with tools.reader.open(source, self.views) as reading:
            value = self.work(iter(reading))
        return reading.video, value
