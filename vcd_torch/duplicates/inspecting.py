"""The pass that inspects pairs of videos."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import torch

from vcd_torch.duplicates.inspection import Inspection
from vcd_torch.duplicates.verdict import Verdict
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.library import Library
from vcd_torch.jobs.forms import Describe, with_query_form
from vcd_torch.jobs.searching import name_matches
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.passes.tasks import Task, Tools
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input

_HUNCH_SCORE = 0.5


class Partner(NamedTuple):
    source: Input
    video: Video
    matches: list[Match]
    """With the partner as the query. Empty if the two have not been compared yet."""


class Inspect(Task):
    """Gives a verdict for each partner of the input, or `None` where the two cannot be played side by side."""

    value_type: ClassVar[Any] = list[Verdict | None]

    plan: dict[str, tuple[Video, list[Partner]]]

    def run(self, source: Input, tools: Tools) -> tuple[Video, list[Verdict | None]]:
        video, partners = self.plan[source.id]
        described = cache(lambda: Library.in_memory([Describe().run(source, tools)]))
        verdicts = []
        for partner in partners:
            try:
                matches = partner.matches or _compare(partner, described(), tools)
                verdicts.append(_inspect(source, video, partner, in_step(matches), tools))
            except UnreadableVideo:  # it was readable a moment ago; without a verdict, neither is called removable
                verdicts.append(None)
        return video, verdicts


class InspectHere(Inspect):
    """For partners in memory, which cannot travel."""

    value_type: ClassVar[Any] = None


def in_step(matches: Sequence[Match]) -> list[Match]:
    """The longest matches that play forwards and follow one another in both videos, in order of time."""
    chain: list[Match] = []
    for match in sorted(matches, key=lambda match: match.ref_start - match.ref_end):
        if not match.reversed and all(_precedes(match, other) or _precedes(other, match) for other in chain):
            chain.append(match)
    return sorted(chain, key=lambda match: match.ref_start)


def _precedes(one: Match, other: Match) -> bool:
    return one.ref_end < other.ref_start + 0.5 and one.query_end < other.query_start + 0.5


def _compare(partner: Partner, library: Library, tools: Tools) -> list[Match]:
    durations = torch.tensor([library.videos[0].duration])
    shortlist = Shortlist(durations > 0, torch.zeros(1), durations, partner.video.duration, 1, range(1, 1))
    query, found = with_query_form(
        partner.source, tools, lambda pieces: search_query(pieces, library, tools.method.searching, shortlist)
    )
    matches = name_matches(found, query, library)
    return [match for match in matches if match.score] or matches


def _inspect(source: Input, video: Video, partner: Partner, matches: list[Match], tools: Tools) -> Verdict | None:
    if not matches:
        return None
    inspection = Inspection(video, partner.video, matches)
    with (
        tools.reader.open(source, inspection.reference.views) as reference,
        tools.reader.open(partner.source, inspection.query.views) as query,
    ):
        verdict = inspection.play(reference, query, tools.method.device)
    if matches[0].score:
        return verdict
    # A hunch stands only if nothing at all tells the two apart.
    is_borne_out = verdict.same_moment and not (verdict.query.added_seconds and verdict.reference.added_seconds)
    return verdict._replace(matches=[replace(matches[0], score=_HUNCH_SCORE)]) if is_borne_out else None
