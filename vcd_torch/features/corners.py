"""Harris corners, in a fixed number of slots per picture so that every shape is static."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.gaussian import gaussian

# The response of a right-angled corner about three grey levels deep: anything weaker is coding noise.
_FAINTEST = 0.1
_CELL = 6
_SENSITIVITY = 0.04
_GAUSSIAN: list[float] = gaussian(7, 1.0).tolist()
# Sobel and Gaussian filters use up four pixels at each edge, and the test for a peak one more.
_MARGIN = 5


def harris_response(pictures: Tensor) -> Tensor:
    """Kornia's `harris_response` of (B, H, W) pictures without its padded rim, as (B, H - 8, W - 8).

    Sums of shifted slices take a tenth of the time that its convolutions of one channel take on a CPU.
    """
    across, down = pictures[:, :, 2:] - pictures[:, :, :-2], pictures[:, 2:] - pictures[:, :-2]
    gx, gy = _filter(across, 1, (1 / 8, 2 / 8, 1 / 8)), _filter(down, 2, (1 / 8, 2 / 8, 1 / 8))
    xx, xy, yy = (_filter(_filter(a * b, 1, _GAUSSIAN), 2, _GAUSSIAN) for a, b in ((gx, gx), (gx, gy), (gy, gy)))
    trace = xx + yy
    return xx.mul_(yy).addcmul_(xy, xy, value=-1).addcmul_(trace, trace, value=-_SENSITIVITY)


def harris_corners(pictures: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` strongest corners of each (B, H, W) float picture, at most one in a cell of 6x6 pixels.

    Returns (B, count, 2) positions as x and y, where the centre of the first pixel is 0, and (B, count) whether a
    slot holds a corner. A blank picture has none.
    """
    response = harris_response(pictures)
    across = torch.maximum(response[:, :, :-2], response[:, :, 2:]).clamp_min_(response[:, :, 1:-1])
    highest = torch.maximum(across[:, :-2], across[:, 2:]).clamp_min_(across[:, 1:-1])
    centre = response[:, 1:-1, 1:-1]
    peaks = centre * (centre >= highest)
    strength, place = (part.flatten(1) for part in F.max_pool2d(peaks, _CELL, ceil_mode=True, return_indices=True))
    spare = (0, max(0, count - strength.shape[1]))
    strength, best = F.pad(strength, spare).topk(count, dim=1)
    place = F.pad(place, spare).gather(1, best)
    position = torch.stack([place % peaks.shape[2], place // peaks.shape[2]], dim=-1) + _MARGIN
    return position.float(), strength > _FAINTEST


def _filter(pictures: Tensor, dim: int, weights: Sequence[float]) -> Tensor:
    length = pictures.shape[dim] - len(weights) + 1
    total = pictures.narrow(dim, 0, length) * weights[0]
    for shift, weight in enumerate(weights[1:], 1):
        total.add_(pictures.narrow(dim, shift, length), alpha=weight)
    return total
