"""Lays the stored peaks of references over the spectrogram of queries, and asks whether that is loud there."""

from typing import NamedTuple

import torch
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.sound.extraction import LEVEL_UNIT
from vcd_torch.methods.sound.peaks import STRIP, unpack_peaks
from vcd_torch.methods.sound.retrieval import MOST_SHIFT
from vcd_torch.methods.sound.spectrogram import BANDS

REACH = 7
"""Columns, either way, by which a peak is sought beside its line."""
_LAGS, _PARTS = 2 * REACH + 1, 16
_MOST_MOVE, _MOST_TILT = 2.0, 5.0
_BAND_MARGIN = MOST_SHIFT + 8
_KNEE, _LOUDEST = 1.2, 1.7
_AT_ONCE = 1 << 16


class Tiles(NamedTuple):
    """Stretches of references of one length, each on a line through a query."""

    peaks: Tensor
    """(L, S, BOXES) uint8, where S is a multiple of 16."""
    middle: Tensor
    """(L,) float64: the column of the queries on which the middle of the stretch falls."""
    slope: Tensor
    """(L,) columns of the query for one of the reference."""
    shift: Tensor
    """(L,) int64: the bands by which the query is higher."""


class Measures(NamedTuple):
    """Along the best line near each tile's own."""

    middle: Tensor
    slope: Tensor
    shift: Tensor
    """(L,) with a fraction."""
    loudness: Tensor
    """(L, S): the sum over a strip's peaks of their height times the query's level there."""
    weight: Tensor
    """(L, S): the sum of their squared heights, which is the loudness of an unchanged copy."""


def by_band(levels: Tensor) -> Tensor:
    """(bands, T) int8 of a query's (T, BANDS), with silence above and below for peaks that are shifted out of range.

    High levels are pressed together, so that loud other sound cannot outweigh a copy under it.
    """
    pressed = levels.new_zeros(BANDS + 2 * _BAND_MARGIN, len(levels))
    for part, target in zip(
        levels.split(_AT_ONCE), pressed[_BAND_MARGIN:-_BAND_MARGIN].split(_AT_ONCE, 1), strict=True
    ):
        target.copy_((part * (LEVEL_UNIT / _KNEE)).tanh_().mul_(_LOUDEST / LEVEL_UNIT).round_().T)
    return pressed


def measure(tiles: Tiles, levels: Tensor) -> Measures:
    """`levels` is `by_band`. Peaks must not fall outside it by more than their query's own silent margin."""
    (count, strips, _), device, length = tiles.peaks.shape, levels.device, levels.shape[1]
    within, band, height = unpack_peaks(tiles.peaks)
    along = within + (torch.arange(strips, device=device)[:, None] - strips / 2) * STRIP
    whole = tiles.middle.floor()
    column = (
        (along * tiles.slope.float()[:, None, None] + (tiles.middle - whole).float()[:, None, None]).round_().long()
    )
    column = column.add_(whole.long()[:, None, None] - REACH).clamp_(0, length - _LAGS)
    band = band + (tiles.shift + _BAND_MARGIN - 1)[:, None, None]
    at = column.add_(band, alpha=length)[..., None] + length * torch.arange(3, device=device)
    around = levels.flatten().unfold(0, _LAGS, 1).index_select(0, at.flatten())
    around = around.view(count * strips, -1, 3 * _LAGS).float()
    loudness = (height.view(count * strips, 1, -1) @ around).view(count, strips, 3, _LAGS).mul_(LEVEL_UNIT)
    weight = height.square().sum(2)

    # (L, parts, 3, lines): a line is judged by the parts that it suits, since a copy may fill only some.
    along_lines = torch.einsum("lpsg,pgb->lpsb", loudness.unflatten(1, (_PARTS, -1)).sum(2), _bank(_PARTS, device))
    chance = 0.1 * weight.unflatten(1, (_PARTS, -1)).sum(2)[..., None, None]
    merits = along_lines.sub_(chance).clamp_min_(0).sum(1)
    best = merits.flatten(1).argmax(1)
    rows, line, step = torch.arange(count, device=device), best % merits.shape[2], best // merits.shape[2]
    move, tilt = _lines(device)[line].T
    lags = move[:, None] + tilt[:, None] * _places(strips, device)
    loudness = (loudness[rows, :, step] * _interpolation(lags)).sum(2)
    lower, here, higher = merits[rows, :, line].T
    bend = 2 * here - lower - higher
    fraction = torch.where(bend > 0, (higher - lower) / (2 * bend), step - 1).clamp(step - 1.49, step - 0.51)
    return Measures(
        tiles.middle + move, tiles.slope + tilt / (strips * STRIP / 2), tiles.shift + fraction, loudness, weight
    )


def _interpolation(lags: Tensor) -> Tensor:
    """(..., _LAGS) weights. Those of Lanczos favour whole lags less than linear ones would."""
    apart = lags[..., None] - torch.arange(-REACH, REACH + 1, device=lags.device)
    weights = apart.sinc() * (apart / 2).sinc() * (apart.abs() < 2)
    return weights / weights.sum(-1, keepdim=True)


@constant
def _lines() -> Tensor:
    """(B, 2): by how many columns a line is moved in the middle, and by how many more at its end."""
    return torch.cartesian_prod(*(torch.arange(-most, most + 0.1, 0.5) for most in (_MOST_MOVE, _MOST_TILT)))


@constant
def _places(count: int) -> Tensor:
    return (2 * torch.arange(count) + 1) / count - 1


@constant
def _bank(parts: int) -> Tensor:
    """(parts, _LAGS, B)"""
    move, tilt = _lines(cpu := torch.device("cpu")).T
    return _interpolation(move + tilt * _places(parts, cpu)[:, None]).mT.contiguous()
