"""The order in which files are kept.

Each file gets one number for each merit, measured against the same anchor, so that preferences cannot run in circles.
Merit by merit, those that are clearly behind the best drop out.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from vcd_torch.duplicates.verdict import (
    CLEARLY_SHARPER,
    MORE_FRAMES,
    MORE_PIXELS,
    SAME_LENGTH,
    SHARPER,
    SLIGHTLY_SHARPER,
    Side,
    Verdict,
    advantages,
    listed,
)

_MORE_BITS, _A_FEW_MORE_PIXELS = math.log(1.05), math.log(1.06)
_AMPLE_FOR_SOUND = 64_000  # bits a second and channel
_LEAST_UNLIKE, _WORTH_THE_BITS, _LEAST_DETAIL = 0.033, 0.05, 0.015


class Merit(NamedTuple):
    lead: Callable[[Side, Side, Verdict], float]
    """By how much the first side is ahead of the second."""
    margin: float
    lack: Callable[[Side, Side], str]
    """What is wrong with the second side, if it is behind by more than the margin."""


def best(anchor: str, verdicts: Mapping[str, Verdict], eligible: Collection[str], may_lose: Collection[str]) -> str:
    """Of the `eligible` videos. `verdicts` has each of them, but for the anchor, against the anchor."""
    left = list(eligible)
    for merit in _merits(may_lose):
        leads = {v: 0.0 if v == anchor else merit.lead(*verdicts[v].seen_from(v), verdicts[v]) for v in left}
        most = max(leads.values())
        left = [video for video in left if leads[video] >= most - merit.margin]
    return min(left, key=lambda video: (len(video), video))


def why_go(verdict: Verdict, video: str, may_lose: Collection[str], choice: str = "") -> str:
    """The user's `choice`, or the first merit in which the video is behind the other; then what is lost with it."""
    side, kept = verdict.seen_from(video)
    lacks = (merit.lack(kept, side) for merit in _merits(may_lose) if merit.lead(kept, side, verdict) > merit.margin)
    reasons = [choice or next(lacks, "a copy with nothing of its own" if not side.extras else "a copy")]
    if verdict.overlap < 1:
        reasons = [f"overlaps by {verdict.overlap:.0%}"]
    if verdict.edits:
        reasons.append(f"edited: {', '.join(verdict.edits)}")
    if side.extras:
        reasons.append(f"loses {listed([extra.words for extra in side.extras])}")
    return "; ".join(reasons)


def shortfall(verdict: Verdict, video: str) -> list[str]:
    """What only the other file has: all that would be lost if the video were kept in its place."""
    side, kept = verdict.seen_from(video)
    merits = {
        f"{kept.extra_seconds:.1f} s of video": kept.extra_seconds > SAME_LENGTH,
        "a higher resolution": kept.is_larger_than(side),
        "more sound channels": kept.channels > side.channels > 0,
        f"its form of the picture, since one of the two was {', '.join(verdict.edits)}": verdict.edits,
    }
    clear = [*advantages(kept, side), *(words for words, holds in merits.items() if holds)]
    # The last merit is only the files' age.
    is_behind = any(merit.lead(kept, side, verdict) > merit.margin for merit in _merits(())[:-1])
    return clear or ["a somewhat better encoding"] * is_behind


def _merits(may_lose: Collection[str]) -> list[Merit]:
    def extras(kind: str) -> Merit:
        return _by(
            lambda side: sum(extra.amount for extra in side.extras if extra.kinds[0] == kind),
            0.0 if kind != "sound" else 0.1,
            lambda kept, _: f"lacks {listed([extra.words for extra in kept.extras])}",
        )

    return [
        _by(lambda side: side.extra_seconds, SAME_LENGTH, lambda kept, _: f"{kept.extra_seconds:.1f} s shorter"),
        _by(lambda side: side.extra_frame, 0, lambda kept, _: f"cropped to {kept.area:.0%}"),
        _by(lambda side: side.added_seconds > 0, 0, _less_to_see),
        _by(lambda side: not side.video.damage, 0, lambda *_: "damaged"),
        _by(lambda side: side.is_hdr, 0, lambda *_: "not in HDR"),
        Merit(lambda side, other, _: _beyond(side.detail_over(other), CLEARLY_SHARPER), SHARPER, _less_detail),
        Merit(lambda side, other, _: side.frames_over(other), MORE_FRAMES, lambda *_: "fewer frames"),
        Merit(_fewer_repeats, MORE_FRAMES, lambda *_: "slowed down"),
        *map(extras, sorted(("sound", "tracks", "tags"), key=lambda kind: kind in may_lose)),
        _by(lambda side: -(side.taken or 0), 2, lambda *_: "its tags say that it was made later"),
        _by(lambda side: side.area, 0.05, lambda *_: "has added borders"),
        Merit(_slightly_more_detail, SLIGHTLY_SHARPER, _less_detail),
        _by(lambda side: math.log(side.pixels), MORE_PIXELS, _less_detail),
        _by(lambda side: math.log(side.frames), MORE_FRAMES, lambda *_: "fewer frames"),
        Merit(_more_bits, _MORE_BITS, lambda *_: "compressed harder"),
        _by(lambda side: math.log(side.pixels), _A_FEW_MORE_PIXELS, _less_detail),
        _by(lambda side: side.channels, 0, lambda *_: "fewer sound channels"),
        _by(
            lambda side: math.log(min(side.sound_bit_rate, _AMPLE_FOR_SOUND)),
            0.4,
            lambda *_: "its sound is compressed harder",
        ),
        Merit(_longer, SAME_LENGTH, lambda kept, other: f"{kept.video.duration - other.video.duration:.1f} s shorter"),
        _by(lambda side: -side.video.modified_ns, 0, lambda *_: "no better, and newer"),
    ]


def _by(value: Callable[[Side], float], margin: float, lack: Callable[[Side, Side], str]) -> Merit:
    return Merit(lambda side, other, _: value(side) - value(other), margin, lack)


def _beyond(lead: float, margin: float) -> float:
    return lead if abs(lead) > margin else 0.0


def _fewer_repeats(side: Side, other: Side, verdict: Verdict) -> float:
    """Of two speeds that show as many moments, the one that needs more frames for that is the edit."""
    return math.log(other.frames / side.frames) if "re-timed" in verdict.edits else 0.0


def _slightly_more_detail(side: Side, other: Side, verdict: Verdict) -> float:
    """Blocks, edits and shrinking can pass for a little detail, so those files need a wider lead."""
    lead = side.detail_over(other)
    ahead, behind = (side, other) if lead > 0 else (other, side)
    if behind.is_larger_than(ahead):
        return lead if ahead.video.modified_ns < behind.video.modified_ns else 0.0
    if not ahead.is_larger_than(behind) and (verdict.edits or _more_bits(behind, ahead, verdict) > _MORE_BITS):
        return _beyond(lead, SHARPER)
    # Videos of different lengths were measured at different moments.
    return lead if abs(side.video.duration - other.video.duration) < SAME_LENGTH else _beyond(lead, SHARPER)


def _more_bits(side: Side, other: Side, verdict: Verdict) -> float:
    """They count only where they show in proportion: a bloated copy has the same frames as its source."""
    lead = math.log(side.bit_rate / other.bit_rate)
    show = 1 - verdict.correlation > max(_LEAST_UNLIKE, _WORTH_THE_BITS * abs(lead))
    add_detail = math.copysign(1, lead) * side.detail_over(other) > _LEAST_DETAIL
    return lead if (show or add_detail) and not verdict.edits else 0.0


def _longer(side: Side, other: Side, verdict: Verdict) -> float:
    """By stills or blank frames, since any others have decided already."""
    return 0.0 if verdict.edits else side.video.duration - other.video.duration


def _less_to_see(kept: Side, other: Side) -> str:
    return _less_detail(kept, other) if kept.is_larger_than(other) else "lost colour or contrast"


def _less_detail(kept: Side, other: Side) -> str:
    size = f"{other.video.width}x{other.video.height} against {kept.video.width}x{kept.video.height}"
    if math.log(kept.pixels / other.pixels) > _A_FEW_MORE_PIXELS:
        return f"lower resolution: {size}"
    return f"enlarged, with no more detail: {size}" if other.is_larger_than(kept) else "less detail"
