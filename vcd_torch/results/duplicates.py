"""What the videos of a collection are to each other."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from vcd_torch.results.matches import Match
from vcd_torch.results.outcomes import Outcome, Video
from vcd_torch.results.per_video import VideoRow, per_video
from vcd_torch.results.review import File, Removal, Review


@dataclass(frozen=True)
class Group:
    """Files that show the same. The kept one covers each of the others in time and across the frame."""

    keep: str
    duplicates: list[str]
    """The files that can go: the kept one has all that they have."""
    reasons: dict[str, str]
    """For each duplicate, what makes it the lesser file."""
    versions: dict[str, str] = field(default_factory=dict)
    """The files that stay too, each with the reason: it was edited, or has something that the kept one lacks."""
    freed: int = 0
    """The bytes that deleting the duplicates gives back."""


@dataclass(frozen=True)
class Holdings:
    """What a file of a group has, to choose by."""

    file: File
    tracks: list[str] = field(default_factory=list)
    """In words. Empty for a file of which only the bytes were compared."""
    beside: list[str] = field(default_factory=list)
    """The names of its sidecars."""
    lacks: list[str] = field(default_factory=list)
    """What only the kept file of its group has."""
    must_stay: bool = False
    """It belongs to `against`, or another id leads to it too."""


@dataclass(frozen=True)
class Relation:
    """One video holds another's frames, but neither can stand in for the other."""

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

    kind: Literal["intro", "outro", "excerpt", "sound"]
    appearances: list[Appearance]


@dataclass(kw_only=True)
class Duplicates(Outcome):
    """What `dedup` found."""

    groups: list[Group] = field(default_factory=list)
    contained: list[Relation] = field(default_factory=list)
    derived: list[Relation] = field(default_factory=list)
    shared: list[SharedPart] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    """With `against`: the videos that share anything with that side."""
    matches: list[Match] = field(default_factory=list, repr=False)
    """The evidence, each pair of videos in one direction. Byte-for-byte copies have a match too."""
    videos: dict[str, Video] = field(default_factory=dict, repr=False)
    holdings: dict[str, Holdings] = field(default_factory=dict, repr=False)
    """For each file of a group."""
    review: Review = field(default_factory=Review, repr=False)
    """The decisions that were followed, which a report hands on."""
    sound: list[SharedPart] = field(default_factory=list)
    """Sound that videos share under other pictures, or with audio files. It makes no file removable."""
    by_sound: bool = False
    """Whether that was looked for."""
    exact: bool = False
    """Only bytes were compared, so no video has a duration, a width or a height."""
    scenes: list[Relation] = field(default_factory=list)
    """With `same_scene`: videos that show a scene of `against` at another moment. They are leaks, but no copies."""
    inputs: list[str] = field(default_factory=list, repr=False)
    """The ids of the videos as they were given, without those of `against`."""
    labels: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    labelled: bool = field(default=False, repr=False)
    """These two are as in `Matches`, for the videos and for those that were found in an index."""

    @property
    def removable(self) -> list[str]:
        return [duplicate for group in self.groups for duplicate in group.duplicates]

    @property
    def removals(self) -> list[Removal]:
        pairs = [(duplicate, group.keep) for group in self.groups for duplicate in group.duplicates]
        return [Removal(self.holdings[name].file, self.holdings[keeper].file) for name, keeper in pairs]

    @property
    def leaks_that_stay(self) -> list[str]:
        """The leaks that are not removable: deleting the removable files leaves these behind."""
        return sorted(set(self.leaks).difference(self.removable))

    def per_video(self) -> list[VideoRow]:
        """A row for each of `inputs`, with its weightiest finding."""
        return per_video(self)

    def evidence(self) -> dict[Relation, int]:
        """For each contained clip and derived work, the number of its longest match."""
        by_length = sorted(enumerate(self.matches), key=lambda entry: entry[1].query_end - entry[1].query_start)
        longest = {(match.query_id, match.ref_id): number for number, match in by_length}
        pairs = {relation: (relation.video, relation.source) for relation in self.contained + self.derived}
        return {relation: longest[pair] for relation, pair in pairs.items() if pair in longest}

    def __repr__(self) -> str:
        lists = {kind: getattr(self, kind) for kind in ("removable", "contained", "derived", "shared")}
        versions = [f"{name!r} stays beside {g.keep!r}: {why}" for g in self.groups for name, why in g.versions.items()]
        lists |= {
            kind: entries
            for kind, entries in (
                ("versions", versions),
                ("sound", self.sound),
                ("scenes", self.scenes),
                ("leaks", self.leaks),
            )
            if entries
        }
        return self._in_brief(
            ", ".join(f"{len(entries):,} {kind}" for kind, entries in lists.items()),
            [f"{copy!r} repeats {group.keep!r}: {why}" for group in self.groups for copy, why in group.reasons.items()],
            versions,
            [f"{clip.video!r} is contained in {clip.source!r}" for clip in self.contained],
            [f"{work.video!r} is derived from {work.source!r}: {work.detail}" for work in self.derived],
            [f"an {part.kind} in {len(part.appearances):,} places" for part in self.shared],
            [f"the same sound in {len(part.appearances):,} places" for part in self.sound],
        )

    def __bool__(self) -> bool:
        return bool(self.groups or self.contained or self.derived or self.shared or self.sound or self.leaks)


@dataclass(kw_only=True)
class Moves(Outcome):
    """The files that `move` was to move, by their original paths. Those in `skipped` are where they were."""

    moved: list[str] = field(default_factory=list)
    already: list[str] = field(default_factory=list)
    """An earlier run has moved them."""
    aside: int = 0
    """After an undo, how many files still lie aside."""

    def __repr__(self) -> str:
        return self._in_brief(f"{len(self.moved):,} moved")
