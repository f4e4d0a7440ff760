"""RootSIFT on small patches, in Kornia's layout and tuned for throughput."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.features.gaussian import gaussian, gaussian_square
from vcd_torch.features.keypoints import parabola_peak

PATCH = 14
DIMENSIONS = 128
_PATCH_SPACING = 1.3
_COMPASS_PATCH, _COMPASS_SPACING, _COMPASS_BINS = 9, 1.4, 24
_CLIP = 0.2


def patch_frames(position: Tensor, angle: Tensor, spacing: float = _PATCH_SPACING) -> Tensor:
    """(N, K, 6) the two axes and the centre of patches at (N, K, 2) positions, their x axes at (N, K) angles."""
    cos, sin = spacing * angle.cos(), spacing * angle.sin()
    return torch.stack([cos, sin, -sin, cos, *position.unbind(-1)], dim=-1)


def sample_patches(levels: Sequence[tuple[Tensor, int]], frames: Tensor, size: int = PATCH) -> Tensor:
    """(N, K, size, size) patches. Each level is (N, H, W) frames, and how many of the K patches lie on it."""
    patches = []
    for (level, count), own in zip(levels, frames.split([count for _, count in levels], dim=1), strict=True):
        grid = (own @ _patch_grid(size, *level.shape[1:], level.device)).sub_(1).view(len(level), count, size * size, 2)
        patches.append(F.grid_sample(level[:, None], grid, padding_mode="border", align_corners=False)[:, 0])
    return torch.cat(patches, dim=1).unflatten(2, (size, size))


def orient(levels: Sequence[tuple[Tensor, int]], position: Tensor) -> Tensor:
    """(N, K) the main direction of the gradients around each point, in radians from x towards y."""
    upright = patch_frames(position, torch.zeros_like(position[..., 0]), _COMPASS_SPACING)
    patches = sample_patches(levels, upright, _COMPASS_PATCH)
    dx, dy = (gradient.flatten(2) for gradient in _gradients(patches))
    window, smoothing = _compass_window(position.device), _compass_smoothing(position.device)
    bins = (torch.atan2(dy, dx) * (_COMPASS_BINS / math.tau)).add_(_COMPASS_BINS / 2)
    lower = bins.floor()
    weight = torch.hypot(dx, dy).mul_(window)
    upper_share = (bins - lower).mul_(weight)
    slots = lower.long()
    histogram = dx.new_zeros(*dx.shape[:2], _COMPASS_BINS + 2)
    histogram.scatter_add_(2, slots, weight - upper_share).scatter_add_(2, slots + 1, upper_share)
    histogram = histogram @ smoothing
    best = histogram.argmax(2, keepdim=True)
    offset = parabola_peak(*(histogram.gather(2, (best + step) % _COMPASS_BINS) for step in (-1, 0, 1)))
    return ((best + offset) * (math.tau / _COMPASS_BINS) - math.pi)[..., 0]


def root_sift(patches: Tensor) -> Tensor:
    """(..., S, S) patches become (..., 128) descriptors, ordered by direction, row and column.

    A gradient is split between the two nearest of eight directions as a sum of vectors, which needs no arctangent.
    """
    dx, dy = (gradient.flatten(-2) for gradient in _gradients(patches))
    pooling = _pooling(patches.shape[-1] - 2, patches.device)
    right, down, left, up = dx.relu(), dy.relu(), (-dx).relu_(), (-dy).relu_()
    diagonals = [torch.minimum(a, b) @ pooling for a, b in ((right, down), (left, down), (left, up), (right, up))]
    # What a diagonal takes is missing from both axes beside it.
    bins = []
    for turn, axis in enumerate((right, down, left, up)):
        bins += [axis @ pooling - diagonals[turn] - diagonals[turn - 1], math.sqrt(2) * diagonals[turn]]
    histogram = F.normalize(torch.cat(bins, dim=-1), dim=-1).clamp_(0, _CLIP)
    return F.normalize(histogram, p=1, dim=-1).sqrt_()


def mirror_order(device: torch.device) -> Tensor:
    """(128,) the order of a descriptor's values in the mirrored frame, whose patch is flipped about its x axis."""
    return torch.arange(DIMENSIONS, device=device).view(8, 4, 4).flip(0, 1).roll(1, 0).flatten()


def negative_order(device: torch.device) -> Tensor:
    """(128,) the order of a descriptor's values in the negative of the frame, whose patch is turned by half."""
    return torch.arange(DIMENSIONS, device=device).view(8, 4, 4).flip(1, 2).flatten()


def _gradients(patches: Tensor) -> tuple[Tensor, Tensor]:
    return patches[..., 1:-1, 2:] - patches[..., 1:-1, :-2], patches[..., 2:, 1:-1] - patches[..., :-2, 1:-1]


@constant
def _patch_grid(size: int, height: int, width: int) -> Tensor:
    """(6, size * size * 2): takes a patch's two axes and its centre to its samples, from 0 to 2 across the level."""
    steps = torch.arange(size) - (size - 1) / 2
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    return torch.kron(torch.stack([x, y, torch.ones_like(x)]).flatten(1), torch.tensor([2 / width, 2 / height]).diag())


@constant
def _pooling(size: int) -> Tensor:
    """(size * size, 16): how much each pixel gives to each cell."""
    cells = (torch.arange(size) + 0.5) * (4 / size) - 0.5
    window = gaussian(size, size / math.sqrt(2))
    along = (1 - (cells[:, None] - torch.arange(4)).abs()).clamp_min(0) * window[:, None]
    return torch.kron(along, along)


@constant
def _compass_window() -> Tensor:
    size = _COMPASS_PATCH - 2
    return gaussian_square(size, size / 3.5).flatten()


@constant
def _compass_smoothing() -> Tensor:
    """The matrix that wraps and smooths a histogram of directions."""
    apart = (torch.arange(_COMPASS_BINS + 2)[:, None] - torch.arange(_COMPASS_BINS)) * (math.tau / _COMPASS_BINS)
    return torch.exp(8 * (apart.cos() - 1))
