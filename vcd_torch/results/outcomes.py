"""What became of the videos that a job was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_LISTED = 10

IMAGE_RATE = 25
"""The frame rate that FFmpeg gives a still image."""


class Video(NamedTuple):
    """What is known of a video that has been read."""

    id: str
    duration: float
    width: int
    height: int
    size: int = 0
    modified_ns: int = 0
    digest: bytes = b""
    """These three tell whether the file has changed or moved."""
    damage: str | None = None
    location: str = ""
    """The absolute path or the URL that it was read from; empty for a video that was given in memory."""

    @property
    def is_image(self) -> bool:
        """FFmpeg reads a still image as a video of one frame."""
        return self.has_pictures and 0 < self.duration < 1.25 / IMAGE_RATE

    @property
    def has_pictures(self) -> bool:
        """An audio file has a width and a height of 0."""
        return self.width > 0

    @property
    def aspect(self) -> float:
        return self.width / self.height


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

    def _in_brief(self, found: str, *lists: Sequence[object]) -> str:
        """Short however long the lists are, since a notebook shows it unasked."""
        lines = [f"<{type(self).__name__}: {found}, {len(self.skipped):,} skipped, {len(self.damaged):,} damaged>"]
        for entries in (*lists, [f"skipped {problem.path!r}: {problem.reason}" for problem in self.skipped]):
            lines += map(str, entries[:_LISTED])
            if len(entries) > _LISTED:
                lines.append(f"and {len(entries) - _LISTED:,} more")
        return "\n  ".join(lines)


@dataclass(kw_only=True)
class Additions(Outcome):
    """The paths that `Index.add` was given, by what became of them."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        kinds = ("added", "unchanged", "moved", "skipped", "damaged")
        return f"<Additions: {', '.join(f'{len(getattr(self, kind)):,} {kind}' for kind in kinds)}>"
