"""What the stages have learnt about each pair of videos."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vcd_torch.duplicates.verdict import SAME_STILL_LENGTH, Verdict, is_doubtful, is_other_moment
from vcd_torch.results import Match, summarise

Pair = frozenset[str]
WHOLE = 0.9
"""Matches that span this share of a video span all of it."""
_NEARLY_WHOLE = 0.8


class Candidate(NamedTuple):
    """Why two videos may be the same. All have the same one as the query."""

    matches: list[Match]
    weak: list[Match]
    """Guesses on correlation alone, which only an inspection can bear out."""

    def with_query(self, query: str) -> "Candidate":
        return Candidate(with_query(self.matches, query), with_query(self.weak, query))


@dataclass
class Pairs:
    matches: dict[Pair, list[Match]] = field(default_factory=dict)
    """In one direction: the one that found more."""
    wanted: dict[Pair, list[Match]] = field(default_factory=dict)
    """What the user's filters leave of those."""
    weak: dict[Pair, list[Match]] = field(default_factory=dict)
    verdicts: dict[Pair, Verdict | None] = field(default_factory=dict)
    heard: dict[Pair, list[Match]] = field(default_factory=dict)
    """The wanted matches by sound, likewise in one direction."""
    scenes: dict[Pair, Match] = field(default_factory=dict)
    """Other moments of one scene."""
    refuted: set[Pair] = field(default_factory=set)
    """Those that an inspection has shown to be other moments."""

    @property
    def doubted(self) -> set[Pair]:
        """Those whose inspection did not bear out a match that the search was not sure of."""
        return self.refuted | {pair for pair, verdict in self.verdicts.items() if verdict and is_doubtful(verdict)}

    def add(self, matches: Iterable[Match], wanted: Iterable[Match], weak: Iterable[Match]) -> None:
        """What one query found."""
        self.weak |= _by_pair(weak)
        whole = _by_pair(matches)
        for pair, kept in _by_pair(wanted).items():
            if pair not in self.matches or _merit(whole[pair]) > _merit(self.matches[pair]):
                self.matches[pair], self.wanted[pair] = whole[pair], kept

    def add_heard(self, matches: Iterable[Match]) -> None:
        for pair, own in _by_pair(matches).items():
            self.heard[pair] = max(own, self.heard.get(pair, own), key=_merit)

    def add_scenes(self, matches: Iterable[Match]) -> None:
        for match in matches:
            self.scenes.setdefault(Pair((match.query_id, match.ref_id)), match)

    def drop_other_moments(self, head: Callable[[str], str]) -> list[list[Match]]:
        """Forgets and gives the matches that an inspection has shown to be no copies, unless they lie in one group."""
        dropped = []
        for pair, verdict in self.verdicts.items():
            if verdict and pair in self.matches and len(set(map(head, pair))) == 2 and is_other_moment(verdict):
                self.verdicts[pair] = None
                self.refuted.add(pair)
                del self.matches[pair]
                dropped.append(self.wanted.pop(pair))
        return dropped

    def candidates(self, shown_seconds: Callable[[str], float], min_overlap: float) -> dict[Pair, Candidate]:
        """The pairs that are worth an inspection. `shown_seconds` is a video's length without its blank frames."""
        candidates = {pair: Candidate([], weak) for pair, weak in self.weak.items()}
        for pair, matches in self.matches.items():
            if _may_be_same(matches, shown_seconds, min_overlap):
                candidates[pair] = Candidate(matches, self.weak.get(pair, [])).with_query(matches[0].query_id)
        return candidates


def with_query(matches: Iterable[Match], query: str) -> list[Match]:
    return [match if match.query_id == query else match.swapped() for match in matches]


def is_whole_copy(matches: Sequence[Match]) -> bool:
    """As far as a search can tell: all of each video, forwards, and neither as an inset."""
    if not matches or matches[0].reversed or min(matches[0].query_region.area, matches[0].ref_region.area) < 0.5:
        return False
    (pair,) = summarise(matches)
    return min(pair.query_coverage, pair.ref_coverage) > _NEARLY_WHOLE


def _may_be_same(matches: Sequence[Match], shown_seconds: Callable[[str], float], min_overlap: float) -> bool:
    """Or one an inset in the other."""
    (pair,) = summarise(matches)
    spans = (pair.query_seconds, pair.query_id), (pair.ref_seconds, pair.ref_id)
    least, most = sorted(seconds / max(shown_seconds(video), 0.5) for seconds, video in spans)
    if len(matches) == 1 and not matches[0].timing_determined:
        # Songs share a cover frame. Only the same length as well makes them the same video.
        apart = pair.query_seconds / pair.query_coverage - pair.ref_seconds / pair.ref_coverage
        return least > WHOLE and abs(apart) < SAME_STILL_LENGTH
    smaller, larger = sorted((matches[0].query_region.area, matches[0].ref_region.area))
    return (least > 0.4 and most > min(0.7, min_overlap - 0.1)) or (most > 0.3 and smaller < 0.7 * larger)


def _by_pair(matches: Iterable[Match]) -> dict[Pair, list[Match]]:
    sorted_out = defaultdict(list)
    for match in matches:
        sorted_out[Pair((match.query_id, match.ref_id))].append(match)
    return sorted_out


def _merit(matches: Sequence[Match]) -> tuple[float, float, str]:
    (pair,) = summarise(matches)
    area = max(matches[0].query_region.area, matches[0].ref_region.area)
    return round(pair.query_coverage + pair.ref_coverage, 1), round(area, 1), pair.query_id
