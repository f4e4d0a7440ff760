"""Searches a collection with one of its own videos."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import msgspec
import torch
from torch import Tensor

from vcd_torch.duplicates.spool import Spool, use_query_form
from vcd_torch.jobs.controls import outside_of
from vcd_torch.jobs.searching import Search, name_matches
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.passes.tasks import Tools
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input


class Neighbours(NamedTuple):
    matches: list[Match]
    not_ignored: list[Match]
    hunches: list[Match]


class Member(NamedTuple):
    id: str
    """The one that results show."""
    side: int
    """Videos of the same side are not compared, unless it is 0."""


class FindNeighbours(Search):
    value_type: ClassVar[Any] = Neighbours
    members: dict[str, Member] = msgspec.field(default_factory=dict)
    """By stored id. The library may hold other videos too."""
    spool: Spool | None = None

    def run(self, source: Input, tools: Tools) -> tuple[Video, Neighbours]:  # type: ignore[override]
        number = self.library.numbers[source.stored_id]
        query, shortlist = self.library.videos[number]._replace(id=source.id), self._shortlist(number)
        copies, hunches = use_query_form(
            source, self.spool, tools, lambda pieces: search_query(pieces, self.both, tools.method.searching, shortlist)
        )

        def named(found: Found) -> list[Match]:
            matches = name_matches(found, query, self.library)
            return [replace(match, ref_id=self.members[match.ref_id].id) for match in matches]

        ignored = [segment for video, segment in copies if video in shortlist.always]
        return query, Neighbours(
            named([(video, segment) for video, segment in copies if video not in shortlist.always]),
            named(self.without_ignored(copies)),
            named([(video, hunch) for video, hunch in hunches if outside_of(hunch, ignored)]),
        )

    def _shortlist(self, number: int) -> Shortlist:
        sides, rank, durations = self._columns
        allowed = (sides >= 0) & ((sides != sides[number]) | (sides == 0))
        allowed[number] = False
        ignored = range(len(self.library.videos), len(self.both.videos))
        return Shortlist(allowed, rank, durations, float(durations[number]), int(rank[number]), ignored)

    @cached_property
    def _columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """(V,) each video's side (-1 for no member), rank and duration."""
        videos, stranger = self.both.videos, Member("", -1)
        order = sorted(
            range(len(videos)), key=lambda at: (-round(videos[at].duration, 1), -videos[at].size, videos[at].id)
        )
        return (
            torch.tensor([self.members.get(video.id, stranger).side for video in videos]),
            torch.tensor(order).argsort(),
            torch.tensor([video.duration for video in videos]),
        )
