"""Finds the points of a spectrogram, and describes the patch around each."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.sound.spectrogram import BANDS, BLOCK

# A point is the highest within so many columns and bands on each side, so no square of `_APART` holds two.
_REACH, _APART = 3, 4
QUERY_POINTS = 24
"""In a block."""
_WEAKEST = 1.0
_PATCH_COLUMNS, _COLUMN_STEP = 13, 3
_PATCH_BANDS, _BAND_STEP = 23, 2
PATCH_SIZE = _PATCH_COLUMNS * _PATCH_BANDS


class Points(NamedTuple):
    """All (B, P): the same number for each block, the highest first."""

    column: Tensor
    band: Tensor
    valid: Tensor
    """False where a block has too few points to fill its places."""


def smoothed(spectrogram: Tensor) -> Tensor:
    """Of (B, T, BANDS), so that a point stays put when the tempo or the pitch moves by part of a step."""
    padded = F.pad(spectrogram, (0, 0, 1, 1))
    return (padded[:, :-2] + padded[:, 2:]).add_(spectrogram, alpha=2) @ _blur(spectrogram.device)


def find_points(smooth: Tensor, count: int, merit: Tensor | float = 1.0) -> Points:
    """The `count` local maxima of each block of (B, T, BANDS) that are highest when multiplied by `merit`."""
    heights = (smooth * merit).mul_(smooth >= _highest_nearby(smooth).clamp_min_(_WEAKEST))
    height, place = F.max_pool2d(heights, _APART, return_indices=True)
    height, order = height.view(len(smooth), smooth.shape[1] // BLOCK, -1).topk(count)
    place = place.view(*order.shape[:2], -1).gather(2, order).flatten(1)
    return Points(place // BANDS, place % BANDS, height.flatten(1) > 0)


def patches(smooth: Tensor, points: Points, speed: float = 1.0) -> Tensor:
    """(B, P, PATCH_SIZE) as they were before the sound was played at `speed`."""
    reach, margin = _PATCH_BANDS // 2 * _BAND_STEP, math.ceil(_PATCH_COLUMNS // 2 * _COLUMN_STEP / speed)
    padded = F.pad(smooth, (reach, reach, margin, margin))
    count, columns, bands = padded.shape
    # With even and odd bands apart, each column of a patch is one run of memory.
    runs = padded.view(count * columns, -1, _BAND_STEP).mT.flatten().unfold(0, _PATCH_BANDS, 1)
    column = points.column + margin + columns * torch.arange(count, device=smooth.device)[:, None]
    start = column * bands + points.band % _BAND_STEP * (bands // _BAND_STEP) + points.band // _BAND_STEP
    at = start[..., None] + bands * _column_steps(speed, smooth.device)
    return runs.index_select(0, at.flatten()).view(count, -1, PATCH_SIZE)


def _highest_nearby(values: Tensor) -> Tensor:
    highest = F.pad(values, (_REACH,) * 4)
    for dim in (1, 2):
        for step in (1, 2, 3):  # which widens the window to 2, 4 and 7
            length = highest.shape[dim] - step
            highest = torch.maximum(highest.narrow(dim, 0, length), highest.narrow(dim, step, length))
    return highest


@constant
def _blur() -> Tensor:
    weights = (2 - (torch.arange(BANDS)[:, None] - torch.arange(BANDS)).abs()).clamp_min(0)
    return weights / 16


@constant
def _column_steps(speed: float) -> Tensor:
    return ((torch.arange(_PATCH_COLUMNS) - _PATCH_COLUMNS // 2) * (_COLUMN_STEP / speed)).round().long()
