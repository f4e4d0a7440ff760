"""A look is a search of a stream's latest steps, as if they were a video. The looks of many streams share batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from msgspec import structs

from vcd_torch.devices import upload
from vcd_torch.engine.tasks import Item, Result, Task, Tools
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.searching import name_matches
from vcd_torch.methods.base import concatenate
from vcd_torch.methods.geometric.extraction import query_points
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.results import Video
from vcd_torch.video.frames import Chunk, Views

_MOST_LOOKS = 32
# A faint copy shows only in frames that lie close to stored ones. Among twice as many, one of those comes sooner.
_DENSER = 2
# In steps that came at once.
_BEHIND = 2


@dataclass(eq=False)
class Step:
    chunk: Chunk
    arrived: float
    """By the wall clock, in seconds."""
    points: Tensors | None = None
    """Extracted once, for all the looks that the step is part of."""


class Look(NamedTuple):
    steps: Sequence[Step]
    snapshot: Snapshot
    """It has pictures, and is not empty."""


def stream_views(method: Geometric) -> Views:
    large = method.query_views["large"]
    return {**method.query_views, "large": structs.replace(large, rate=_DENSER * large.rate)}


class SearchSteps(Task):
    """Each input holds a `Look`. Gives its matches, in the stream's time."""

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        method, batch = tools.method, list(islice(items, _MOST_LOOKS))
        assert isinstance(method, Geometric)
        new = [[step for step in item.source.held.steps if step.points is None] for item in batch]
        # A stream that is behind has no use for haste, and makes do with as many frames as a file has.
        clips = [
            (method.frames(step.chunk, "large")[:: _DENSER if len(own) > _BEHIND else 1], 0.0)
            for own in new
            for step in own
        ]
        extracted = query_points(clips, method.searching.points, method.codebook)
        for step, points in zip(chain(*new), extracted, strict=True):
            step.points = points | {"time": points["time"] / _DENSER}
        for snapshot, group in groupby(batch, lambda item: item.source.held.snapshot):
            own = list(group)
            queries = ([_as_piece(item.source.held.steps, method.device)] for item in own)
            for item, found in zip(own, method.search_many(queries, snapshot), strict=True):
                first, last = (item.source.held.steps[at].chunk for at in (0, -1))
                found = [
                    (
                        video,
                        replace(one, query_start=first.start + one.query_start, query_end=first.start + one.query_end),
                    )
                    for video, one in found
                ]
                stream = Video(item.source.id, last.end, last.width, last.height)
                item.finish(Result(stream, name_matches(found, stream, snapshot)))


def _as_piece(steps: Sequence[Step], device: torch.device) -> Tensors:
    """Their query form, with times that count from the first."""
    first, last = steps[0].chunk, steps[-1].chunk
    points = concatenate(
        step.points | {"time": step.points["time"] + (step.chunk.start - first.start)} for step in steps if step.points
    )
    return points | {
        "pictures": upload(np.concatenate([step.chunk.frames["motion"] for step in steps]), device),
        "extent": torch.tensor([[last.end - first.start, last.aspect]], dtype=torch.float64),
    }
