"""The fine stage: finds slant lines in the pairwise matrix, follows each through its video, and keeps the best."""

import math
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import download, upload
from vcd_torch.methods.base import Found
from vcd_torch.methods.minhash.pairwise import QueryHistograms
from vcd_torch.methods.minhash.settings import RATE, SearchSettings
from vcd_torch.methods.minhash.target import Target
from vcd_torch.methods.stretches import best_stretches
from vcd_torch.results import Segment

CHANCE = 0.1
"""Frames less alike than this cast no vote."""
BLOCK = 1 << 14
"""Lines start at this many columns at a time."""
MAX_VOTES = 1 << 20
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

    The (F, N) matrix lies at (F,) columns, from 0 on. Line (s, c) meets query frame i at column `c + shifts[s, i]`,
    and `shifts` is on the host.
    """
    cells = _nonzero(matrix.flatten() >= CHANCE)
    frame = cells // matrix.shape[1]
    row = cells - frame * matrix.shape[1]
    weights = (matrix.take(cells) * _VOTE_UNIT).round_().int()
    reach = int(shifts.max())
    places = columns.index_select(0, frame) + reach
    votes = weights.new_zeros(len(shifts), width + 2 * reach)
    group = max(1, MAX_VOTES // max(1, len(row)))
    for part, moves in zip(votes.split(group), upload(shifts, votes.device).split(group), strict=True):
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
    (on_host,) = download(columns)
    for first in range(0, end := on_host[-1] + 1, BLOCK):
        low, high = on_host.searchsorted([first, first + BLOCK + reach])
        if low == high:
            continue
        block, places = frames[low:high], columns[low:high] - first
        matrix = query.jaccard(target.tokens.index_select(0, block), target.sizes.index_select(0, block))
        votes = hough_votes(matrix, places, shifts, min(BLOCK, end - first))
        best = F.pad(votes.amax(0), (1, 1))
        floor = torch.maximum(best[:-2], best[2:]).clamp_min_(math.ceil(least_sum * _VOTE_UNIT))
        if len(peaks := (best[1:-1] >= floor).nonzero()[:, 0]):
            met = torch.searchsorted(places, peaks)
            videos = torch.searchsorted(target.starts, frame := block[met], right=True) - 1
            yield videos, frame - places[met] + peaks, votes[:, peaks].argmax(0)


def _nonzero(flags: Tensor) -> Tensor:
    """Where (C,) flags are set. Few are, so it pays to pass over them eight at a time."""
    octets = F.pad(flags, (0, -len(flags) % 8)).view(torch.int64)
    occupied = octets.nonzero()[:, 0]
    within = octets.index_select(0, occupied).view(torch.bool).nonzero()[:, 0]
    return occupied.index_select(0, within >> 3) * 8 + (within & 7)


DOUBT = 6
"""Frames added to the query's in the score, so that a very short query must match closely."""
MAX_ROWS = 256
"""A longer query votes with this many frames, evenly spaced."""
# A copy keeps up to three unlike frames at either end of the query: fast motion alone can cause those.
_WHOLE_QUERY_BONUS = 2 * CHANCE
_LINES_AT_ONCE = 512


def verify(words: Tensor, frames: Tensor, target: Target, settings: SearchSettings, moves: bool) -> Found:
    """The copies of a query of (N, K) words on the host that show among (F,) frames of the target, best first."""
    if not len(frames):
        return []
    step = math.ceil(len(words) / MAX_ROWS)
    query = QueryHistograms(words[::step].contiguous(), target.vocabulary, frames.device)
    slopes = line_slopes(len(words), settings.max_speed)
    shifts = (slopes[:, None] * torch.arange(0, len(words), step)).add_(0.5).long()
    full_marks = int((words[::step, 0] < target.vocabulary).sum()) + DOUBT
    paths, lines = upload(shifts, frames.device), []
    for peaks in find_lines(query, frames, target, shifts, settings.min_score * full_marks):
        for videos, origins, slope in zip(*(part.split(_LINES_AT_ONCE) for part in peaks), strict=True):
            total, rows, ends = _follow(query, target, videos, origins[:, None] + paths[slope])
            lines.append(download(total / full_marks, slope, rows, ends, videos, target.starts[videos]))
    if not lines:
        return []
    scores, numbers, *others = map(np.concatenate, zip(*lines, strict=True))
    return _distinct_copies([scores, slopes.numpy()[numbers], *others], len(target), step, len(words), moves)


def _follow(query: QueryHistograms, target: Target, videos: Tensor, paths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For lines through (P, N) frames: (P,) their votes, and the (P, 2) first and last rows and frames of the copy.

    A window of the wrong length covers only a part of a copy, so this also reads the frames beyond the candidates.
    """
    frames = paths.clamp(target.starts[videos, None], target.starts[videos + 1, None] - 1)
    inside = frames == paths
    similarities = query.jaccard_along(target.tokens[frames], target.sizes[frames]) * inside
    gains = (similarities - CHANCE / 2) * (query.sizes > 0)  # a blank query frame is no evidence either way
    gains[:, :: max(1, gains.shape[1] - 1)] += _WHOLE_QUERY_BONUS  # the first and the last
    rows = torch.stack(best_stretches(gains.masked_fill_(~inside, -1))[1:], dim=1)
    return (similarities * (similarities >= CHANCE)).sum(1), rows, frames.gather(1, rows)


def _distinct_copies(columns: list[NDArray], frames: int, step: int, count: int, moves: bool) -> Found:
    """Of lines that share any of the target's `frames`, only the best.

    `columns` has each line's score and slope, its rows and ends as `_follow` gives them, its video, and where that
    starts. Row r is frame `r * step` of the query's `count`.
    """
    order, taken = np.argsort(-columns[0], kind="stable"), bytearray(frames)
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
