"""What an index keeps of a spectrogram: a byte for each small box, which says where its peak is and how high."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.sound.spectrogram import BANDS

STRIP, _BOX_BANDS = 4, 13
"""Columns. A strip is one box long, and has `BOXES` of them."""
BOXES = BANDS // _BOX_BANDS
_LEVELS, _LOWEST, _LEVEL_STEP = 4, 0.5, 0.6


def pack_peaks(smooth: Tensor) -> Tensor:
    """(B, T / STRIP, BOXES) uint8 of (B, T, BANDS). A box without a peak is zero."""
    height, place = F.max_pool2d(smooth, (STRIP, _BOX_BANDS), return_indices=True)
    level = ((height - _LOWEST) / _LEVEL_STEP).ceil_().clamp_(0, _LEVELS).long()
    within = place // BANDS % STRIP * _BOX_BANDS + place % _BOX_BANDS
    return (within * _LEVELS + level).mul_(level > 0).byte()


def unpack_peaks(peaks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The column within its strip, the band and the height of (..., BOXES) peaks."""
    codes, device = peaks.flatten().int(), peaks.device
    column, band, height = (row.index_select(0, codes).view(peaks.shape) for row in _meanings(device))
    return column, band.int() + torch.arange(0, BANDS, _BOX_BANDS, device=device, dtype=torch.int32), height


@constant
def _meanings() -> Tensor:
    """(3, 256) by byte."""
    code = (torch.arange(256) - 1).clamp(0, STRIP * _BOX_BANDS * _LEVELS - 1)
    within, height = code // _LEVELS, (code % _LEVELS + 0.5) * _LEVEL_STEP + _LOWEST
    return torch.stack([within // _BOX_BANDS, within % _BOX_BANDS, height * (torch.arange(256) > 0)])
