"""What is done to each video of a pass. A task is plain data, so that other processes and machines can run it."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import msgspec
import torch

from vcd_torch.errors import NotAVideo, UnreadableVideo, VcdError
from vcd_torch.index.catalogue import Recipe
from vcd_torch.methods.base import Method
from vcd_torch.passes.progress import CallerFailed
from vcd_torch.passes.reader import Reader
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views


class Tools(NamedTuple):
    """What a lane gives a task to work with."""

    recipe: Recipe
    method: Method
    reader: Reader


class Finished(msgspec.Struct):
    """What became of one input: a video and the task's value, or the reason for skipping it."""

    video: Video | None = None
    value: Any = None
    error: str | None = None
    is_video: bool = True


class Task(msgspec.Struct, dict=True):
    value_type: ClassVar[Any] = None
    """The type of what `run` gives beside the video; `None` for a task that cannot leave its process."""

    def run(self, source: Input, tools: Tools) -> tuple[Video, Any]:
        raise NotImplementedError

    def finish(self, source: Input, tools: Tools) -> Finished:
        """Whatever goes wrong costs this input only, unless it is known to concern the whole job."""
        try:
            with torch.inference_mode():
                return Finished(*self.run(source, tools))
        except UnreadableVideo as error:
            return Finished(error=str(error), is_video=not isinstance(error, NotAVideo))
        except (VcdError, torch.OutOfMemoryError):  # lanes answer the second by trying again
            raise
        except CallerFailed as failure:
            raise failure.__cause__ or failure from None
        except MemoryError:
            return Finished(error="out of memory; try fewer workers")
        except Exception as error:
            logging.getLogger("vcd_torch").info("An unexpected error in %s", source.id, exc_info=True)
            gist = str(error).strip().partition("\n")[0]
            return Finished(error=f"an unexpected error ({type(error).__name__}: {gist})")


class Apply(Task):
    """Any function of the chunks."""

    work: Callable[[Iterator[Chunk]], Any]
    views: Views

    def run(self, source: Input, tools: Tools) -> tuple[Video, Any]:
        with tools.reader.open(source, self.views) as reading:
            value = self.work(iter(reading))
        return reading.video, value
