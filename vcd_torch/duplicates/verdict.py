"""What an inspection found in a pair of videos, and what would be lost with either."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from vcd_torch.results import Match, Video

# In seconds: encoders and containers add or lose a few frames at the ends.
SAME_LENGTH, SAME_STILL_LENGTH = 0.25, 0.15
# A file with more than this share to itself is another video that contains the clip.
_MOST_EXTRA_SHARE = 0.2
_LEAST_CROP, _BLOCKIER = 0.3, 1.2
_SURE, _SAME_DETAIL = 0.95, 0.5
# Logarithms of ratios.
CLEARLY_SHARPER, SHARPER, SLIGHTLY_SHARPER = math.log(1.6), math.log(1.25), math.log(1.05)
MORE_PIXELS, MORE_FRAMES = math.log(1.2), math.log(1.3)


class Detail(NamedTuple):
    """Any one measure can be fooled, so there are three."""

    energy: float = 1.0
    """Above half of the coarser video's resolution, against that of larger shapes. Coding noise adds to it."""
    steepness: float = 1.0
    """How much that energy steepens the edges of the shapes. Noise cancels out here, but so does texture."""
    blockiness: float = 1.0
    """How much larger the steps are on an encoder's grid than between."""

    def lead(self, other: "Detail", has_more_pixels: bool) -> float:
        """The logarithm of how much more this is, or 0.

        A doubt is settled for the file with more pixels: keeping an enlargement loses less than the opposite.
        """
        signs = math.log(self.energy / other.energy), math.log(self.steepness / other.steepness) / 0.6
        if has_more_pixels:
            return max(*signs, 0.0)
        return max(min(signs), 0.0) if self.blockiness < _BLOCKIER * other.blockiness else 0.0


class Extra(NamedTuple):
    """Something that would be lost with a file."""

    words: str
    kinds: tuple[str, ...] = ()
    """The user may give it up by naming any of these in `may_lose`."""
    amount: float = 1.0

    def counts(self, may_lose: Collection[str]) -> bool:
        return not any(kind in may_lose for kind in self.kinds)


class Side(NamedTuple):
    """One video of a pair, as measured against the other."""

    video: Video
    extra_seconds: float = 0.0
    """For how long it shows what the other never does."""
    extra_frame: bool = False
    """It shows something outside of the shared region."""
    seams: float = 0.0
    """The share of the shared region's inner edges along which it has a line."""
    added_seconds: float = 0.0
    """For how long it shows something of its own inside the shared region."""
    busyness: float = 0.0
    """How much structure it has where the two differ."""
    detail: Detail = Detail()
    area: float = 1.0
    """The share of its frame that is shared."""
    frames: float = 1.0
    """How many it has in the shared stretch."""
    new_frames: float = 1.0
    """How many of those are no repeats; measured only where the two differ much in `frames`."""
    extras: tuple[Extra, ...] = ()
    is_hdr: bool = False
    channels: int = 0
    sound_bit_rate: float = 1.0
    taken: float | None = None
    bit_rate: float = 1.0
    """Of its video stream."""
    tracks: tuple[str, ...] = ()

    @property
    def pixels(self) -> float:
        return max(1.0, self.video.width * self.video.height * self.area)

    def is_larger_than(self, other: "Side") -> bool:
        return math.log(self.pixels / other.pixels) > MORE_PIXELS

    def detail_over(self, other: "Side") -> float:
        """The logarithm of how much more detail it has; negative if it has less."""
        more = self.detail.lead(other.detail, self.is_larger_than(other))
        return more - other.detail.lead(self.detail, other.is_larger_than(self))

    def frames_over(self, other: "Side") -> float:
        """The logarithm of how many more moments it shows. Repeated frames add none, and nor does flicker."""
        ratios = math.log(self.frames / other.frames), math.log(self.new_frames / other.new_frames)
        return min(ratios, key=abs) if ratios[0] * ratios[1] > 0 else 0.0


class Verdict(NamedTuple):
    reference: Side
    query: Side
    matches: list[Match]
    same_moment: bool | None = True
    """Whether the two change alike from frame to frame; `None` if neither changes."""
    edits: tuple[str, ...] = ()
    """What someone did to one of them. The frames do not say to which."""
    correlation: float = 1.0
    """How well their finest detail correlates, which is near 1 if either is a faithful encoding of the other."""
    settled: bool = True
    """False if the close-ups could not have shown a changed word."""
    overlap: float = 1.0
    """Below 1 where each has some time to itself that the user can do without: the share that the shorter has left."""

    def seen_from(self, video: str) -> tuple[Side, Side]:
        """That video's side, then the other's."""
        return (self.reference, self.query) if self.reference.video.id == video else (self.query, self.reference)


def within_overlap(verdict: Verdict, min_overlap: float) -> Verdict:
    """Where two clips overlap by that share, as if the time that both have to themselves were not there."""
    sides = verdict.reference, verdict.query
    shorter = min(sides, key=lambda side: side.extra_seconds)
    overlap = 1 - (seconds := shorter.extra_seconds) / shorter.video.duration
    if seconds <= SAME_LENGTH or overlap < min_overlap or not verdict.same_moment:
        return verdict
    reference, query = (side._replace(extra_seconds=side.extra_seconds - seconds) for side in sides)
    return verdict._replace(reference=reference, query=query, overlap=overlap)


def is_host(side: Side, other: Side) -> bool:
    """Whether `side` shows `other` as an inset. Otherwise the same geometry means that `other` is a crop of it."""
    is_finer = math.log(other.detail.energy / side.detail.energy) > SHARPER
    return side.extra_frame and (side.seams == 1 or (other.is_larger_than(side) and (is_finer or side.seams > 0.7)))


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


def is_sure(matches: Iterable[Match]) -> bool:
    return max(match.score for match in matches) > _SURE


def is_doubtful(verdict: Verdict) -> bool:
    """The search was not sure, and the two do not share their fine detail."""
    return verdict.correlation < _SAME_DETAIL and not is_sure(verdict.matches)


def is_other_moment(verdict: Verdict) -> bool:
    return is_doubtful(verdict) and verdict.same_moment is False


def advantages(side: Side, over: Side, may_lose: Collection[str] = ()) -> list[str]:
    """What would be lost with `side`, though `over` shows all of it."""
    # Shrinking can sharpen a soft frame, so a smaller file needs the widest margin.
    margin = (
        CLEARLY_SHARPER if over.is_larger_than(side) else SLIGHTLY_SHARPER if side.is_larger_than(over) else SHARPER
    )
    merits = {
        "other damage" if side.video.damage else "no damage": bool(over.video.damage),
        "HDR": side.is_hdr > over.is_hdr,
        "more detail": side.detail_over(over) > margin,
        "more frames": side.frames_over(over) > MORE_FRAMES,
    }
    extras = [extra.words for extra in side.extras if extra.counts(may_lose)]
    return [*dict.fromkeys(extras), *(words for words, holds in merits.items() if holds)]


def why_stay(verdict: Verdict, video: str, may_lose: Collection[str]) -> str:
    """Why the video cannot go, though the other one shows all of it; empty if it can."""
    side, kept = verdict.seen_from(video)
    reasons = [f"edited: {', '.join(verdict.edits)}"] if verdict.edits and "edits" not in may_lose else []
    if own := advantages(side, kept, may_lose):
        reasons.append(f"only it has {listed(own)}")
    if not (reasons or verdict.settled):
        reasons.append("small print could not be compared")
    if reasons and (theirs := advantages(kept, side)):
        reasons.append(f"only the kept file has {listed(theirs)}")
    return "; ".join(reasons)


def listed(things: list[str]) -> str:
    return f"{', '.join(things[:-1])} and {things[-1]}" if len(things) > 1 else things[0]
