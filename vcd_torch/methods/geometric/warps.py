"""Where a reference's frame lies in the query's, and looking at the query through that map.

Both frames span -1 to 1 along x and y.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.results import Region

# Warped pictures are sampled this many times finer than a thumbnail, then shrunk as the thumbnails were.
OVERSAMPLING = 2


@dataclass(frozen=True)
class Warp:
    matrices: Tensor
    """(K, 3, 3) homographies from the reference to the query. K is 1 unless the geometry changes over time."""
    first: float = 0.0
    spacing: float = 1.0
    """Matrix k holds at query picture `first + k * spacing`; in between they are blended."""

    @property
    def moves(self) -> bool:
        return len(self.matrices) > 1

    def shares(self, pictures: Tensor) -> Tensor:
        """(N, K) how much each matrix counts at (N,) picture numbers."""
        place = ((pictures - self.first) / self.spacing).clamp(0, len(self.matrices) - 1)
        return (1 - (place[:, None] - torch.arange(len(self.matrices), device=place.device)).abs()).clamp_min(0)

    def at(self, pictures: Tensor) -> Tensor:
        """(N, 3, 3), or (1, 3, 3) for a warp that stands still."""
        return (self.shares(pictures) @ self.matrices.flatten(1)).view(-1, 3, 3) if self.moves else self.matrices

    @property
    def typical(self) -> Tensor:
        """(3, 3)"""
        return self.matrices[len(self.matrices) // 2]


def project(matrices: Tensor, points: Tensor) -> Tensor:
    """(P, 2) points through (..., 3, 3) homographies, as (..., P, 2)."""
    mapped = matrices @ F.pad(points.T, (0, 0, 0, 1), value=1)
    return (mapped[..., :2, :] / mapped[..., 2:, :].clamp_min(0.05)).mT


@lru_cache(16)  # dedup's close-ups come in any size, at megabytes each
def pixel_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(H * W, 2)"""
    return F.affine_grid(torch.eye(2, 3, device=device)[None], [1, 1, height, width], align_corners=False).view(-1, 2)


class Lens:
    """Shows pictures of the query as the reference would, at `OVERSAMPLING` times the `shape` of its thumbnails."""

    def __init__(self, matrices: Tensor, shape: tuple[int, int]) -> None:
        """(K, 3, 3): one matrix for each picture, or one for all."""
        height, width = (OVERSAMPLING * side for side in shape)
        self._grid = project(matrices, pixel_centres(height, width, matrices.device)).unflatten(1, (height, width))

    def __call__(self, pictures: Tensor) -> Tensor:
        """(N, ..., H, W) pictures at the lens's size."""
        # Pictures that share a matrix go in as channels, and so share the work of locating each sample.
        batch = pictures.float().view(len(self._grid), -1, *pictures.shape[-2:])
        seen = F.grid_sample(batch, self._grid, padding_mode="border", align_corners=False)
        return seen.view(*pictures.shape[:-2], *self._grid.shape[1:3])

    def visible(self) -> Tensor:
        """(K, h, w) from 0 to 1: whether the query shows each thumbnail pixel, with those that blend into it."""
        x, y = self._grid.abs().unbind(3)
        inside = (1 - torch.maximum(x, y)).sign_().clamp_min_(0)
        return (4 * shrink(inside, (inside.shape[1] // OVERSAMPLING, inside.shape[2] // OVERSAMPLING)) - 3).clamp_min(0)


def is_plausible(matrix: Tensor) -> bool:
    """False for a map that folds the frame or squeezes it flat."""
    (a, b, x), (c, d, y), (g, h, one) = matrix.tolist()
    area = abs((a - g * x) * (d - h * y) - (b - h * x) * (c - g * y))
    return abs(g) + abs(h) < 0.7 * one and 0.005 < area < 100 and a * a + b * b + c * c + d * d < 14 * area


def whole_frame_near(matrix: Tensor, most_scaling: float = 0.3, least_change: float = 0.04) -> Tensor | None:
    """The map that lays frame on frame, mirrored or turned as this one is, if it is close but not the same."""
    whole = torch.block_diag(matrix[:2, :2].round(), matrix.new_ones(1, 1))
    scaled, shifted, size = torch.stack(
        [(matrix - whole)[:2, :2].abs().max(), matrix[:2, 2].abs().max(), whole.abs().sum()]
    ).tolist()
    return whole if scaled < most_scaling and size == 3 and max(scaled, shifted) > least_change else None


def placement(warp: Warp, box: Tensor, ref_aspect: float, query_aspect: float) -> dict[str, Any]:
    """The fields of a segment that say where a (2, 2) box of the reference lies."""
    mirrored, rotation = orientation(warp.typical, ref_aspect, query_aspect)
    query_region, ref_region = regions(warp.matrices, box)
    return {
        "mirrored": mirrored,
        "rotation": rotation,
        "query_region": query_region,
        "ref_region": ref_region,
        "transform": tuple(warp.typical.flatten().tolist()),
    }


def orientation(matrix: Tensor, ref_aspect: float, query_aspect: float) -> tuple[bool, float]:
    """Whether the copy is mirrored, and by how many degrees it is then turned clockwise."""
    (a, b, x), (c, d, y), (g, h, _) = (matrix / matrix[2, 2]).tolist()
    a, b, c, d = (
        (a - g * x) * query_aspect / ref_aspect,
        (b - h * x) * query_aspect,
        (c - g * y) / ref_aspect,
        d - h * y,
    )
    mirrored = a * d < b * c
    if mirrored:
        a, c = -a, -c
    return mirrored, math.degrees(math.atan2(c - b, a + d))


def regions(matrices: Tensor, box: Tensor) -> tuple[Region, Region]:
    """The boxes around what both frames share of a (2, 2) box in the reference: in the query, in the reference."""
    steps = torch.linspace(0, 1, 101, device=box.device)
    source = box[0] + (box[1] - box[0]) * torch.cartesian_prod(steps, steps)
    target = project(matrices, source)
    shared = target.abs().amax(-1) <= 1.01
    if not shared.any():
        return Region(), Region()
    query, reference = (
        Region(*((torch.cat(points[shared].aminmax(dim=0)) + 1) / 2).clamp(0, 1).tolist())
        for points in (target, source.expand_as(target))
    )
    return query, reference
