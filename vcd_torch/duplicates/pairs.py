"""What the passes have learnt about each pair of videos."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vcd_torch.duplicates.verdict import Verdict
from vcd_torch.results import Match, summarise

Couple = frozenset[str]


class Lead(NamedTuple):
    """Why two videos may be the same. All have the same one as the query."""

    matches: list[Match]
    hunches: list[Match]

    @property
    def ids(self) -> tuple[str, str]:
        """Of the query and the reference."""
        first = (self.matches or self.hunches)[0]
        return first.query_id, first.ref_id


@dataclass
class Pairs:
    matches: dict[Couple, list[Match]] = field(default_factory=dict)
    """In one direction: the one that found more."""
    wanted: dict[Couple, list[Match]] = field(default_factory=dict)
    """What the user's filters leave of those."""
    hunches: dict[Couple, list[Match]] = field(default_factory=dict)
    verdicts: dict[Couple, Verdict | None] = field(default_factory=dict)

    def add(self, matches: Iterable[Match], wanted: Iterable[Match], hunches: Iterable[Match]) -> None:
        """What one query found."""
        self.hunches |= _by_couple(hunches)
        whole = _by_couple(matches)
        for couple, kept in _by_couple(wanted).items():
            if couple not in self.matches or _merit(whole[couple]) > _merit(self.matches[couple]):
                self.matches[couple], self.wanted[couple] = whole[couple], kept

    def leads(self, promising: Iterable[Couple]) -> dict[Couple, Lead]:
        """Every hunch, and the matches of the `promising` pairs."""
        leads = {couple: Lead([], hunches) for couple, hunches in self.hunches.items()}
        for couple in promising:
            query = self.matches[couple][0].query_id
            leads[couple] = Lead(self.matches[couple], with_query(self.hunches.get(couple, []), query))
        return leads


def with_query(matches: Iterable[Match], query: str) -> list[Match]:
    return [match if match.query_id == query else match.swapped() for match in matches]


def _by_couple(matches: Iterable[Match]) -> dict[Couple, list[Match]]:
    sorted_out = defaultdict(list)
    for match in matches:
        sorted_out[Couple((match.query_id, match.ref_id))].append(match)
    return sorted_out


def _merit(matches: Sequence[Match]) -> tuple[float, float, str]:
    (pair,) = summarise(matches)
    area = max(matches[0].query_region.area, matches[0].ref_region.area)
    return round(pair.query_coverage + pair.ref_coverage, 1), round(area, 1), pair.query_id
