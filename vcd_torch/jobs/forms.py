"""An input's stored form and query form: computed from its pictures, or taken from the fingerprint that it is."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

import torch

from vcd_torch.index.shard import Tensors
from vcd_torch.jobs.fingerprints import Form, Forms, unpack
from vcd_torch.passes.tasks import Task, Tools
from vcd_torch.results import Video
from vcd_torch.sources.held import is_fingerprint
from vcd_torch.sources.inputs import Input

Value = TypeVar("Value")


class Describe(Task):
    """Gives the stored form."""

    value_type: ClassVar[Any] = Tensors

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        if is_fingerprint(source.held):
            video, (form,) = unpack(source, tools.recipe, "stored", torch.device("cpu"))
            return video, form
        with tools.reader.open(source, tools.method.stored_views) as reading, tools.reader.ahead(reading) as chunks:
            form = tools.method.describe(chunks)
        return reading.video, form


def with_query_form(source: Input, tools: Tools, use: Callable[[Iterator[Tensors]], Value]) -> tuple[Video, Value]:
    """Stream the pieces of the query form through `use`."""
    if is_fingerprint(source.held):
        video, given = unpack(source, tools.recipe, "query", tools.method.device)
        return video, use(iter(given))
    reader, method = tools.reader, tools.method
    with reader.open(source, method.query_views) as reading, reader.ahead(method.describe_query(reading)) as pieces:
        value = use(pieces)
    return reading.video, value


class DescribeWhole(Task):
    """Gives the pieces of one form, or with `form` left out those of both, from one reading."""

    form: Form | None = None

    def run(self, source: Input, tools: Tools) -> tuple[Video, Forms]:
        if self.form == "stored":
            video, stored = Describe().run(source, tools)
            return video, {"stored": [stored]}
        if self.form == "query":
            video, pieces = with_query_form(source, tools, list)
            return video, {"query": pieces}
        with tools.reader.open(source, {**tools.method.stored_views, **tools.method.query_views}) as reading:
            stored, pieces = tools.method.describe_both(reading)
        return reading.video, {"stored": [stored], "query": pieces}
