"""Which matches a user wants to hear of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from vcd_torch.errors import VcdError
from vcd_torch.results import Match, Segment, Video, summarise
from vcd_torch.results.review import Review
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.patterns import Exclusions

# Ends are not exact, so the rest of a match that is shorter than this belongs to the ignored material too.
_SLIVER = 0.75


@dataclass(frozen=True)
class MatchFilter:
    min_duration: float = 0.0
    """Seconds of the query, for each match."""
    min_coverage: float = 0.0
    """The share of either video that all matches of a pair must span together."""
    ignore: Sequence[Input] = ()
    excluded: Exclusions = field(default_factory=Exclusions)
    review: Review = field(default_factory=Review)

    def __post_init__(self) -> None:
        if not self.min_duration >= 0:
            raise VcdError(f"the least duration is in seconds, from 0 up, not {self.min_duration}")
        if not 0 <= self.min_coverage <= 1:
            raise VcdError(f"the least coverage is a share from 0 to 1, not {self.min_coverage}; for a half give 0.5")

    def wanted_of(self, query: Video, matches: Iterable[Match], references: Iterable[Video]) -> list[Match]:
        """As `wanted`, less what was excluded or marked as wrong."""
        left = {video.id: video for video in references if not (self.excluded.fit(video) or self.excluded.fit(query))}
        rejected = self.review.rejected
        return self.wanted(m for m in matches if m.ref_id in left and not rejected.on(m, query, left[m.ref_id]))

    def wanted(self, matches: Iterable[Match]) -> list[Match]:
        long_enough = [match for match in matches if match.query_end - match.query_start >= self.min_duration]
        pairs = {
            (pair.query_id, pair.ref_id)
            for pair in summarise(long_enough)
            if max(pair.query_coverage, pair.ref_coverage) >= self.min_coverage - 1e-6
        }
        return [match for match in long_enough if (match.query_id, match.ref_id) in pairs]


def outside_of(segment: Segment, ignored: Iterable[Segment]) -> list[Segment]:
    """What is left of a segment without the stretches in which its place in the frame shows ignored material."""
    spans, place = [(segment.query_start, segment.query_end)], segment.query_region
    for other in ignored:
        overlaps = other.query_start < segment.query_end and segment.query_start < other.query_end
        # A song that is ignored does not excuse the pictures over it, nor pictures the song under them.
        is_same_kind = other.signal == "both" or (other.signal == "sound") == (segment.signal == "sound")
        is_same_place = segment.signal == "sound" or place.shared_with(other.query_region).area > 0.5 * place.area
        if overlaps and is_same_kind and is_same_place:
            spans = [
                (low, high)
                for start, end in spans
                for low, high in ((start, min(end, other.query_start)), (max(start, other.query_end), end))
                if high - low >= _SLIVER
            ]
    return [between(segment, start, end) for start, end in spans]


def between[Kind: Segment](segment: Kind, start: float, end: float) -> Kind:
    if (start, end) == (segment.query_start, segment.query_end) or not segment.timing_determined:
        return replace(segment, query_start=start, query_end=end)
    ref_start, ref_end = sorted(map(segment.ref_time, (start, end)))
    return replace(segment, query_start=start, query_end=end, ref_start=ref_start, ref_end=ref_end)
