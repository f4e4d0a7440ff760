"""Harris corners, and a pyramidal Kanade-Lucas-Tomasi tracker that follows those of many pairs of frames at once.

Slots and iterations are fixed in number, and lost points keep their slots, so nothing waits for the device. Points are
the fastest-moving dimension of every patch tensor, so that each sum over a window is a run of whole-vector additions.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant, pair
from vcd_torch.features.gaussian import gaussian

# The response of a right-angled corner about three grey levels deep: anything weaker is coding noise.
_FAINTEST = 0.1
_CELL = 6
_SENSITIVITY = 0.04
_GAUSSIAN: list[float] = gaussian(7, 1.0).tolist()
# Sobel and Gaussian filters use up four pixels at each edge, and the test for a peak one more.
_MARGIN = 5
LEVELS = 3
WINDOW = 7
# A coarse level need only bring a point within reach of the next.
_COARSE_WINDOW = 5
_ITERATIONS, _COARSE_ITERATIONS = 3, 2
# In squared grey levels per pixel. It keeps a step finite on a blank window.
_DAMPING = 0.01
# The share of a window's variance that may stay unexplained; a ratio, so that contrast does not matter.
_MAX_RESIDUAL = 0.25


def harris_response(frames: Tensor) -> Tensor:
    """Kornia's `harris_response` of (B, H, W) frames without its padded rim, as (B, H - 8, W - 8).

    Sums of shifted slices take a tenth of the time that its convolutions of one channel take on a CPU.
    """
    across, down = frames[:, :, 2:] - frames[:, :, :-2], frames[:, 2:] - frames[:, :-2]
    gx, gy = _filter(across, 1, (1 / 8, 2 / 8, 1 / 8)), _filter(down, 2, (1 / 8, 2 / 8, 1 / 8))
    xx, xy, yy = (_filter(_filter(a * b, 1, _GAUSSIAN), 2, _GAUSSIAN) for a, b in ((gx, gx), (gx, gy), (gy, gy)))
    trace = xx + yy
    return xx.mul_(yy).addcmul_(xy, xy, value=-1).addcmul_(trace, trace, value=-_SENSITIVITY)


def harris_corners(frames: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` strongest corners of each (B, H, W) float frame, at most one in a cell of 6x6 pixels.

    Returns (B, count, 2) positions as x and y, where the centre of the first pixel is 0, and (B, count) whether a
    slot holds a corner. A blank frame has none.
    """
    response = harris_response(frames)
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


def _filter(frames: Tensor, dim: int, weights: Sequence[float]) -> Tensor:
    length = frames.shape[dim] - len(weights) + 1
    total = frames.narrow(dim, 0, length) * weights[0]
    for shift, weight in enumerate(weights[1:], 1):
        total.add_(frames.narrow(dim, shift, length), alpha=weight)
    return total


def build_pyramid(frames: Tensor, levels: int = LEVELS) -> list[Tensor]:
    """(B, H, W) frames as float, and then halved again and again by averaging."""
    pyramid = [frames.float()]
    for _ in range(levels - 1):
        size = [max(1, side // 2) for side in pyramid[-1].shape[1:]]
        pyramid.append(F.interpolate(pyramid[-1][:, None], size, mode="bilinear")[:, 0])
    return pyramid


def track(before: Sequence[Tensor], after: Sequence[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
    """Where (B, P, 2) points of the pyramids `before` lie in those `after`, and (B, P) whether each was found.

    Positions are x and y in pixels, where the centre of the first pixel is 0.
    """
    pixel = _pixel_size(before[0])
    origin = (points + 0.5) * pixel - 1
    moved = origin
    for level in range(len(before) - 1, 0, -1):
        moved, _, _ = _align(before[level], after[level], origin, moved, _COARSE_WINDOW, _COARSE_ITERATIONS)
    moved, template, error = _align(before[0], after[0], origin, moved, WINDOW, _ITERATIONS)
    alike = _variance(error) < _MAX_RESIDUAL * _variance(template)
    inside = (moved.abs() < 1 - pixel).all(2)
    return points + (moved - origin) / pixel, alike & inside


def _align(
    before: Tensor, after: Tensor, origin: Tensor, moved: Tensor, window: int, iterations: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss-Newton steps on the squared difference between the windows at `origin` and at `moved`.

    Both are (B, P, 2) and run from -1 to 1 across the frame, which is the same on every level. Returns the new
    `moved`, the windows at `origin`, and their differences before the last step, both (B, window ** 2, P).
    """
    surround = _windows(before, origin, window + 2).unflatten(1, (window + 2, window + 2))
    template = surround[:, 1:-1, 1:-1].flatten(1, 2)
    # Twice the gradient: the factor is put right in `gain`.
    gx = (surround[:, 1:-1, 2:] - surround[:, 1:-1, :-2]).flatten(1, 2)
    gy = (surround[:, 2:, 1:-1] - surround[:, :-2, 1:-1]).flatten(1, 2)
    damping = 4 * _DAMPING * window**2
    xx, xy, yy = (gx * gx).sum(1).add_(damping), (gx * gy).sum(1), (gy * gy).sum(1).add_(damping)
    gain = 2 * _pixel_size(before) / (xx * yy - xy * xy)[..., None]
    by_x, by_y = torch.stack([yy, -xy], dim=2) * gain, torch.stack([-xy, xx], dim=2) * gain
    for _ in range(iterations):
        error = template - _windows(after, moved, window)
        moved = moved.addcmul(by_x, (error * gx).sum(1)[..., None]).addcmul_(by_y, (error * gy).sum(1)[..., None])
    return moved, template, error


def _windows(frames: Tensor, centres: Tensor, window: int) -> Tensor:
    """(B, window ** 2, P) samples of (B, H, W) frames around (B, P, 2) centres."""
    grid = centres[:, None] + _offsets(*frames.shape[1:], window, centres.shape[1], frames.device)
    return F.grid_sample(frames[:, None], grid, padding_mode="border", align_corners=False)[:, 0]


def _variance(windows: Tensor) -> Tensor:
    """Several times as fast as `Tensor.var` along a middle dimension."""
    return (windows - windows.mean(1, keepdim=True)).square_().mean(1)


def _pixel_size(frames: Tensor) -> Tensor:
    return pair(2 / frames.shape[2], 2 / frames.shape[1], frames.device)


@constant
def _offsets(height: int, width: int, window: int, points: int) -> Tensor:
    """(window ** 2, points, 2): written out for each point, since broadcasting over pairs is not vectorised."""
    steps = torch.arange(window) - (window - 1) / 2
    offsets = torch.cartesian_prod(steps, steps).flip(1) * torch.tensor([2 / width, 2 / height])
    return offsets[:, None].repeat(1, points, 1)
