"""Section 4.2.2: floods the similarity matrix, and follows the ridges that stay dry across the gaps of an edit."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.methods.stretches import best_stretches
from vcd_torch.methods.trajectory.similarity import VIDEO_STRIDE, Shelf

# The water stands higher in a row with more dry cells than this, so that a common motion cannot leave a continent.
_CELLS_PER_ROW = 64
# What a pair of sub-shots must score to lengthen a ridge: a fixed part, and a share of the mean similarity over
# this many reference sub-shots to either side. On a plateau of steady jitter, cuts overlap by about half by chance.
_FLOOR, _CHANCE_OVERLAP, _SURROUNDINGS = 0.1, 0.5, 8
# Two still sub-shots are no evidence. Where their cuts agree, they gain just enough to carry a ridge on to its end.
_STILL_WEIGHT, _STILL_FLOOR = 0.02, 0.7
# A sub-shot of fewer steps counts for less: a histogram of one or two codes matches by chance.
_FULL_STEPS = 12
# More than a whole window can gain. Infinity would spoil the running sums.
_BARRIER = -1e3
# In sampled frames: a change of frame rate moves cuts by this much.
_SLACK = 2


def dry_cells(similarity: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """The rows and columns (C,) of the cells of a (Q, R) matrix that lie above the water, row by row."""
    height, column = similarity.topk(min(_CELLS_PER_ROW, similarity.shape[1]), dim=1, sorted=False)
    column, order = column.sort(dim=1)
    row, place = (height.gather(1, order) > level).nonzero(as_tuple=True)
    return row, column[row, place]


def label_islands(row: Tensor, column: Tensor) -> Tensor:
    """(C,) for each cell, the first cell of its island. Cells come row by row, and touch by a side, or by a corner
    along the direction in which both videos advance."""
    width = 1 << 32
    key = row * width + column
    wanted = key + upload([1, width, width + 1], key.device)[:, None]
    place = torch.searchsorted(key, wanted).clamp_max(len(key) - 1)
    direction, cell = (key[place] == wanted).nonzero(as_tuple=True)
    neighbour = place[direction, cell]
    label = torch.arange(len(key), device=key.device)
    while not torch.equal(mine := label[cell], theirs := label[neighbour]):
        label.scatter_reduce_(0, torch.maximum(mine, theirs), torch.minimum(mine, theirs), "amin")
        while not torch.equal(root := label[label], label):
            label = root
    return label


def crest_offsets(similarity: Tensor, query_frames: Tensor, ref_frames: Tensor, level: float, count: int) -> Tensor:
    """(L,) the time offsets, reference minus query, of the `count` highest crests; fewer if they coincide.

    The crest of a ridge or plateau is the offset at which most of its similarity lies. Solo peaks are discarded.
    `similarity` is (Q, R); `query_frames` (Q, 2) and `ref_frames` (R, 2) are the ends of the sub-shots.
    """
    row, column = dry_cells(similarity, level)
    island = label_islands(row, column)
    in_company = island.bincount(minlength=len(island))[island] > 1
    row, column, island = row[in_company], column[in_company], island[in_company]

    # A cell speaks for two offsets: one aligns the starts of its sub-shots, and the other their ends.
    offsets, offset = (ref_frames[column] - query_frames[row]).unique(return_inverse=True)
    lines, line = (island[:, None] * len(offsets) + offset).unique(return_inverse=True)
    votes = similarity[row, column].repeat_interleave(2)
    height = votes.new_zeros(len(lines)).index_add_(0, line.flatten(), votes)
    line_island = lines // max(1, len(offsets))
    summit = votes.new_zeros(len(in_company)).scatter_reduce_(0, line_island, height, "amax")
    crests = (height == summit[line_island]).nonzero()[:, 0]
    highest = crests[height[crests].argsort(descending=True, stable=True)[:count]]
    return offsets[lines[highest] % max(1, len(offsets))].unique()


class Ridge(NamedTuple):
    """The query's frames from `start` up to `end` show those of the reference `offset` frames later."""

    total: float
    video: int
    offset: int
    start: int
    end: int


def line_gains(similarity: Tensor, frames: Tensor, has_words: Tensor, shelf: Shelf, offsets: Tensor) -> Tensor:
    """(L, Q) what each query sub-shot adds to the line at each of (L,) offsets on the shelf's timeline.

    `similarity` is (Q, R) against the shelf; `frames` (Q, 2) and `has_words` (Q,) are the query's, as on a shelf.
    A sub-shot is paired with the reference sub-shot at its middle. Their similarity counts by the share of time that
    they have in common, since bags of other moments are alike only by chance. No line runs past the end of a reference.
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
    """The stretch of largest total along each offset, where that exceeds `least`. Shapes are as in `line_gains`."""
    totals, first, last = best_stretches(line_gains(similarity, frames, has_words, shelf, offsets))
    video = (offsets + VIDEO_STRIDE // 2) // VIDEO_STRIDE
    facts = torch.stack([video, offsets - video * VIDEO_STRIDE, frames[first, 0], frames[last, 1]], dim=1)
    kept = totals > least
    return [Ridge(total, *rest) for total, rest in zip(totals[kept].tolist(), facts[kept].tolist(), strict=True)]


def strongest_ridges(ridges: list[Ridge], least: float) -> list[Ridge]:
    """Joins the overlapping parts of one line, and lets each moment of the query match a reference only once.

    A joined ridge keeps the total of its best part, which must reach `least`.
    """
    by_video: dict[int, list[Ridge]] = defaultdict(list)
    for ridge in ridges:
        by_video[ridge.video].append(ridge)
    strongest = []
    for parts in by_video.values():
        strongest += _without_hidden(ridge for ridge in _joined(parts) if ridge.total >= least)
    return sorted(strongest, reverse=True)


def _joined(parts: list[Ridge]) -> list[Ridge]:
    """Of one reference."""
    ended: list[Ridge] = []
    running: list[Ridge] = []
    for part in sorted(parts, key=lambda part: part.start):
        ended += [ridge for ridge in running if ridge.end < part.start]
        running = [ridge for ridge in running if ridge.end >= part.start]
        for place, ridge in enumerate(running):
            if abs(ridge.offset - part.offset) <= _SLACK:
                running[place] = max(part, ridge)._replace(start=ridge.start, end=max(part.end, ridge.end))
                break
        else:
            running.append(part)
    return ended + running


def _without_hidden(ridges: Iterable[Ridge]) -> list[Ridge]:
    """Of one reference: a ridge is hidden where a stronger one covers more than half of it."""
    kept: list[Ridge] = []
    for ridge in sorted(ridges, reverse=True):
        shared = (min(stronger.end, ridge.end) - max(stronger.start, ridge.start) for stronger in kept)
        if 2 * max(shared, default=0) <= ridge.end - ridge.start:
            kept.append(ridge)
    return kept
