"""An input's stored form and query form: computed from its pictures, or taken from the fingerprint that it is."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, ClassVar, TypeVar

import torch

from vcd_torch.engine.tasks import Task, Tools
from vcd_torch.index.shard import Tensors
from vcd_torch.jobs.fingerprints import Form, Forms, unpack
from vcd_torch.results import Video
from vcd_torch.sources.held import is_fingerprint
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk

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


def query_pieces(
    source: Input, tools: Tools, extract: Callable[[Iterable[Chunk]], Iterator[Tensors]]
) -> Generator[Tensors, None, Video]:
    """Yields the pieces of the query form, and then returns the video."""
    if is_fingerprint(source.held):
        video, given = unpack(source, tools.recipe, "query", tools.method.device)
        yield from given
        return video
    with tools.reader.open(source, tools.method.query_views) as reading, tools.reader.ahead(extract(reading)) as pieces:
        yield from pieces
    return reading.video


def with_query_form(
    source: Input, tools: Tools, use: Callable[[Iterator[Tensors]], Value]
) -> tuple[Video | None, Value]:
    """Streams the pieces through `use`. The video is known only if that reads them all."""
    video = None

    def pieces() -> Generator[Tensors, None, None]:
        nonlocal video
        video = yield from query_pieces(source, tools, tools.method.describe_query)

    with closing(pieces()) as own:
        value = use(own)
    return video, value


class DescribeWhole(Task):
    """Gives the pieces of one form, or with `form` left out those of both, from one reading."""

    form: Form | None = None

    def run(self, source: Input, tools: Tools) -> tuple[Video, Forms]:
        if self.form == "stored":
            video, stored = Describe().run(source, tools)
            return video, {"stored": [stored]}
        if self.form == "query":
            query, pieces = with_query_form(source, tools, list)
            assert query
            return query, {"query": pieces}
        with tools.reader.open(source, {**tools.method.stored_views, **tools.method.query_views}) as reading:
            stored, pieces = tools.method.describe_both(reading)
        return reading.video, {"stored": [stored], "query": pieces}
