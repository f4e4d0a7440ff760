"""Hessian points on a pyramid, with a fixed number of them on each level so that every shape is static."""

import math
from collections.abc import Iterator
from functools import cache

import torch
import torch.nn.functional as F
from kornia.filters import get_gaussian_kernel2d
from torch import Tensor

LEVEL_STEP = math.sqrt(2)
# Blurring by this much after each step settles at about 1.4 pixels on every level.
_BLUR = 1.0
_MARGIN = 4
_CELL = 3
# In grey levels squared: anything weaker is coding noise.
_FAINTEST = 0.02


def pyramid(pictures: Tensor, levels: int) -> Iterator[Tensor]:
    """(N, H, W) pictures, blurred, and shrunk by a further `LEVEL_STEP` each time.

    Pictures are the fastest-moving dimension in memory, so that filters work on all of them in one instruction.
    """
    level = pictures[None].to(torch.float32, memory_format=torch.channels_last)
    kernel = _blur_kernel(pictures.device).expand(len(pictures), 1, -1, -1)
    for step in range(levels):
        if step:
            size = [max(2 * _MARGIN + _CELL, round(side / LEVEL_STEP**step)) for side in pictures.shape[1:]]
            level = F.interpolate(level, size, mode="bilinear")
        level = F.conv2d(F.pad(level, (2, 2, 2, 2), "replicate"), kernel, groups=len(pictures))
        yield level[0]


def hessian_response(level: Tensor) -> Tensor:
    """The determinant of the Hessian of (N, H, W) pictures, as (N, H - 2, W - 2)."""
    centre = level[:, 1:-1, 1:-1]
    xx = torch.add(level[:, 1:-1, 2:], level[:, 1:-1, :-2]).sub_(centre, alpha=2)
    yy = torch.add(level[:, 2:, 1:-1], level[:, :-2, 1:-1]).sub_(centre, alpha=2)
    down = level[:, 2:] - level[:, :-2]
    xy = down[:, :, 2:] - down[:, :, :-2]
    return xx.mul_(yy).addcmul_(xy, xy, value=-1 / 16)


def detect(level: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best blobs of each (N, H, W) picture, or as many as it has room for.

    Returns (N, K, 2) positions in pixels from the top left corner, and (N, K) whether each is a real point.
    """
    inset = _MARGIN - 2
    response = hessian_response(level[:, inset:-inset, inset:-inset])
    across = torch.maximum(response[:, :, :-2], response[:, :, 2:]).clamp_min_(response[:, :, 1:-1])
    highest = torch.maximum(across[:, :-2], across[:, 2:]).clamp_min_(across[:, 1:-1])
    centre = response[:, 1:-1, 1:-1]
    peaks = torch.sub(centre, highest).sign_().add_(1).mul_(centre)
    strength, place = F.max_pool2d(peaks[None], _CELL, ceil_mode=True, return_indices=True)

    # Ranking against the neighbourhood keeps a caption or a logo from taking all the points.
    amplitude = strength.clamp_min(0).sqrt_()
    crowding = F.interpolate(F.avg_pool2d(amplitude, 6, ceil_mode=True), amplitude.shape[2:], mode="bilinear")
    merit = (amplitude * (crowding + 0.1).rsqrt_())[0].flatten(1).contiguous()
    best = merit.topk(min(count, merit.shape[1]), dim=1).indices
    place, strength = place[0].flatten(1).gather(1, best), strength[0].flatten(1).gather(1, best)

    width = peaks.shape[2]
    x, y = place % width + 1, place // width + 1
    flat, at = response.flatten(1), y * (width + 2) + x
    offsets = [parabola_peak(*(flat.gather(1, at + k * step) for k in (-1, 0, 1))) for step in (1, width + 2)]
    position = torch.stack([x + offsets[0], y + offsets[1]], dim=-1) + (inset + 1.5)
    return position, strength > _FAINTEST


def parabola_peak(before: Tensor, at: Tensor, after: Tensor) -> Tensor:
    """Where a parabola through three samples peaks, from -0.5 to 0.5."""
    return (0.5 * (after - before) / (2 * at - before - after).clamp_min(1e-9)).clamp(-0.5, 0.5)


@cache
def _blur_kernel(device: torch.device) -> Tensor:
    return get_gaussian_kernel2d((5, 5), (_BLUR, _BLUR)).to(device)
