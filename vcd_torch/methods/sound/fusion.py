"""Makes one match of a picture's and a sound's that lie on one line."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vcd_torch.methods.base import Found
from vcd_torch.results import Segment

# In seconds. Sound may be a little out of step, and frames that are held for a second are timed no better than this.
_OUT_OF_STEP = 1.0
# A cut times the end of a copy better than sound does, so sound must outlast the picture by this much to move it.
_SAME_END = 0.3


def agree(picture: Segment, sound: Segment) -> bool:
    """Whether they share some of the query, and show the same moments of the reference during that."""
    start, end = max(picture.query_start, sound.query_start), min(picture.query_end, sound.query_end)
    if end - start < 0.3 * min(2, picture.query_end - picture.query_start) or picture.reversed:
        return False
    if not picture.timing_determined:
        return picture.ref_start - _OUT_OF_STEP < sound.ref_time((start + end) / 2) < picture.ref_end + _OUT_OF_STEP
    return all(abs(picture.ref_time(time) - sound.ref_time(time)) < _OUT_OF_STEP for time in (start, end))


def fuse(pictures: Found, sounds: Found) -> Found:
    """Each group of segments that agree, directly or through others, becomes one."""
    groups: dict[int, list[list[Segment]]] = defaultdict(list)
    for number, picture in pictures:
        groups[number].append([picture])
    for number, sound in sounds:
        joined, others = [sound], []
        for group in groups[number]:
            if any(one.signal == "picture" and agree(one, sound) for one in group):
                joined += group
            else:
                others.append(group)
        groups[number] = [*others, joined]
    return [(number, segment) for number, own in groups.items() for group in own for segment in _fused(group)]


def _fused(group: Sequence[Segment]) -> list[Segment]:
    if len(group) == 1:
        return list(group)
    pictures, sounds = ([one for one in group if one.signal == signal] for signal in ("picture", "sound"))
    picture, sound = (max(own, key=lambda one: one.query_end - one.query_start) for own in (pictures, sounds))
    if len(sounds) > 1 and not all(_on_one_line(sound, other) for other in sounds):
        # A still agrees with several lines, as when a talk under one slide is cut.
        return [_fused([*(_during(one, own) for one in pictures if agree(one, own)), own])[0] for own in sounds]
    start, end = min(one.query_start for one in pictures), max(one.query_end for one in pictures)
    first, last = min(sounds, key=lambda one: one.query_start), max(sounds, key=lambda one: one.query_end)
    start = first.query_start if first.query_start < start - _SAME_END else start
    end = last.query_end if last.query_end > end + _SAME_END else end

    def ref_time(time: float) -> float:
        """Sound has the finer clock, but a line that is carried far beyond its ends drifts."""
        timed = [one for one in group if one.timing_determined]
        return min(timed, key=lambda one: _distance(one, time) + (one.signal == "picture")).ref_time(time)

    doubt = math.prod(1 - max(one.score for one in own) for own in (pictures, sounds))
    both = replace(
        picture,
        score=1 - doubt,
        query_start=start,
        query_end=end,
        ref_start=ref_time(start),
        ref_end=ref_time(end),
        speed=picture.speed if picture.timing_determined and _length(picture) > 2 * _length(sound) else sound.speed,
        timing_determined=True,
        signal="both",
        pitch=sound.pitch,
    )
    return [both]


def _length(segment: Segment) -> float:
    return segment.query_end - segment.query_start


def _distance(segment: Segment, time: float) -> float:
    return max(segment.query_start - time, time - segment.query_end, 0)


def _on_one_line(sound: Segment, other: Segment) -> bool:
    apart = _distance(sound, other.query_start)
    return abs(sound.ref_time(other.query_start) - other.ref_start) < _OUT_OF_STEP + 0.003 * apart


def _during(picture: Segment, sound: Segment) -> Segment:
    start, end = max(picture.query_start, sound.query_start), min(picture.query_end, sound.query_end)
    if not picture.timing_determined:
        return replace(picture, query_start=start, query_end=end)
    return replace(
        picture, query_start=start, query_end=end, ref_start=picture.ref_time(start), ref_end=picture.ref_time(end)
    )
