"""The pass that inspects pairs of videos."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import torch

from vcd_torch.duplicates.inspection import Inspection
from vcd_torch.duplicates.pairs import Lead
from vcd_torch.duplicates.spool import Spool, use_query_form
from vcd_torch.duplicates.verdict import SAME_STILL_LENGTH, Verdict, covers
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.library import Library
from vcd_torch.jobs.searching import name_matches
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.passes.tasks import Task, Tools
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input


class Partner(NamedTuple):
    source: Input
    video: Video
    lead: Lead | None
    """With the partner as the query; `None` if the two have not been compared yet."""


class Inspect(Task):
    """Gives a verdict for each partner of the input, or `None` where the two cannot be played side by side."""

    value_type: ClassVar[Any] = list[Verdict | None]
    plan: dict[str, tuple[Video, list[Partner]]]
    library: Library
    spool: Spool | None

    def run(self, source: Input, tools: Tools) -> tuple[Video, list[Verdict | None]]:
        video, partners = self.plan[source.id]
        alone = cache(lambda: self.library.only(self.library.numbers[source.stored_id], video))
        verdicts = []
        for partner in partners:
            try:
                lead = partner.lead or self._compare(partner, alone(), tools)
                verdicts.append(_judge(source, video, partner, lead, tools))
            except UnreadableVideo:  # it was readable a moment ago; without a verdict, neither is called removable
                verdicts.append(None)
        return video, verdicts

    def _compare(self, partner: Partner, library: Library, tools: Tools) -> Lead:
        durations, settings = torch.tensor([library.videos[0].duration]), tools.method.searching
        shortlist = Shortlist(durations > 0, torch.zeros(1), durations, partner.video.duration, 1, range(1, 1))
        findings = use_query_form(
            partner.source, self.spool, tools, lambda pieces: search_query(pieces, library, settings, shortlist)
        )
        return Lead(*(name_matches(found, partner.video, library) for found in findings))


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


def _judge(source: Input, video: Video, partner: Partner, lead: Lead, tools: Tools) -> Verdict | None:
    """Along the matches and, unless one video then covers the other, along a hunch."""
    verdict = _inspect(source, video, partner, in_step(lead.matches), tools)
    if verdict and _one_covers(verdict):
        return verdict
    if (guessed := _inspect(source, video, partner, lead.hunches, tools)) and _one_covers(guessed):
        # Songs share a cover picture: where nothing moves, only the same length makes them the same video.
        is_as_long = abs(video.duration - partner.video.duration) < SAME_STILL_LENGTH
        if is_as_long if guessed.same_moment is None else guessed.same_moment:
            return guessed
    return verdict


def _one_covers(verdict: Verdict) -> bool:
    return covers(verdict.query, verdict.reference) or covers(verdict.reference, verdict.query)


def _inspect(source: Input, video: Video, partner: Partner, matches: list[Match], tools: Tools) -> Verdict | None:
    if not matches:
        return None
    inspection = Inspection(video, partner.video, matches)
    with (
        tools.reader.open(source, inspection.reference.views) as reference,
        tools.reader.open(partner.source, inspection.query.views) as query,
    ):
        return inspection.play(reference, query, tools.method.device)
