"""The fine stage: slant lines in the pairwise matrix of the query and the candidates' frames."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.methods.minhash.pairwise import QueryHistograms
from vcd_torch.methods.minhash.target import Target

CHANCE = 0.1
"""Frames less alike than this cast no vote."""
BLOCK = 1 << 14
"""Lines start at this many columns at a time."""
_MAX_VOTES = 1 << 20
_MAX_STEPS = 128
# Whole votes add up to the same total in any order, and so on any device.
_VOTE_UNIT = 1024


def line_slopes(count: int, max_speed: float) -> Tensor:
    """(S,) slopes for a query of `count` frames, from 1 outwards, so that 1 wins a tie."""
    steps = min(math.ceil(count * math.log(max_speed) / 4), _MAX_STEPS)
    powers = torch.tensor(sorted(range(-steps, steps + 1), key=abs), dtype=torch.float64)
    return max_speed ** (powers / max(steps, 1))


def hough_votes(matrix: Tensor, columns: Tensor, shifts: Tensor, width: int) -> Tensor:
    """(S, width) int32: the sum of the cells above `CHANCE` on each line, in `_VOTE_UNIT`s.

    The (F, N) matrix lies at (F,) columns, from 0 on. Line (s, c) meets query frame i at column `c + shifts[s, i]`.
    """
    cells = _nonzero(matrix.flatten() >= CHANCE)
    frame = cells // matrix.shape[1]
    row = cells - frame * matrix.shape[1]
    weights = (matrix.take(cells) * _VOTE_UNIT).round_().int()
    reach = int(shifts.max())
    places = columns.index_select(0, frame) + reach
    votes = weights.new_zeros(len(shifts), width + 2 * reach)
    group = max(1, _MAX_VOTES // max(1, len(row)))
    for part, moves in zip(votes.split(group), shifts.split(group), strict=True):
        part.scatter_add_(1, places - moves.gather(1, row.expand(len(part), -1)), weights.expand(len(part), -1))
    return votes[:, reach : reach + width]


def find_lines(
    query: QueryHistograms, frames: Tensor, target: Target, shifts: Tensor, least_sum: float
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The peaks of the Hough transform over (F,) rising frames of the target, F >= 1, some at a time.

    Each (P,): the video, the frame of the target at which the query's first would lie, and the row of `shifts`,
    which is (S, N) as in `hough_votes`.
    """
    reach = int(shifts.max())
    # Runs of frames are laid out further apart than a line reaches, so that none joins two runs or two videos.
    closes_run = (frames.diff() > 1) | (target.remaining.index_select(0, frames[:-1]) == 1)
    columns = torch.arange(len(frames), device=frames.device) + reach * F.pad(closes_run, (1, 0), value=True).cumsum(0)
    end = int(columns[-1]) + 1
    for first in range(0, end, BLOCK):
        low, high = torch.searchsorted(columns, upload([first, first + BLOCK + reach], columns.device)).tolist()
        if low == high:
            continue
        block, places = frames[low:high], columns[low:high] - first
        matrix = query.jaccard(target.tokens.index_select(0, block), target.sizes.index_select(0, block))
        votes = hough_votes(matrix, places, shifts, min(BLOCK, end - first))
        best = F.pad(votes.amax(0), (1, 1))
        floor = torch.maximum(best[:-2], best[2:]).clamp_min_(math.ceil(least_sum * _VOTE_UNIT))
        if len(peaks := (best[1:-1] >= floor).nonzero()[:, 0]):
            met = torch.searchsorted(places, peaks)
            videos = torch.searchsorted(target.starts, block[met], right=True) - 1
            yield videos, block[met] - places[met] + peaks, votes[:, peaks].argmax(0)


def _nonzero(flags: Tensor) -> Tensor:
    """Where (C,) flags are set. Few are, so it pays to pass over them eight at a time."""
    octets = F.pad(flags, (0, -len(flags) % 8)).view(torch.int64)
    occupied = octets.nonzero()[:, 0]
    within = octets.index_select(0, occupied).view(torch.bool).nonzero()[:, 0]
    return occupied.index_select(0, within >> 3) * 8 + (within & 7)
