"""What became of the videos that a job was given."""

from dataclasses import dataclass, field
from typing import NamedTuple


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


@dataclass(kw_only=True)
class Additions(Outcome):
    """The paths that `Index.add` was given, by what became of them."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        kinds = ("added", "unchanged", "moved", "skipped", "damaged")
        return f"<Additions: {', '.join(f'{len(getattr(self, kind)):,} {kind}' for kind in kinds)}>"
