"""Finds changes as small as one letter, which tell apart two slides or two videos made from one template.

Each tile of one picture is predicted from the other through a small filter of its own. That explains blur, sharpening,
tone and a slight shift, but not another glyph.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_TILE, _REACH = 32, 2
_TAPS = (2 * _REACH + 1) ** 2
# In grey levels.
_STILL, _CHANGED, _SURELY_CHANGED, _DETAILED = 24.0, 50.0, 100.0, 80.0
# Short of `_SURELY_CHANGED`, or in motion, a change must stand this far above what other tiles leave unexplained.
_OUTSTANDING = 3.0
_LEAST_PIXELS, _TILES_A_GLYPH = 4, 4
# Fewer moving tiles than this cannot show that the two pictures are of the same frame.
_LEAST_MOVING = 20


def differ(pictures: Tensor, others: Tensor, shown: Tensor, in_phase: bool) -> bool:
    """Whether (2, H, W) grey pictures, a second apart, differ from the others at the same spot both times.

    `shown` (H, W) is 1 for the pixels that count, and 0 for the rest. Tiles that move count only if the pictures were
    taken `in_phase`.
    """
    own, theirs = _tiles(pictures), _tiles(_toned_like(others, pictures, shown))
    weights = _inner(_tiles(shown[None], "constant"))[0]
    apart = (_inner(own) - _inner(theirs)).abs_() * weights
    moving = torch.maximum(*((tiles[1] - tiles[0]).abs_().amax((1, 2)) for tiles in (own, theirs))) > _STILL
    if not len(suspects := ((_peak(apart.amin(0)) > _CHANGED) & (~moving | in_phase)).nonzero()[:, 0]):
        return False
    # A blurred picture can be made from a sharp one, but not the other way round: the better direction counts.
    left = [_unexplained(a[:, suspects], b[:, suspects], weights[suspects]) for a, b in ((own, theirs), (theirs, own))]
    lasting = torch.minimum(*(_peak(errors.amin(0)) for errors in left))
    if not (lasting > _CHANGED).any():
        return False

    peaks = _peak(apart.amax(0))
    peaks[suspects] = torch.minimum(*(_peak(errors.amax(0)) for errors in left))
    detailed = torch.minimum(*(tiles[0].amax((1, 2)) - tiles[0].amin((1, 2)) for tiles in (own, theirs))) > _DETAILED
    at_rest = min(_OUTSTANDING * _usual(peaks[detailed & ~moving]), _SURELY_CHANGED)
    in_motion = _OUTSTANDING * _usual(peaks[moving]) if moving.sum() >= _LEAST_MOVING else math.inf
    return bool((lasting > torch.where(moving[suspects], in_motion, at_rest).clamp_min(_CHANGED)).any())


def _usual(peaks: Tensor) -> float:
    """The highest, but for a tenth of them and those that one glyph may touch."""
    rank = len(peaks) - len(peaks) // 10 - _TILES_A_GLYPH
    return float(peaks.sort().values[rank - 1]) if rank > 0 else 0.0


def _toned_like(pictures: Tensor, models: Tensor, shown: Tensor) -> Tensor:
    """With the brightness and contrast of the models, measured so coarsely that blur has no say."""
    shares, *coarse = (F.avg_pool2d(planes, 8, ceil_mode=True) for planes in (shown[None], pictures, models))
    (spread, mean), (wanted_spread, wanted_mean) = (
        torch.std_mean(planes[:, shares[0] == shares.max()], correction=0) for planes in coarse
    )
    return (pictures - mean) * ((wanted_spread + 1) / (spread + 1)) + wanted_mean


def _tiles(pictures: Tensor, padding: str = "replicate") -> Tensor:
    """(N, T, S, S) tiles of (N, H, W) pictures, each with a rim for the filter."""
    below, right = (-side % _TILE + _REACH for side in pictures.shape[1:])
    padded, size = F.pad(pictures, (_REACH, right, _REACH, below), padding), _TILE + 2 * _REACH
    return padded.unfold(1, size, _TILE).unfold(2, size, _TILE).flatten(1, 2)


def _inner(tiles: Tensor) -> Tensor:
    """(N, T, P) the pixels without the rim."""
    return tiles[..., _REACH:-_REACH, _REACH:-_REACH].flatten(2)


def _peak(errors: Tensor) -> Tensor:
    """(T,) the level that a few of each tile's (T, P) errors reach."""
    return errors.topk(_LEAST_PIXELS).values[:, -1]


def _unexplained(tiles: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """(N, T, P) what the best filter leaves over. It is drawn towards a gain of 1, or it could rub a word out."""

    def centred(values: Tensor) -> Tensor:
        shares = weights[:, None] / weights.sum(1)[:, None, None]
        return (values - (values * shares).sum(3, keepdim=True)) * weights[:, None]

    taps = centred(sources.unfold(2, _TILE, 1).unfold(3, _TILE, 1).reshape(*sources.shape[:2], _TAPS, -1))
    wanted = centred(_inner(tiles)[:, :, None])
    products = taps @ taps.mT
    energy = products[..., _TAPS // 2, _TAPS // 2, None, None]
    ridge = (1e-2 * energy + 1) * torch.eye(_TAPS, device=taps.device)
    filters = torch.linalg.solve_ex(products + energy + ridge, taps @ wanted.mT + energy).result
    return (wanted - filters.mT @ taps).abs_()[:, :, 0]
