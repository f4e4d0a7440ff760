"""Hessian points on a pyramid, with a fixed number of them on each level so that every shape is static."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.features.gaussian import gaussian_square

LEVEL_STEP = math.sqrt(2)
# Blurring by this much after each step settles at about 1.4 pixels on every level.
_BLUR = 1.0
_MARGIN = 4
_CELL = 3
# In grey levels squared: anything weaker is coding noise.
_FAINTEST = 0.02


def pyramid(frames: Tensor, levels: int) -> Iterator[Tensor]:
    """(N, H, W) frames, blurred, and shrunk by a further `LEVEL_STEP` each time.

    On a CPU, frames are the fastest-moving dimension in memory, so that filters work on all of them in one
    instruction. On a GPU that layout would hand the blur to cuDNN, which plans each batch size anew and may round.
    """
    layout = torch.channels_last if frames.is_cpu else torch.contiguous_format
    level = frames[None].to(torch.float32, memory_format=layout)
    kernel = _blur_kernel(frames.device).expand(len(frames), 1, -1, -1)
    for step in range(levels):
        if step:
            size = [max(2 * _MARGIN + _CELL, round(side / LEVEL_STEP**step)) for side in frames.shape[1:]]
            level = F.interpolate(level, size, mode="bilinear")
        level = F.conv2d(F.pad(level, (2, 2, 2, 2), "replicate"), kernel, groups=len(frames))
        yield level[0]


def hessian_response(level: Tensor) -> Tensor:
    """The determinant of the Hessian of (N, H, W) frames, as (N, H - 2, W - 2)."""
    centre = level[:, 1:-1, 1:-1]
    xx = torch.add(level[:, 1:-1, 2:], level[:, 1:-1, :-2]).sub_(centre, alpha=2)
    yy = torch.add(level[:, 2:, 1:-1], level[:, :-2, 1:-1]).sub_(centre, alpha=2)
    down = level[:, 2:] - level[:, :-2]
    xy = down[:, :, 2:] - down[:, :, :-2]
    return xx.mul_(yy).addcmul_(xy, xy, value=-1 / 16)


def detect(level: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best blobs of each (N, H, W) frame, or as many as it has room for.

    Returns (N, K, 2) positions in pixels from the top left corner, and (N, K) whether each is a real point.
    """
    inset = _MARGIN - 2
    response = hessian_response(level[:, inset:-inset, inset:-inset])
    across = torch.maximum(response[:, :, :-2], response[:, :, 2:]).clamp_min_(response[:, :, 1:-1])
    highest = torch.maximum(across[:, :-2], across[:, 2:]).clamp_min_(across[:, 1:-1])
    centre = response[:, 1:-1, 1:-1]
    peaks = torch.sub(centre, highest).sign_().add_(1).mul_(centre)
    strength = _cell_maxima(_cell_maxima(peaks, 1), 2)

    # Ranking against the neighbourhood keeps a caption or a logo from taking all the points.
    amplitude = strength[None].clamp_min(1e-8).sqrt_()
    crowding = F.interpolate(F.avg_pool2d(amplitude, 6, ceil_mode=True), amplitude.shape[2:], mode="bilinear")
    merit = (amplitude * (crowding + 0.1).rsqrt_())[0].flatten(1).contiguous()
    best = merit.topk(min(count, merit.shape[1]), dim=1).indices

    # Only the chosen cells need to know which of their pixels is the peak.
    height, width = peaks.shape[1:]
    down, across = _cell_lines(height, level.device), _cell_lines(width, level.device)
    places = (down[best // len(across), :, None] * width + across[best % len(across), None]).flatten(2)
    strength, pixel = peaks.flatten(1).gather(1, places.flatten(1)).view_as(places).max(2)
    place = places.gather(2, pixel[..., None])

    row = place // width
    around = (place + 2 * row)[..., None] + _crosses(width + 2, level.device)
    offsets = parabola_peak(*response.flatten(1).gather(1, around.flatten(1)).view_as(around).unbind(3))
    return (torch.cat([place - width * row, row], dim=2) + 1 + offsets).add_(inset + 1.5), strength > _FAINTEST


def parabola_peak(before: Tensor, at: Tensor, after: Tensor) -> Tensor:
    """Where a parabola through three samples peaks, from -0.5 to 0.5."""
    return (0.5 * (after - before) / (2 * at - before - after).clamp_min(1e-9)).clamp(-0.5, 0.5)


def _cell_maxima(values: Tensor, axis: int) -> Tensor:
    """Several times as fast as `max_pool2d`, which also finds where each maximum is."""
    first, *others = (values[(slice(None),) * axis + (slice(start, None, _CELL),)] for start in range(_CELL))
    maxima = first.clone()
    for other in others:
        maxima.narrow(axis, 0, other.shape[axis]).clamp_min_(other)
    return maxima


@constant
def _cell_lines(side: int) -> Tensor:
    """(cells, 3) the rows or columns of each cell along a side. Those of a last, narrower cell repeat."""
    return torch.arange(side + -side % _CELL).clamp_max(side - 1).view(-1, _CELL)


@constant
def _crosses(width: int) -> Tensor:
    """(2, 3) steps from the top left of 3x3 pixels to those along its middle row, and along its middle column."""
    return width + 1 + torch.tensor([[-1, 0, 1], [-width, 0, width]])


@constant
def _blur_kernel() -> Tensor:
    return gaussian_square(5, _BLUR)[None]
