"""What an inspection found in a pair of videos, and whether one can stand in for the other."""

from typing import NamedTuple

from vcd_torch.duplicates.detail import Detail
from vcd_torch.results import Match, Video
from vcd_torch.video.frames import Traits

# In seconds: encoders and containers add or lose a few frames at the ends.
SAME_LENGTH, SAME_STILL_LENGTH = 0.25, 0.15
# A file with more than this share to itself is another video that contains the clip.
_MOST_EXTRA_SHARE = 0.2
_LEAST_CROP = 0.3
# Ratios of detail.
_CLEARLY_SHARPER, _SHARPER, _SLIGHTLY_SHARPER = 1.6, 1.25, 1.05


class Side(NamedTuple):
    """What one video has that the other lacks."""

    video: Video
    extra_seconds: float
    extra_frame: bool
    """It shows something outside of the shared region."""
    seams: float
    """The share of the shared region's inner edges along which it has a line."""
    added_seconds: float
    """For how long it shows something of its own inside the shared region."""
    busyness: float
    """How much structure it has where the two differ."""
    detail: Detail
    area: float
    """The share of its frame that is shared."""
    traits: Traits
    shared_seconds: float

    @property
    def pixels(self) -> float:
        return self.video.width * self.video.height * self.area

    def is_larger_than(self, other: "Side") -> bool:
        return self.pixels > 1.2 * other.pixels

    def is_sharper_than(self, other: "Side", margin: float) -> bool:
        return self.detail.exceeds(other.detail, margin, self.is_larger_than(other))


class Verdict(NamedTuple):
    reference: Side
    query: Side
    matches: list[Match]
    same_moment: bool | None
    """Whether the two change alike from picture to picture; `None` if neither changes."""

    def seen_from(self, video: str) -> tuple[Side, Side]:
        """That video's side, then the other's."""
        return (self.reference, self.query) if self.reference.video.id == video else (self.query, self.reference)


def is_host(side: Side, other: Side) -> bool:
    """Whether `side` shows `other` as an inset. Otherwise the same geometry means that `other` is a crop of it."""
    is_shrunk = other.is_larger_than(side) and (other.detail.energy > _SHARPER * side.detail.energy or side.seams > 0.7)
    return side.extra_frame and (side.seams == 1 or is_shrunk)


def covers(kept: Side, other: Side) -> bool:
    """Whether `kept` shows all that `other` does."""
    has_more = other.extra_seconds > SAME_LENGTH or other.extra_frame or other.added_seconds
    return not (has_more or is_host(kept, other))


def is_same_video(kept: Side, other: Side) -> bool:
    """Whether `kept` covers `other`, and is not something much larger."""
    is_larger = kept.extra_seconds > _MOST_EXTRA_SHARE * kept.video.duration or (
        kept.extra_frame and kept.area < _LEAST_CROP
    )
    return covers(kept, other) and not is_larger


def can_replace(kept: Side, other: Side) -> bool:
    """Whether nothing that matters is lost with `other`."""
    return is_same_video(kept, other) and not advantage(other, kept)


def advantage(side: Side, over: Side) -> str | None:
    """What would be lost with `side`, though `over` covers it: as said of a clip and the video that contains it."""
    advantages = {
        "only the clip has a sound track": side.traits.has_sound > over.traits.has_sound,
        "the other file is damaged": bool(over.video.damage),
        "only the clip is in HDR": side.traits.is_hdr > over.traits.is_hdr,
        "only the clip names its camera": side.traits.names_camera > over.traits.names_camera,
        "the clip has more detail": side.is_sharper_than(over, _CLEARLY_SHARPER),
    }
    return next((words for words, holds in advantages.items() if holds), None)


def why_keep(kept: Side, other: Side) -> str | None:
    """What makes `other` a worse copy of `kept`; `None` if it is not. At most one direction has a reason."""
    if not can_replace(kept, other):
        return None
    if not is_same_video(other, kept):
        return _lack(kept, other)
    for better, worse, reason in _merits(kept, other):
        if better != worse:
            return reason if better > worse else None
    return None


def _lack(kept: Side, other: Side) -> str:
    lacks = {
        f"{kept.extra_seconds:.1f} s shorter": kept.extra_seconds > SAME_LENGTH,
        f"cropped to {kept.area:.0%}": kept.extra_frame,
        "lost colour or contrast": kept.added_seconds > 0,
    }
    return ", ".join(lack for lack, present in lacks.items() if present)


def _merits(kept: Side, other: Side) -> list[tuple]:
    """What decides between two files that show the same, in order."""
    mine, theirs, rate, other_rate = kept.video, other.video, kept.traits.frame_rate, other.traits.frame_rate
    size = f"{theirs.width}x{theirs.height} against {mine.width}x{mine.height}"
    larger, smaller = other.is_larger_than(kept), kept.is_larger_than(other)
    blurred = (
        f"lower resolution: {size}"
        if smaller
        else f"enlarged, with no more detail: {size}"
        if larger
        else "less detail"
    )
    clear = kept.is_sharper_than(other, _CLEARLY_SHARPER), other.is_sharper_than(kept, _CLEARLY_SHARPER)
    return [
        (not mine.damage, not theirs.damage, "damaged"),
        (kept.traits.has_sound, other.traits.has_sound, "has no sound track"),
        (kept.traits.is_hdr, other.traits.is_hdr, "not in HDR"),
        (*clear, blurred),
        (kept.traits.names_camera, other.traits.names_camera, "lacks the camera's tags"),
        (rate > 1.3 * other_rate, other_rate > 1.3 * rate, "lower frame rate"),
        (kept.shared_seconds > 1.1 * other.shared_seconds, other.shared_seconds > 1.1 * kept.shared_seconds, "faster"),
        (kept.area > other.area + 0.05, other.area > kept.area + 0.05, "has added borders"),
        (_is_slightly_sharper(kept, other), _is_slightly_sharper(other, kept), blurred),
        (smaller, larger, blurred),
        (-mine.modified_ns, -theirs.modified_ns, "the same quality, and newer"),
        (theirs.id, mine.id, "the same quality"),
    ]


def _is_slightly_sharper(side: Side, other: Side) -> bool:
    # Shrinking can sharpen a soft picture, and only the older file can be the source of an enlargement.
    if other.is_larger_than(side) and side.video.modified_ns > other.video.modified_ns:
        return False
    # Videos of different lengths were measured at different moments.
    is_as_long = abs(side.video.duration - other.video.duration) < SAME_LENGTH
    return side.is_sharper_than(other, _SLIGHTLY_SHARPER if is_as_long else _SHARPER)
