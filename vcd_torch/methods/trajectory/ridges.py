"""Follows each crest across the gaps that an edit tears in a ridge, and keeps the segments of largest total."""

from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.stretches import best_stretches
from vcd_torch.methods.trajectory.similarity import VIDEO_STRIDE, Shelf

# What a pair of sub-shots must score to lengthen a ridge: a fixed part, and a share of the mean similarity over
# this many reference sub-shots to either side. On a plateau of steady jitter, cuts overlap by about half by chance.
_FLOOR, _CHANCE_OVERLAP, _SURROUNDINGS = 0.1, 0.5, 8
# Two still sub-shots are no evidence. Where their cuts agree, they gain just enough to carry a ridge on to its end.
_STILL_WEIGHT, _STILL_FLOOR = 0.02, 0.7
# A sub-shot of fewer steps counts for less: a histogram of one or two codes matches by chance.
_FULL_STEPS = 12
# More than a whole window can gain. Infinity would spoil the running sums.
_BARRIER = -1e3
# In pictures: a change of frame rate moves cuts by this much.
_SLACK = 2


class Ridge(NamedTuple):
    """The query's pictures from `start` up to `end` show those of the reference `offset` pictures later."""

    total: float
    video: int
    offset: int
    start: int
    end: int


def line_gains(similarity: Tensor, frames: Tensor, has_words: Tensor, shelf: Shelf, offsets: Tensor) -> Tensor:
    """(L, Q) what each query sub-shot adds to the line at each of (L,) offsets on the shelf's timeline.

    It is paired with the reference sub-shot at its middle. Their similarity counts by the share of time that they
    have in common, since bags of other moments are alike only by chance. No line runs past the end of a reference.
    """
    moved = frames + offsets[:, None, None]
    middle = moved.sum(2) // 2
    column = (torch.searchsorted(shelf.frames[:, 0].contiguous(), middle, right=True) - 1).clamp_min(0)
    partner = shelf.frames[column]
    inner, outer = torch.minimum(moved, partner), torch.maximum(moved, partner)
    shared = (inner[..., 1] - outer[..., 0]) / (outer[..., 1] - inner[..., 0])
    gains = similarity.T.gather(0, column) * shared - _FLOOR - _CHANCE_OVERLAP * _surrounding_mean(similarity, column)
    gains = gains.where(has_words | shelf.has_words[column], _STILL_WEIGHT * (shared - _STILL_FLOOR))
    gains *= (frames.diff(dim=1)[:, 0] / _FULL_STEPS).clamp_max(1)
    return gains.where((partner[..., 0] <= middle) & (middle < partner[..., 1]), _BARRIER)


def _surrounding_mean(similarity: Tensor, column: Tensor) -> Tensor:
    """(L, Q) the mean of each row of a (Q, R) matrix around its (L, Q) columns."""
    sums = F.pad(similarity.cumsum(1), (1, 0)).T
    low, high = (column - _SURROUNDINGS).clamp_min(0), (column + _SURROUNDINGS + 1).clamp_max(similarity.shape[1])
    return (sums.gather(0, high) - sums.gather(0, low)) / (high - low)


def follow_crests(
    similarity: Tensor, frames: Tensor, has_words: Tensor, shelf: Shelf, offsets: Tensor, least: float
) -> list[Ridge]:
    """The stretch of largest total along each offset, where that exceeds `least`."""
    totals, first, last = best_stretches(line_gains(similarity, frames, has_words, shelf, offsets))
    video = (offsets + VIDEO_STRIDE // 2) // VIDEO_STRIDE
    facts = torch.stack([video, offsets - video * VIDEO_STRIDE, frames[first, 0], frames[last, 1]], dim=1)
    kept = totals > least
    return [Ridge(total, *rest) for total, rest in zip(totals[kept].tolist(), facts[kept].tolist(), strict=True)]


def strongest_ridges(ridges: list[Ridge], least: float) -> list[Ridge]:
    """Joins the overlapping parts of one line, and lets each moment of the query match a reference only once.

    A joined ridge keeps the total of its best part, which must reach `least`.
    """
    lines: dict[int, list[Ridge]] = {}
    ended: list[Ridge] = []
    for ridge in sorted(ridges, key=lambda ridge: ridge.start):
        mine = lines.setdefault(ridge.video, [])
        ended += [other for other in mine if other.end < ridge.start]
        mine[:] = [other for other in mine if other.end >= ridge.start]
        for place, other in enumerate(mine):
            if abs(other.offset - ridge.offset) <= _SLACK:
                mine[place] = max(ridge, other)._replace(start=other.start, end=max(ridge.end, other.end))
                break
        else:
            mine.append(ridge)
    kept: list[Ridge] = []
    for ridge in sorted((ridge for ridge in chain(ended, *lines.values()) if ridge.total >= least), reverse=True):
        if not any(_hides(stronger, ridge) for stronger in kept):
            kept.append(ridge)
    return kept


def _hides(stronger: Ridge, ridge: Ridge) -> bool:
    shared = min(stronger.end, ridge.end) - max(stronger.start, ridge.start)
    return stronger.video == ridge.video and 2 * shared > ridge.end - ridge.start
