"""Chooses the moments that the page shows of each match, so that its size is bounded however many there are."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vcd_torch.results import Match, Video

MOST_ILLUSTRATED = 5000
# The index's thumbnails are this far apart, and every rate of decoding ticks with them.
THUMBNAIL_SECONDS = 0.5
_FINEST_STEP = 0.125
_MARGIN_SHARE, _LEAST_MARGIN_SECONDS = 0.3, 1.5
_SHORTEST_SECONDS = 0.01


class Detail(NamedTuple):
    moments: int
    """Pairs of frames for each match."""
    area: int
    """Pixels in a frame."""
    cells: int
    """The most along a side of a matrix."""


_DETAIL_UP_TO = {
    25: Detail(5, 640 * 360, 96),
    150: Detail(3, 480 * 270, 80),
    400: Detail(3, 288 * 162, 64),
    1500: Detail(1, 256 * 144, 48),
    MOST_ILLUSTRATED: Detail(1, 128 * 72, 32),
}


class Axis(NamedTuple):
    """Evenly spaced times along one side of a matrix."""

    first: float
    step: float
    cells: int

    @property
    def times(self) -> list[float]:
        return [self.first + cell * self.step for cell in range(self.cells)]


class Side(NamedTuple):
    """What one match needs of one of its videos."""

    moments: list[float]
    axis: Axis


class Plan(NamedTuple):
    detail: Detail
    sides: dict[int, tuple[Side, Side]]
    """The query's and the reference's, by the number of each match that gets pictures."""


def plan_pictures(matches: Sequence[Match], videos: Mapping[str, Video]) -> Plan:
    chosen = sorted(range(len(matches)), key=lambda number: -matches[number].score)[:MOST_ILLUSTRATED]
    detail = detail_for(len(chosen))
    return Plan(detail, {number: _sides(matches[number], videos, detail) for number in chosen})


def detail_for(count: int) -> Detail:
    return next(detail for most, detail in _DETAIL_UP_TO.items() if count <= most)


def _sides(match: Match, videos: Mapping[str, Video], detail: Detail) -> tuple[Side, Side]:
    """Times are chosen in the reference, on its thumbnails where they can be, and the query's follow from them.

    So the cells on the line compare the same picture, even where they are minutes apart.
    """
    length = max(match.ref_end - match.ref_start, _SHORTEST_SECONDS)
    pace = max(match.query_end - match.query_start, _SHORTEST_SECONDS) / length

    def in_query(time: float) -> float:
        passed = time - match.ref_start
        return match.query_start + pace * (length - passed if match.reversed else passed)

    def at(share: float) -> float:
        time = match.ref_start + share * length
        tick = round(time / THUMBNAIL_SECONDS) * THUMBNAIL_SECONDS
        return tick if match.ref_start < tick < match.ref_end else time

    moments = sorted({at((number + 0.5) / detail.moments) for number in range(detail.moments)}, key=in_query)
    margin = max(_MARGIN_SHARE * length, _LEAST_MARGIN_SECONDS)
    query, reference = videos[match.query_id], videos[match.ref_id]
    step = min(length + 2 * margin, max(query.duration / pace, reference.duration)) / (detail.cells - 1)
    unit = THUMBNAIL_SECONDS if step > THUMBNAIL_SECONDS / 2 else _FINEST_STEP
    step = math.ceil(step / unit) * unit
    middle, steps = at(0.5), int((length / 2 + margin) / step)
    return (
        Side([*map(in_query, moments)], _axis(in_query(middle), step * pace, steps, query)),
        Side(moments, _axis(middle, step, steps, reference)),
    )


def _axis(middle: float, step: float, steps: int, video: Video) -> Axis:
    """Up to `steps` either way, as far as the video goes."""
    before = min(steps, int(middle / step))
    after = min(steps, max(0, math.ceil((video.duration - middle) / step) - 1))
    return Axis(middle - before * step, step, before + 1 + after)
