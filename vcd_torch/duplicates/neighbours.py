"""Searches a collection with one of its own videos."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import msgspec
import torch
from torch import Tensor

from vcd_torch.jobs.forms import with_query_form
from vcd_torch.jobs.searching import Search, name_matches
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.passes.tasks import Tools
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input


class Neighbours(NamedTuple):
    matches: list[Match]
    not_ignored: list[Match]
    """Both may hold hunches, which have a score of 0."""


class Member(NamedTuple):
    stored_id: str
    side: int
    """Videos of the same side are not compared, unless it is 0."""


class FindNeighbours(Search):
    value_type: ClassVar[Any] = Neighbours

    members: dict[str, Member] = msgspec.field(default_factory=dict)
    """By the id that results show. The library may hold other videos too."""

    def run(self, source: Input, tools: Tools) -> tuple[Video, Neighbours]:  # type: ignore[override]
        stored_id, side = self.members[source.id]
        number = self._numbers[stored_id]
        sides, rank, durations = self._columns
        allowed = (sides >= 0) & ((sides != side) | (sides == 0))
        allowed[number] = False
        ignored = range(len(self.library.videos), len(self.both.videos))
        shortlist = Shortlist(allowed, rank, durations, float(durations[number]), int(rank[number]), ignored)
        query, found = with_query_form(
            source, tools, lambda pieces: search_query(pieces, self.both, tools.method.searching, shortlist)
        )
        whole = [(video, segment) for video, segment in found if video not in ignored]
        return query, Neighbours(
            *(name_matches(part, query, self.both) for part in (whole, self.without_ignored(found)))
        )

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {video.id: number for number, video in enumerate(self.library.videos)}

    @cached_property
    def _columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """(V,) each video's side (-1 for no member), rank and duration."""
        videos, sides = self.both.videos, dict(self.members.values())
        order = sorted(
            range(len(videos)), key=lambda at: (-round(videos[at].duration, 1), -videos[at].size, videos[at].id)
        )
        return (
            torch.tensor([sides.get(video.id, -1) for video in videos]),
            torch.tensor(order).argsort(),
            torch.tensor([video.duration for video in videos]),
        )
