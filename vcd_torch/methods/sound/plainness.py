"""Tells sound that says nothing about where it came from. An index keeps none of it, so it matches nothing."""

import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.sound.spectrogram import BLOCK

# Over cells of so many columns and an eighth of the bands, noise has a variance of 0.01. Wind and water have more.
_CELL, _ZONES, _STEADY_CELLS, _STEADY_VARIANCE = 16, 8, 16, 0.018
# In three blocks, beeps and clicks have one or two spectra. Speech and music have about ten, and seldom under 3.
_MONOTONOUS_BLOCKS, _FEWEST_SPECTRA = 3, 2.4


def is_steady(levels: Tensor) -> Tensor:
    """(B, T) of (B, T, BANDS) log levels: whether they change no more than those of noise or hum do, for seconds."""
    cells = levels.unflatten(1, (-1, _CELL)).mean(2).unflatten(2, (_ZONES, -1)).mean(3)
    windows = F.pad(cells, (0, 0, _STEADY_CELLS - 1, _STEADY_CELLS - 1), value=1e3).unfold(1, _STEADY_CELLS, 1)
    is_calm = (windows - windows.mean(3, keepdim=True)).square().mean((2, 3)) < _STEADY_VARIANCE
    return is_calm.unfold(1, _STEADY_CELLS, 1).any(2).repeat_interleave(_CELL, 1)


def is_monotonous(smooth: Tensor) -> Tensor:
    """(B, T) of (B, T, BANDS): whether the columns nearby are all mixed from a few spectra."""
    blocks = F.pad(smooth, (0, 0, *[_MONOTONOUS_BLOCKS // 2 * BLOCK] * 2)).unflatten(1, (-1, BLOCK))
    products, count = blocks.mT @ blocks, smooth.shape[1] // BLOCK
    products = sum((products[:, step : step + count] for step in range(1, _MONOTONOUS_BLOCKS)), products[:, :count])
    # The square of the eigenvalues' sum, over the sum of their squares, counts those that matter.
    energy = products.diagonal(dim1=2, dim2=3).sum(2).square()
    return (energy < _FEWEST_SPECTRA * products.square_().sum((2, 3))).repeat_interleave(BLOCK, 1)
