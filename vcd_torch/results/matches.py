"""Copied stretches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, overload

from vcd_torch.results.outcomes import Outcome, Video
from vcd_torch.results.review import Review

Signal = Literal["picture", "sound", "both"]


class Region(NamedTuple):
    """A box in shares of the displayed frame's width and height, from its top left corner."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    @property
    def area(self) -> float:
        return max(0.0, self.right - self.left) * max(0.0, self.bottom - self.top)

    def shared_with(self, other: "Region") -> "Region":
        return Region(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A copied stretch as a method reports it, before the videos are named."""

    score: float
    """From 0 to 1."""
    query_start: float
    query_end: float
    ref_start: float
    ref_end: float
    speed: float = 1.0
    """Seconds of the reference that pass in one second of the query."""
    reversed: bool = False
    """The query plays the stretch backwards: `query_start` shows `ref_end`."""
    mirrored: bool = False
    rotation: float = 0.0
    """Degrees clockwise, from -180 to 180, applied to the reference after any mirroring from left to right."""
    query_region: Region = field(default_factory=Region)
    ref_region: Region = field(default_factory=Region)
    timing_determined: bool = True
    """False where nothing moves: the frames are the same, but other moments would fit as well."""
    transform: tuple[float, ...] = field(default=(1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), repr=False)
    """The homography from the reference's frame to the query's, row by row. Both frames span -1 to 1."""
    signal: Signal = "picture"
    """What agrees. For `sound`, the fields about the frame say nothing."""
    pitch: float = 0.0
    """Semitones by which the query's sound is higher."""

    def ref_time(self, query_time: float) -> float:
        """The moment of the reference that the query shows then; the line is carried on beyond the ends."""
        share = (query_time - self.query_start) / max(self.query_end - self.query_start, 1e-9)
        return self.ref_start + (self.ref_end - self.ref_start) * (1 - share if self.reversed else share)

    def edits(self) -> list[str]:
        """What was done to the reference, in words."""
        kept, filled = self.ref_region.area, self.query_region.area
        edits = {
            f"speed {self.speed:.2f}x": abs(self.speed - 1) > 0.02,
            "reversed": self.reversed,
            "mirrored": self.mirrored,
            f"turned {self.rotation:.0f}°": abs(self.rotation) > 2,
            f"cropped to {kept:.0%}": kept < 0.93,
            f"fills {filled:.0%} of the frame": filled < 0.93,
            "still: timing undetermined": not self.timing_determined,
            f"pitch {self.pitch:+.1f} semitones": abs(self.pitch) > 0.2,
            "sound only": self.signal == "sound",
        }
        return [edit for edit, present in edits.items() if present]


@dataclass(frozen=True, kw_only=True)
class Match(Segment):
    """A stretch of the query that was copied from a reference."""

    query_id: str
    ref_id: str
    query_coverage: float
    ref_coverage: float
    """The share of each video's duration that this match spans."""

    def __str__(self) -> str:
        query = f"{self.query_id!r} {self.query_start:.1f}-{self.query_end:.1f} s"
        reference = f"{self.ref_id!r} {self.ref_start:.1f}-{self.ref_end:.1f} s"
        return ", ".join([f"{query} copies {reference}", f"score {self.score:.2f}", *self.edits()])

    @classmethod
    def of_whole(cls, query: Video, reference: Video) -> "Match":
        return cls(
            query_id=query.id,
            ref_id=reference.id,
            score=1.0,
            query_start=0.0,
            query_end=query.duration,
            ref_start=0.0,
            ref_end=reference.duration,
            query_coverage=1.0,
            ref_coverage=1.0,
        )

    def swapped(self) -> "Match":
        """The same match, with the reference as the query."""
        names = ("id", "start", "end", "region", "coverage")
        ends = (("query", "ref"), ("ref", "query"))
        sides = {f"{one}_{name}": getattr(self, f"{other}_{name}") for name in names for one, other in ends}
        a, b, c, d, e, f, g, h, i = self.transform
        adjugate = e * i - f * h, c * h - b * i, b * f - c * e, f * g - d * i, a * i - c * g, c * d - a * f
        adjugate += d * h - e * g, b * g - a * h, a * e - b * d  # type: ignore[assignment]
        rotation = self.rotation if self.mirrored else -self.rotation
        inverse = tuple(value / adjugate[-1] for value in adjugate)
        return replace(self, **sides, speed=1 / self.speed, rotation=rotation, transform=inverse, pitch=0 - self.pitch)


class PairSummary(NamedTuple):
    """All matches between two videos. Seconds that several matches span count once."""

    query_id: str
    ref_id: str
    score: float
    """The highest."""
    matches: int
    query_seconds: float
    ref_seconds: float
    query_coverage: float
    ref_coverage: float


def summarise(matches: Iterable[Match]) -> list[PairSummary]:
    pairs: dict[tuple[str, str], list[Match]] = {}
    for match in matches:
        pairs.setdefault((match.query_id, match.ref_id), []).append(match)
    summaries = []
    for ids, own in pairs.items():
        query = _spanned((match.query_start, match.query_end, match.query_coverage) for match in own)
        ref = _spanned((match.ref_start, match.ref_end, match.ref_coverage) for match in own)
        summaries.append(
            PairSummary(*ids, max(match.score for match in own), len(own), query[0], ref[0], query[1], ref[1])
        )
    return summaries


def _spanned(spans: Iterable[tuple[float, float, float]]) -> tuple[float, float]:
    """The seconds and the coverage of the union of stretches, each with its start, end and coverage."""
    seconds = coverage = reached = 0.0
    for start, end, share in sorted(spans):
        if (fresh := end - max(start, reached)) > 0:
            seconds, coverage, reached = seconds + fresh, coverage + share * fresh / (end - start), end
    return seconds, coverage


@dataclass(kw_only=True)
class Matches(Outcome, Sequence[Match]):
    """A sequence of matches, by query and then by time."""

    matches: list[Match] = field(default_factory=list)
    videos: dict[str, Video] = field(default_factory=dict, repr=False)
    """By id: every query that was read, and every reference that a match names. Of two with one id, the query."""
    references: dict[str, Video] = field(default_factory=dict, repr=False)
    """By id: the references alone."""
    review: Review = field(default_factory=Review, repr=False)
    """The decisions that were followed, which a report hands on."""
    sound: bool = field(default=False, repr=False)
    """Whether sound was compared too."""
    labels: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    """By id: those that the index has for the references."""
    labelled: bool = field(default=False, repr=False)
    """Whether the index keeps labels at all, so that the columns of the output do not hang on what was found."""

    @overload
    def __getitem__(self, position: int) -> Match: ...
    @overload
    def __getitem__(self, position: slice) -> list[Match]: ...
    def __getitem__(self, position: int | slice) -> Match | list[Match]:
        return self.matches[position]

    def __iter__(self) -> Iterator[Match]:
        return iter(self.matches)

    def __len__(self) -> int:
        return len(self.matches)

    def __repr__(self) -> str:
        return self._in_brief(f"{len(self):,} found", self.matches)

    def summary(self) -> list[PairSummary]:
        """One row for each pair of videos."""
        return summarise(self.matches)
