"""Follows the copies of one stream from look to look, so that each begins once and ends once."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from vcd_torch.jobs.filters import outside_of
from vcd_torch.results import Match, Segment

QUIET_SECONDS = 4.0
"""A copy has ended once so much of the stream has been searched beyond it."""
# Seconds by which a match may stray from a copy's line, and after a gap, whose length is known only roughly.
_ON_LINE, _AFTER_A_GAP = 1.0, 8.0
# A match that goes on beyond a copy that has ended is news if it does so for this long.
_LEAST_SEQUEL = 2.0


@dataclass(eq=False)
class Copy:
    match: Match
    alive_until: float
    """Its end, or after a gap the time by which it must show again."""
    confirmed: bool = False
    """Whether the latest thorough look that took in all of it found it."""
    number: int | None = None
    """Given when it is announced."""


class Copies:
    def __init__(self) -> None:
        self.open: list[Copy] = []
        self._ended: list[Copy] = []
        self.settled = 0.0
        """How far the latest thorough look reached."""

    def glimpse(self, matches: Iterable[Match], least_score: float) -> None:
        """What a look at the last few seconds found. It may begin and lengthen copies, but no more."""
        for match in self._new_parts(matches, self._ended):
            if copy := _same(match, self.open):
                if match.query_end > copy.match.query_end:
                    copy.match, copy.alive_until = _joined(copy.match, match), match.query_end
            elif match.score >= least_score:
                self.open.append(Copy(match, match.query_end))

    def settle(self, matches: Iterable[Match], since: float, until: float) -> None:
        """What a thorough look found. That replaces what was known of its stretch."""
        unseen = list(self.open)
        parts = self._new_parts(matches, [copy for copy in self._ended if copy.confirmed])
        for match in sorted(parts, key=_seconds, reverse=True):
            if copy := _same(match, unseen):
                unseen.remove(copy)
                copy.match = match if copy.match.query_start >= since else _joined(copy.match, match)
                copy.alive_until, copy.confirmed = match.query_end, True
            elif match.query_end > self.settled - QUIET_SECONDS:  # the look before saw more around earlier ones
                self.open.append(Copy(match, match.query_end, confirmed=True))
        for copy in unseen:
            copy.confirmed &= copy.match.query_start < since
        self._ended, self.settled = [copy for copy in self._ended if copy.match.query_end > since], until

    def resume(self, at: float) -> None:
        """After a gap, each open copy has as long to show again as if it had lasted until now."""
        for copy in self.open:
            copy.alive_until = at

    def overdue(self, now: float = math.inf) -> list[Copy]:
        return [copy for copy in self.open if copy.alive_until < now - QUIET_SECONDS]

    def end(self, copy: Copy) -> None:
        self.open.remove(copy)
        self._ended.append(copy)

    @staticmethod
    def _new_parts(matches: Iterable[Match], known: list[Copy]) -> Iterator[Match]:
        for match in matches:
            for part in outside_of(match, [copy.match for copy in known if copy.match.ref_id == match.ref_id]):
                if _seconds(part) >= min(_LEAST_SEQUEL, 0.5 * _seconds(match)):
                    yield replace(match, **vars(part))


def _seconds(match: Segment) -> float:
    return match.query_end - match.query_start


def _overlap(one: Match, other: Match) -> float:
    return min(one.query_end, other.query_end) - max(one.query_start, other.query_start)


def _same(match: Match, copies: Iterable[Copy]) -> Copy | None:
    """The copy that a match shows again or goes on with."""
    fitting = (copy for copy in copies if _is_same(match, copy))
    return max(fitting, key=lambda copy: _overlap(match, copy.match), default=None)


def _is_same(match: Match, copy: Copy) -> bool:
    known = copy.match
    shared = match.query_region.shared_with(known.query_region).area
    if match.ref_id != known.ref_id or shared < 0.5 * min(match.query_region.area, known.query_region.area):
        return False
    # A search gives each moment and place to one alignment, and a first glimpse may have the wrong one.
    if _overlap(match, known) > 0.5 * min(_seconds(match), _seconds(known)):
        return True
    if match.query_start > copy.alive_until + QUIET_SECONDS or match.query_end < known.query_start:
        return False
    if not (match.timing_determined and known.timing_determined):
        return min(match.ref_end, known.ref_end) > max(match.ref_start, known.ref_start)
    direction = -1 if known.reversed else 1
    expected = known.ref_time(known.query_end) + direction * known.speed * (match.query_start - known.query_end)
    slack = _AFTER_A_GAP if copy.alive_until > known.query_end else _ON_LINE
    return match.reversed == known.reversed and abs(match.ref_time(match.query_start) - expected) < slack


def _joined(earlier: Match, later: Match) -> Match:
    """From the start of one to the end of the other, with the speed of the later and all else of the surer."""
    ends = earlier.ref_time(earlier.query_start), later.ref_time(later.query_end)
    share_a_second = later.ref_coverage / max(later.ref_end - later.ref_start, 1e-9)
    return replace(
        max(earlier, later, key=lambda match: match.score),
        query_start=earlier.query_start,
        query_end=later.query_end,
        ref_start=min(ends),
        ref_end=max(ends),
        ref_coverage=share_a_second * (max(ends) - min(ends)),
        speed=later.speed,
    )
