"""Decides on the pictures alone, where nothing moves in either video."""

from typing import NamedTuple

import torch
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.masks import agreement
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.settings import QUERY_RATE
from vcd_torch.methods.geometric.stillness import ABRUPT, STILL_TOLERANCE, largest_difference
from vcd_torch.methods.geometric.thumbnails import blur
from vcd_torch.methods.geometric.warps import OVERSAMPLING, Lens, Warp, is_plausible

_SHORTEST = QUERY_RATE
_RIVALS = 3
_AGREES = 0.65
# A picture with detail in less than this share of the frame may be a mere logo or caption.
_SPARSE = 0.12
# In pixels: what resampling has cost the query by the time that it is laid on a stored picture.
_SOFTENING = 0.7


class StillFit(NamedTuple):
    still: int
    warp: Warp
    agreeing: float
    """The share of the stored picture's detail that the query shows too."""


def still_shot(pictures: Tensor, around: int, warp: Warp, shape: tuple[int, int]) -> range | None:
    """The stretch of (N, H, W) pictures around one that does not move within the warp, if it is a shot of its own.

    A lull in a scene that then goes on is not: it may well be another moment that looks the same.
    """
    lens = Lens(warp.matrices, (shape[0] // OVERSAMPLING, shape[1] // OVERSAMPLING))
    shown = lens.visible().repeat_interleave(OVERSAMPLING, 1).repeat_interleave(OVERSAMPLING, 2)

    def differences(stretch: slice) -> list[float]:
        seen = lens(torch.cat([pictures[around : around + 1], pictures[stretch]])) * shown
        return largest_difference(seen[1:], seen[0]).tolist()

    if min(differences(slice(max(0, around - 6), around + 7, 12)), default=0) > STILL_TOLERANCE:
        return None
    apart = differences(slice(None))
    first = next((at + 1 for at in range(around, -1, -1) if apart[at] > STILL_TOLERANCE), 0)
    stop = next((at for at in range(around, len(apart)) if apart[at] > STILL_TOLERANCE), len(apart))

    def ends(beyond: list[float]) -> bool:
        # By a cut, or by a dissolve to something else altogether.
        return not beyond or beyond[0] > ABRUPT or (len(beyond) >= QUERY_RATE and min(beyond[-3:]) > 4 * ABRUPT)

    before, after = apart[max(0, first - QUERY_RATE) : first][::-1], apart[stop : stop + QUERY_RATE]
    return range(first, stop) if stop - first >= min(_SHORTEST, len(apart)) and ends(before) and ends(after) else None


def match_still(pictures: Tensor, stills: Tensor, warp: Warp, whole_video: bool) -> StillFit | None:
    """Which of the (S, h, w) stored stills the (N, H, W) pictures of a still shot show, and how fully."""
    stored = stills.to(pictures.device, torch.float32)
    stored = blur(stored, _SOFTENING) / blur(torch.ones_like(stored[0]), _SOFTENING)
    pair = Pair(pictures.float().mean(0, keepdim=True), stored)
    rivals = Comparison(pair, range(1), range(len(stills)), warp).likeness[0].topk(min(_RIVALS, len(stills)))
    fits = []
    for still in rivals.indices[rivals.values > 0.3].tolist():
        run = Run(-still, 1, still, still)
        # Refining can lead astray where a picture has detail in one corner only, as a slide has.
        for tried in (warp, register(pair, run, warp, None, 5)[0]):
            if is_plausible(tried.typical) and (agreeing := _agreeing(pair, run, tried, whole_video)):
                fits.append(StillFit(still, tried, agreeing))
    return max(fits, key=lambda fit: fit.agreeing, default=None)


def _agreeing(pair: Pair, run: Run, warp: Warp, whole_video: bool) -> float:
    """0 if there is too little detail to tell."""
    comparison = Comparison(pair, range(1), range(run.first, run.first + 1), warp)
    correlation, energy, _ = agreement(comparison, run)
    detail = (energy > 0.1) * comparison.visible
    least = 0.01 if whole_video and comparison.visible.mean() > 0.7 else _SPARSE
    amount = float(detail.mean())
    return float(((correlation > _AGREES) * detail).mean()) / amount if amount > least else 0.0
