"""Turns candidates into copies: finds their lines, follows each through its video, and keeps the best of a place."""

import math

import torch
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found, concatenate
from vcd_torch.methods.minhash.hough import CHANCE, find_lines, line_slopes
from vcd_torch.methods.minhash.pairwise import QueryHistograms
from vcd_torch.methods.minhash.settings import RATE, SearchSettings
from vcd_torch.methods.minhash.target import Target
from vcd_torch.methods.stretches import best_stretches
from vcd_torch.results import Segment

DOUBT = 6
"""Frames added to the query's in the score, so that a very short query must match closely."""
MAX_ROWS = 256
"""A longer query votes with this many frames, evenly spaced."""
# A copy keeps up to three unlike frames at either end of the query: fast motion alone can cause those.
_WHOLE_QUERY_BONUS = 2 * CHANCE
_LINES_AT_ONCE = 512


def verify(words: Tensor, frames: Tensor, target: Target, settings: SearchSettings, moves: bool) -> Found:
    """The copies of a query of (N, K) words that show among (F,) frames of the target, best first."""
    if not len(frames):
        return []
    step = math.ceil(len(words) / MAX_ROWS)
    query = QueryHistograms(words[::step].contiguous(), target.vocabulary)
    slopes = upload(line_slopes(len(words), settings.max_speed), words.device)
    shifts = (slopes[:, None] * torch.arange(0, len(words), step, device=words.device)).add_(0.5).long()
    full_marks = int(query.sizes.count_nonzero()) + DOUBT
    lines = []
    for peaks in find_lines(query, frames, target, shifts, settings.min_score * full_marks):
        for videos, origins, slope in zip(*(part.split(_LINES_AT_ONCE) for part in peaks), strict=True):
            total, rows, ends = _follow(query, target, videos, origins[:, None] + shifts[slope])
            lines.append(
                {"score": total / full_marks, "slope": slopes[slope], "rows": rows, "ends": ends, "video": videos}
            )
    return _distinct_copies(concatenate(lines), target, step, len(words), moves) if lines else []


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


def _distinct_copies(lines: Tensors, target: Target, step: int, count: int, moves: bool) -> Found:
    """Of lines that share frames of the target, only the best.

    `lines` has (P,) `score`, `slope` and `video`, and (P, 2) `rows` and `ends` as `_follow` gives them. Row r is frame
    `r * step` of the query's `count`.
    """
    order = lines["score"].argsort(descending=True, stable=True)
    columns = [*(lines[name] for name in ("score", "slope", "rows", "ends", "video")), target.starts[lines["video"]]]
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
