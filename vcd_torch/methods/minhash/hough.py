"""The fine stage: slant lines in the pairwise matrix of the query and the candidates' frames."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found, concatenate
from vcd_torch.methods.minhash.pairwise import QueryHistograms
from vcd_torch.methods.minhash.settings import RATE, SearchSettings
from vcd_torch.methods.minhash.target import Target
from vcd_torch.methods.stretches import best_stretches
from vcd_torch.results import Segment

CHANCE = 0.1
"""Frames less alike than this cast no vote."""
DOUBT = 6
"""Frames added to the query's in the score, so that a very short query must match closely."""
MAX_ROWS = 256
"""A longer query votes with this many frames, evenly spaced."""
# Lines start at this many columns at a time, and at most so many votes are held at once.
BLOCK = 1 << 14
_VOTES = 1 << 20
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
    group = max(1, _VOTES // max(1, len(row)))
    for part, moves in zip(votes.split(group), shifts.split(group), strict=True):
        part.scatter_add_(1, places - moves.gather(1, row.expand(len(part), -1)), weights.expand(len(part), -1))
    return votes[:, reach : reach + width]


def verify(words: Tensor, frames: Tensor, target: Target, settings: SearchSettings, moves: bool = True) -> Found:
    """The copies of a query of (N, K) words among (F,) frames of the target, best first."""
    if not len(frames):
        return []
    step = math.ceil(len(words) / MAX_ROWS)
    histograms = QueryHistograms(words[::step], target.vocabulary)
    slopes = line_slopes(len(words), settings.max_speed).to(words.device)
    shifts = (slopes[:, None] * torch.arange(0, len(words), step, device=words.device)).add_(0.5).long()
    reach = int(shifts.max())

    # Runs of frames are laid out further apart than a line reaches, so that none joins two runs or two videos.
    opens_run = F.pad((frames.diff() > 1) | (target.remaining.index_select(0, frames[:-1]) == 1), (1, 0), value=True)
    columns = torch.arange(len(frames), device=frames.device) + reach * opens_run.cumsum(0)
    full_marks = _VOTE_UNIT * (int(histograms.sizes.count_nonzero()) + DOUBT)
    end = int(columns[-1]) + 1
    lines = []
    for first in range(0, end, BLOCK):
        low, high = torch.searchsorted(columns, columns.new_tensor([first, first + BLOCK + reach])).tolist()
        if low == high:
            continue
        block, places = frames[low:high], columns[low:high] - first
        matrix = histograms.jaccard(target.tokens.index_select(0, block), target.sizes.index_select(0, block))
        votes = hough_votes(matrix, places, shifts, min(BLOCK, end - first))
        best = F.pad(votes.amax(0), (1, 1))
        floor = torch.maximum(best[:-2], best[2:]).clamp_min_(math.ceil(settings.min_score * full_marks))
        origin = (best[1:-1] >= floor).nonzero()[:, 0]
        if len(origin):
            total, slope = votes[:, origin].max(0)
            ends = _line_ends(matrix, places, block, origin[:, None] + shifts[slope], histograms.sizes > 0)
            lines.append(ends | {"score": total / full_marks, "slope": slopes[slope]})
    return _distinct_copies(concatenate(lines), target, step, len(words), moves) if lines else []


def _nonzero(flags: Tensor) -> Tensor:
    """Where (C,) flags are set. Few are, so it pays to pass over them eight at a time."""
    octets = F.pad(flags, (0, -len(flags) % 8)).view(torch.int64)
    occupied = octets.nonzero()[:, 0]
    within = octets.index_select(0, occupied).view(torch.bool).nonzero()[:, 0]
    return occupied.index_select(0, within >> 3) * 8 + (within & 7)


def _line_ends(matrix: Tensor, columns: Tensor, frames: Tensor, paths: Tensor, has_words: Tensor) -> Tensors:
    """The first and last row and frame, each (P,), of the stretch that is a copy on lines with (P, N) columns."""
    at = torch.searchsorted(columns, paths).clamp_max_(len(columns) - 1)
    inside = columns[at] == paths
    # A blank query frame is no evidence either way.
    gains = (matrix.gather(0, at) - CHANCE / 2) * has_words
    _, first, last = best_stretches(gains.masked_fill_(~inside, -1))
    rows = torch.stack([first, last], dim=1)
    return {"rows": rows, "frames": frames[at.gather(1, rows)]}


def _distinct_copies(lines: Tensors, target: Target, step: int, count: int, moves: bool) -> Found:
    """Of lines that share frames of the target, only the best."""
    order = lines["score"].argsort(descending=True, stable=True)
    videos = torch.searchsorted(target.starts, lines["frames"][:, 0].contiguous(), right=True) - 1
    columns = lines["score"], lines["slope"], lines["rows"], lines["frames"], videos, target.starts[videos]
    taken = bytearray(len(target))
    found: Found = []
    for score, slope, rows, (first, last), video, start in zip(*(c[order].tolist() for c in columns), strict=True):
        if taken.find(1, first, last + 1) >= 0:
            continue
        taken[first : last + 1] = b"\1" * (last + 1 - first)
        tail = min(step, count - rows[1] * step)
        segment = Segment(
            score=score,
            query_start=rows[0] * step / RATE,
            query_end=(rows[1] * step + tail) / RATE,
            ref_start=(first - start) / RATE,
            ref_end=(last - start + tail * slope) / RATE,
            speed=slope,
            timing_determined=moves,
        )
        found.append((video, segment))
    return found
