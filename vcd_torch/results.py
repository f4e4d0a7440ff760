"""What jobs return. Times are seconds from the first frame shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, overload


class Region(NamedTuple):
    """A box in shares of the displayed frame's width and height, from its top left corner."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0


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
    """False where nothing moves: the pictures are the same, but other moments would fit as well."""


@dataclass(frozen=True, kw_only=True)
class Match(Segment):
    """A stretch of the query that was copied from a reference."""

    query_id: str
    ref_id: str
    query_coverage: float
    ref_coverage: float
    """The share of each video's duration that this match spans."""


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str


@dataclass(kw_only=True)
class Outcome:
    """The files that a job could not read, or not in full."""

    skipped: list[Problem] = field(default_factory=list)
    damaged: list[Problem] = field(default_factory=list)
    """Their readable parts were used."""


@dataclass(kw_only=True)
class Matches(Outcome, Sequence[Match]):
    """A sequence of matches, by query and then by time."""

    matches: list[Match] = field(default_factory=list)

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


@dataclass(kw_only=True)
class Additions(Outcome):
    """The paths that `Index.add` was given, by what became of them."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
