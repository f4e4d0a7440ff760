"""A look is a search of a stream's latest steps, as if they were a video. The looks of many streams share batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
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
from vcd_torch.methods.geometric.extraction import Clip, query_points
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.methods.geometric.planning import Scope
from vcd_torch.results import Video
from vcd_torch.video.frames import Chunk, Views

_MOST_LOOKS = 32
# A faint copy shows only in frames that lie close to stored ones. Among twice as many, one of those comes sooner.
_DENSER = 2
# Most of a search's time goes on weak candidates that come to nothing. A glimpse leaves those to a thorough look.
_GLIMPSE = Scope(admits=lambda candidate: candidate.strength >= 2.0)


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
    is_glimpse: bool


def stream_views(method: Geometric) -> Views:
    """A stream gets no close-ups, since those need a larger view and several seconds of it."""
    large = method.query_views["large"]
    return {"motion": method.query_views["motion"], "large": structs.replace(large, rate=_DENSER * large.rate)}


class SearchSteps(Task):
    """Each input holds a `Look`. Gives its matches, in the stream's time."""

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        method, batch = tools.method, list(islice(items, _MOST_LOOKS))
        assert isinstance(method, Geometric)
        looks: dict[Item, Look] = {item: item.source.held for item in batch}
        voting = {item: _voting(look) for item, look in looks.items()}
        _extract(looks.values(), method)
        for snapshot, group in groupby(batch, lambda item: looks[item].snapshot):
            own, search = list(group), method.searcher(snapshot, method.searching.min_score)
            pieces = ([_as_piece(looks[item].steps, voting[item], method.device)] for item in own)
            scopes = (_GLIMPSE if looks[item].is_glimpse else Scope() for item in own)
            for item, found in zip(own, search(zip(pieces, scopes, strict=True)), strict=True):
                first, last = (looks[item].steps[at].chunk for at in (0, -1))
                found = [
                    (
                        video,
                        replace(one, query_start=first.start + one.query_start, query_end=first.start + one.query_end),
                    )
                    for video, one in found
                ]
                stream = Video(item.source.id, last.end, last.width, last.height)
                item.finish(Result(stream, name_matches(found, stream, snapshot)))


def _voting(look: Look) -> Sequence[Step]:
    """Those whose points are looked up: in a glimpse, only the new ones and the one before."""
    return look.steps[-1 - sum(step.points is None for step in look.steps) :] if look.is_glimpse else look.steps


def _extract(looks: Iterable[Look], method: Geometric) -> None:
    """Where a stream is too far behind for glimpses, it makes do with as many frames as a file has."""
    new = {step: 1 if look.is_glimpse else _DENSER for look in looks for step in look.steps if step.points is None}
    clips = [Clip(method.frames(step.chunk, "large")[::every]) for step, every in new.items()]
    for step, points in zip(new, query_points(clips, method.searching.points, method.codebook), strict=True):
        step.points = points | {"time": points["time"] / _DENSER}


def _as_piece(steps: Sequence[Step], voting: Sequence[Step], device: torch.device) -> Tensors:
    """Their query form, with times that count from the first."""
    first, last = steps[0].chunk, steps[-1].chunk
    points = concatenate(
        step.points | {"time": step.points["time"] + (step.chunk.start - first.start)} for step in voting if step.points
    )
    return points | {
        "pictures": upload(np.concatenate([step.chunk.frames["motion"] for step in steps]), device),
        "extent": torch.tensor([[last.end - first.start, last.aspect]], dtype=torch.float64),
    }
