"""What the videos of a collection are to each other."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vcd_torch.results.matches import Match
from vcd_torch.results.outcomes import Outcome, Video


@dataclass(frozen=True)
class Group:
    """Files that show the same. The kept one covers each duplicate in time and across the frame."""

    keep: str
    duplicates: list[str]
    reasons: dict[str, str]
    """For each duplicate, what makes it the lesser file."""


@dataclass(frozen=True)
class Relation:
    """One video holds another's pictures, but neither can stand in for the other."""

    video: str
    source: str
    """The longer video that contains the clip, or the one that the work was derived from."""
    start: float
    end: float
    """The stretch of the source."""
    detail: str


class Appearance(NamedTuple):
    video: str
    start: float
    end: float


@dataclass(frozen=True)
class SharedPart:
    """A stretch that otherwise different videos have in common."""

    kind: Literal["intro", "outro", "excerpt"]
    appearances: list[Appearance]


@dataclass(kw_only=True)
class Duplicates(Outcome):
    """What `dedup` found. Only pictures were compared, not sound."""

    groups: list[Group] = field(default_factory=list)
    contained: list[Relation] = field(default_factory=list)
    derived: list[Relation] = field(default_factory=list)
    shared: list[SharedPart] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    """With `against`: the videos that share anything with that side."""
    matches: list[Match] = field(default_factory=list, repr=False)
    """The evidence, each pair of videos in one direction. Byte-for-byte copies have a match too."""
    videos: dict[str, Video] = field(default_factory=dict, repr=False)

    @property
    def removable(self) -> list[str]:
        return [duplicate for group in self.groups for duplicate in group.duplicates]

    def __repr__(self) -> str:
        lists = {kind: getattr(self, kind) for kind in ("removable", "contained", "derived", "shared")}
        return self._in_brief(
            ", ".join(f"{len(entries):,} {kind}" for kind, entries in lists.items()),
            [f"{copy!r} repeats {group.keep!r}: {why}" for group in self.groups for copy, why in group.reasons.items()],
            [f"{clip.video!r} is contained in {clip.source!r}" for clip in self.contained],
            [f"{work.video!r} is derived from {work.source!r}: {work.detail}" for work in self.derived],
            [f"an {part.kind} in {len(part.appearances):,} places" for part in self.shared],
        )

    def __bool__(self) -> bool:
        return bool(self.groups or self.contained or self.derived or self.shared)
