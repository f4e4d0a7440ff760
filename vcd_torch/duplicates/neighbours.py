"""Searches a collection with one of its own videos. All of dedup's calls of the search are here."""

from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import msgspec
import torch
from torch import Tensor

from vcd_torch.duplicates.pairs import Candidate
from vcd_torch.duplicates.spool import Spool, use_query_form
from vcd_torch.engine.tasks import Tools
from vcd_torch.index.library import Library
from vcd_torch.jobs.controls import outside_of
from vcd_torch.jobs.searching import SearchTask, name_matches
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input

# Weak candidates come from the start of a query.
_OPENING_PIECES = 2


class Neighbours(NamedTuple):
    matches: list[Match]
    not_ignored: list[Match]
    weak: list[Match]


class Member(NamedTuple):
    id: str
    """The one that results show."""
    side: int
    """Videos of the same side are not compared, unless it is 0."""


class FindNeighbours(SearchTask):
    """Within one collection, a few neighbours of each video are enough to connect its copies. Across two, all count."""

    value_type: ClassVar[Any] = Neighbours
    members: dict[str, Member] = msgspec.field(default_factory=dict)
    """By stored id. The library may hold other videos too."""
    spool: Spool | None = None

    def run(self, source: Input, tools: Tools) -> tuple[Video, Neighbours]:
        number, count = self.library.numbers[source.stored_id], len(self.library.videos)
        query, shortlist = self.library.videos[number]._replace(id=source.id), self._shortlist(number)

        def search(most_pieces: int | None) -> tuple[Found, Found]:
            return use_query_form(
                source,
                self.spool,
                tools,
                lambda pieces: search_query(islice(pieces, most_pieces), self.both, tools.method.searching, shortlist),
            )

        if side := self.members[source.stored_id].side:
            others, numbers = self._without(side)
            if not others.videos:  # all of that side have the bytes of a file on this one
                return query, Neighbours([], [], [])
            found = use_query_form(source, self.spool, tools, lambda pieces: tools.method.search(pieces, others))
            copies, weak = [(numbers[video], segment) for video, segment in found], search(_OPENING_PIECES)[1]
        else:
            copies, weak = search(None)

        def named(found: Found) -> list[Match]:
            matches = name_matches(found, query, self.library)
            return [replace(match, ref_id=self.members[match.ref_id].id) for match in matches]

        ignored = [segment for video, segment in copies if video >= count]
        return query, Neighbours(
            named([(video, segment) for video, segment in copies if video < count]),
            named(self.without_ignored(copies)),
            named([(video, segment) for video, segment in weak if outside_of(segment, ignored)]),
        )

    def _without(self, side: int) -> tuple[Library, list[int]]:
        """The other side and the ignored videos, and the numbers that they have among all."""

        def select() -> tuple[Library, list[int]]:
            ids = {name for name, member in self.members.items() if member.side != side}
            shards = [
                (shard, chosen)
                for shard, videos in self.library.shards
                if (chosen := {slot: video for slot, video in videos.items() if video.id in ids})
            ]
            numbers = [number for number, video in enumerate(self.library.videos) if video.id in ids]
            numbers += range(len(self.library.videos), len(self.both.videos))
            return Library([*shards, *(self.ignored.shards if self.ignored else ())]), numbers

        return self.both.cached(("without side", side), select)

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


def compare_pair(source: Input, query: Video, library: Library, spool: Spool | None, tools: Tools) -> Candidate:
    """Searches a library of one video."""
    durations, settings = torch.tensor([library.videos[0].duration]), tools.method.searching
    shortlist = Shortlist(durations > 0, torch.zeros(1), durations, query.duration, 1, range(1, 1))
    findings = use_query_form(source, spool, tools, lambda pieces: search_query(pieces, library, settings, shortlist))
    return Candidate(*(name_matches(found, query, library) for found in findings))
