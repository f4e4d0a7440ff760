"""What the fine stage knows of a copy, and how the pieces of one are joined."""

from dataclasses import dataclass, replace

from vcd_torch.methods.geometric.judging import score
from vcd_torch.results import Region, Segment

# In seconds: how far two pieces may be off each other's line, and how long a gap between them may last.
_OFF_LINE = 0.25
_GAP, _GAP_WITHOUT_CUT = 0.6, 6.0


@dataclass(frozen=True, kw_only=True)
class Copy:
    start: float
    end: float
    ref_at_start: float
    ref_at_end: float
    """In seconds of the whole videos."""
    cut_at_start: bool
    cut_at_end: bool
    doubt_at_start: float = 0.0
    doubt_at_end: float = 0.0
    evidence: float
    mirrored: bool
    rotation: float
    query_region: Region
    ref_region: Region
    transform: tuple[float, ...]
    still: bool = False

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def score(self) -> float:
        return score(self.evidence - self.doubt_at_start - self.doubt_at_end)

    @property
    def speed(self) -> float:
        """Negative for reversed play."""
        return 1.0 if self.still else (self.ref_at_end - self.ref_at_start) / self.duration

    def ref_time(self, time: float) -> float:
        return self.ref_at_start + self.speed * (time - self.start)

    def between(self, start: float, end: float) -> "Copy":
        if self.still:
            return replace(self, start=start, end=end)
        return replace(self, start=start, end=end, ref_at_start=self.ref_time(start), ref_at_end=self.ref_time(end))

    def shares_place(self, other: "Copy") -> bool:
        """False for two copies side by side in the frame."""
        a, b = self.query_region, other.query_region
        return a.shared_with(b).area > 0.25 * min(a.area, b.area)

    def segment(self) -> Segment:
        return Segment(
            score=self.score,
            query_start=self.start,
            query_end=self.end,
            ref_start=min(self.ref_at_start, self.ref_at_end),
            ref_end=max(self.ref_at_start, self.ref_at_end),
            speed=abs(self.speed),
            reversed=self.speed < 0,
            mirrored=self.mirrored,
            rotation=self.rotation,
            query_region=self.query_region,
            ref_region=self.ref_region,
            transform=self.transform,
            timing_determined=not self.still,
        )


def settle_copies(copies: list[Copy], min_score: float) -> list[Copy]:
    """One reference's copies, with pieces on one line joined, and each moment left to its best alignment."""
    joined: list[Copy] = []
    # A still that does not agree is another picture, which must not lengthen its neighbour.
    for copy in sorted((copy for copy in copies if copy.evidence or not copy.still), key=lambda copy: copy.start):
        at = next((at for at in reversed(range(len(joined))) if _continues(joined[at], copy)), None)
        if at is None:
            joined.append(copy)
        else:
            joined[at] = _join(joined[at], copy)

    kept: list[Copy] = []
    for copy in sorted(joined, key=lambda copy: (copy.still, -copy.evidence)):
        whole = copy.duration
        for better in kept:
            if better.shares_place(copy) and better.start < copy.end and copy.start < better.end:
                if better.start - copy.start > copy.end - better.end:
                    copy = copy.between(copy.start, better.start)
                else:
                    copy = copy.between(better.end, copy.end)
                if copy.duration <= 0:
                    break
        share = copy.duration / whole
        copy = replace(copy, evidence=copy.evidence * (1 if copy.still else share))
        if share > 0.4 and copy.score >= min_score:
            kept.append(copy)
    return kept


def _continues(earlier: Copy, later: Copy) -> bool:
    gap = later.start - earlier.end
    if (
        gap > (_GAP if earlier.cut_at_end or later.cut_at_start else _GAP_WITHOUT_CUT)
        or earlier.mirrored != later.mirrored
    ):
        return False
    if gap < -1 and not earlier.shares_place(later):
        return False
    if earlier.still and later.still:
        return gap < _GAP and earlier.ref_at_start == later.ref_at_start
    if earlier.still or later.still:
        still, moving = (earlier, later) if earlier.still else (later, earlier)
        return all(
            still.ref_at_start - 1 < moving.ref_time(time) < still.ref_at_end + 1 for time in (still.start, still.end)
        )
    # The longer piece has the surer line.
    sure, other = sorted((earlier, later), key=lambda copy: -copy.duration)
    tolerance = _OFF_LINE * max(1.0, abs(sure.speed))
    return all(
        abs(sure.ref_time(time) - other.ref_time(time)) < tolerance + 0.015 * max(sure.start - time, time - sure.end, 0)
        for time in (other.start, other.end)
    )


def _join(earlier: Copy, later: Copy) -> Copy:
    if earlier.still != later.still:
        still, moving = (earlier, later) if earlier.still else (later, earlier)
        return moving.between(min(still.start, moving.start), max(still.end, moving.end))
    last = max(earlier, later, key=lambda copy: copy.end)
    surest = max(earlier, later, key=lambda copy: copy.evidence)
    fresh = max(0.0, later.end - max(later.start, earlier.end)) / later.duration
    return replace(
        surest,
        start=earlier.start,
        ref_at_start=earlier.ref_at_start,
        cut_at_start=earlier.cut_at_start,
        doubt_at_start=earlier.doubt_at_start,
        end=last.end,
        doubt_at_end=last.doubt_at_end,
        ref_at_end=last.ref_at_end,
        cut_at_end=last.cut_at_end,
        evidence=surest.evidence if surest.still else max(surest.evidence, earlier.evidence + fresh * later.evidence),
    )
