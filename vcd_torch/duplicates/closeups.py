"""Finds changes as small as one letter, which tell apart two slides or two videos made from one template.

Each tile of one frame is predicted from the other through a small filter of its own. That explains blur, sharpening,
tone and a slight shift, but not another glyph.
"""

from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

# Tiles overlap, or the few pixels of a change could be split among four.
_TILE, _STRIDE, _REACH = 32, 28, 2
_TAPS = (2 * _REACH + 1) ** 2
# In grey levels.
_STILL, _NOISE, _CHANGED, _GLIMPSED, _SURELY_CHANGED, _DETAILED = 10.0, 20.0, 50.0, 70.0, 100.0, 80.0
# A change must stand this far above what other tiles leave unexplained.
_OUTSTANDING = 2.5
# In small print, an 8 and a 9 differ clearly in only three or four pixels.
_LEAST_PIXELS, _TILES_A_GLYPH = 2, 4
# Fewer moving tiles than this cannot show that the two are the same frame.
_LEAST_MOVING = 20


class Closeups:
    """Is shown the same frame of both videos, once a second."""

    def __init__(self) -> None:
        self.differing_seconds = 0
        """A change counts once it has been at the same spot twice running."""
        self._last_changed: Tensor | None = None
        self._glimpsed, self._blind = False, 0
        self._correlations: list[float] = []

    @property
    def settled(self) -> bool:
        """False if a change showed only once, or if coding noise could have hidden one for half of the time."""
        return not self._glimpsed and 2 * self._blind < len(self._correlations)

    @property
    def correlation(self) -> float:
        """Of the finest detail."""
        return fmean(self._correlations or [0.0])

    def add(self, frame: Tensor, other: Tensor, shown: Tensor, motion: Tensor) -> None:
        """All are (H, W). `shown` is 1 for the pixels that count, and `motion` how they change around now."""
        pair = torch.stack([frame, _toned_like(other[None], frame[None], shown)[0]])
        fine = F.normalize(((pair[:, 2:, 2:] - pair[:, :-2, :-2]) * shown[1:-1, 1:-1]).diff(dim=2).flatten(1))
        self._correlations.append(float(fine[0] @ fine[1]))

        tiles, weights = _tiles(pair), _inner(_tiles(shown[None], "constant"))[0]
        peaks = _peak((_inner(tiles[:1]) - _inner(tiles[1:])).abs_()[0] * weights)
        is_suspect = peaks > _CHANGED
        peaks = _after_filtering(peaks, tiles, weights, is_suspect)
        last, self._last_changed = self._last_changed, None
        if not (peaks > _CHANGED).any():
            return

        peaks = _after_filtering(peaks, tiles, weights, ~is_suspect & (peaks > _NOISE))
        moves = _inner(_tiles(motion[None]))[0].amax(1)
        moving, detailed = moves > _STILL, (tiles.amax((2, 3)) - tiles.amin((2, 3))).amin(0) > _DETAILED
        at_rest = max(_CHANGED, _OUTSTANDING * _usual(peaks[detailed & ~moving]))
        # What a neighbouring frame could differ by, unless the other moving tiles show that this is the very frame.
        mistimed = _CHANGED + _OUTSTANDING * moves
        if moving.sum() >= _LEAST_MOVING:
            mistimed = mistimed.clamp_max(_OUTSTANDING * _usual(peaks[moving]))
        outstanding = peaks > torch.where(moving, mistimed, 0).clamp_min(at_rest)
        # A table full of other figures raises what is usual.
        self._last_changed = changed = outstanding | (~moving & (peaks > _SURELY_CHANGED))
        if last is not None and (last & changed).any():
            self.differing_seconds += 1 if self.differing_seconds else 2
        self._glimpsed |= bool((outstanding & (peaks > _GLIMPSED)).any())
        self._blind += int(peaks.max() > _SURELY_CHANGED)


def _after_filtering(peaks: Tensor, tiles: Tensor, weights: Tensor, chosen: Tensor) -> Tensor:
    """The (T,) peaks, those of the chosen among (2, T, S, S) tiles replaced by what no filter explains."""
    if not len(at := chosen.nonzero()[:, 0]):
        return peaks
    # A blurred frame can be made from a sharp one, but not the other way round: the better direction counts.
    errors = _unexplained(tiles[:, at], tiles[:, at].flip(0), weights[at])
    return peaks.index_copy(0, at, torch.minimum(_peak(errors[0]), _peak(errors[1])))


def _usual(peaks: Tensor) -> float:
    """The highest, but for a tenth of them and those that one glyph may touch."""
    rank = len(peaks) - len(peaks) // 10 - _TILES_A_GLYPH
    return float(peaks.sort().values[rank - 1]) if rank > 0 else 0.0


def _toned_like(frames: Tensor, models: Tensor, shown: Tensor) -> Tensor:
    """With the brightness and contrast of the models, measured so coarsely that blur has no say."""
    shares, *coarse = (F.avg_pool2d(planes, 8, ceil_mode=True) for planes in (shown[None], frames, models))
    (spread, mean), (wanted_spread, wanted_mean) = (
        torch.std_mean(planes[:, shares[0] == shares.max()], correction=0) for planes in coarse
    )
    return (frames - mean) * ((wanted_spread + 1) / (spread + 1)) + wanted_mean


def _tiles(frames: Tensor, padding: str = "replicate") -> Tensor:
    """(N, T, S, S) tiles of (N, H, W) frames, each with a rim for the filter."""
    below, right = (max(_TILE - side, (_TILE - side) % _STRIDE) + _REACH for side in frames.shape[1:])
    padded, size = F.pad(frames, (_REACH, right, _REACH, below), padding), _TILE + 2 * _REACH
    return padded.unfold(1, size, _STRIDE).unfold(2, size, _STRIDE).flatten(1, 2)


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
