"""An input's stored form and query form."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from vcd_torch.index.shard import Tensors
from vcd_torch.jobs.tasks import Task, Tools
from vcd_torch.results import Video
from vcd_torch.video.inputs import Input

Value = TypeVar("Value")


class Describe(Task):
    """Gives the stored form."""

    value_type: ClassVar[Any] = Tensors

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        with tools.reader.open(source, tools.method.stored_views) as reading:
            form = tools.method.describe(reading)
        return reading.video, form


def with_query_form(source: Input, tools: Tools, use: Callable[[Iterator[Tensors]], Value]) -> tuple[Video, Value]:
    """Stream the pieces of the query form through `use`."""
    with tools.reader.open(source, tools.method.query_views) as reading:
        value = use(tools.method.describe_query(reading))
    return reading.video, value
