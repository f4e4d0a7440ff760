"""Where a reference's frame lies in the query's, and looking at the query through that homography.

Both frames span -1 to 1 along x and y. Tensors are on the device, and arrays on the host.
"""

import math
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.results import Region

TRANSPOSE = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
# The four edges of a frame as homogeneous lines. They lie a little outside it, since a warp is not exact.
_SIDES = np.array([[1, 0, 1.01], [-1, 0, 1.01], [0, 1, 1.01], [0, -1, 1.01]])


def project(warps: Tensor, points: Tensor) -> Tensor:
    """(P, 2) points through (..., 3, 3) homographies, as (..., P, 2)."""
    mapped = warps @ F.pad(points.T, (0, 0, 0, 1), value=1)
    return (mapped[..., :2, :] / mapped[..., 2:, :].clamp_min(0.05)).mT


@lru_cache(16)  # dedup's close-ups come in any size, at megabytes each
def pixel_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(H * W, 2)"""
    return F.affine_grid(torch.eye(2, 3, device=device)[None], [1, 1, height, width], align_corners=False).view(-1, 2)


class Sampler:
    """Shows frames of the query as the reference's thumbnails of this `shape` would."""

    def __init__(self, warps: Tensor, shape: tuple[int, int], oversampling: float = 1.5) -> None:
        """(..., 3, 3) warps. Frames are sampled so many times finer, and then shrunk as the thumbnails were."""
        self._shape, self._batch = shape, warps.shape[:-2]
        fine = [round(oversampling * side) for side in shape]
        self._grid = project(warps.flatten(0, -3), pixel_centres(*fine, warps.device)).unflatten(1, fine)

    def __call__(self, frames: Tensor) -> Tensor:
        """(..., C, H, W) become (..., C, h, w). Frames that share a warp share the work of locating each sample."""
        seen = F.grid_sample(frames.flatten(0, -4).float(), self._grid, padding_mode="border", align_corners=False)
        return shrink(seen, self._shape).unflatten(0, self._batch)

    def visible(self) -> Tensor:
        """(..., h, w) from 0 to 1: whether the query shows each thumbnail pixel, with those that blend into it."""
        x, y = self._grid.abs().unbind(3)
        inside = (1 - torch.maximum(x, y)).sign_().clamp_min_(0)
        return (4 * shrink(inside, self._shape) - 3).clamp_min_(0).unflatten(0, self._batch)


def is_plausible(warp: NDArray) -> bool:
    """False for a map that folds the frame or squeezes it flat."""
    (a, b, x), (c, d, y), (g, h, one) = warp.tolist()
    area = abs((a - g * x) * (d - h * y) - (b - h * x) * (c - g * y))
    return abs(g) + abs(h) < 0.7 * one and 0.005 < area < 100 and a * a + b * b + c * c + d * d < 14 * area


def whole_frame_near(warp: NDArray, most_scaling: float = 0.3) -> NDArray | None:
    """The map that lays frame on frame, mirrored or turned as this one is, if it is that close but for a shift."""
    (a, b, _), (c, d, _), _ = warp.tolist()
    e, f, g, h = round(a), round(b), round(c), round(d)
    is_close = max(abs(a - e), abs(b - f), abs(c - g), abs(d - h)) < most_scaling
    if is_close and abs(e) + abs(f) + abs(g) + abs(h) == 2 and e * h != f * g:
        return np.array([[e, f, 0.0], [g, h, 0], [0, 0, 1]])
    return None


def orientation(warp: NDArray, ref_aspect: float, query_aspect: float) -> tuple[bool, float]:
    """Whether the copy is mirrored, and by how many degrees it is then turned clockwise."""
    (a, b, x), (c, d, y), (g, h, _) = (warp / warp[2, 2]).tolist()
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


def regions(warps: NDArray, box: NDArray) -> tuple[Region, Region]:
    """The boxes around what (K, 3, 3) warps show of a (2, 2) box in the reference: in the query, in the reference."""
    (left, top), (right, bottom) = box.tolist()
    corners = np.array([[left, top, 1.0], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])
    shown = []
    for warp in warps:
        # Each corner has its x and y in the reference, and its homogeneous place in the query.
        outline = np.concatenate([corners[:, :2], corners @ warp.T], axis=1)
        for side in _SIDES:
            outline = _clipped(outline, outline[:, 2:] @ side)
        shown.append(outline)
    if not len(points := np.concatenate(shown)):
        return Region(), Region()
    points[:, 2:4] /= points[:, 4:].clip(0.05)
    shares = (points[:, :4].clip(-1, 1) + 1) / 2
    low, high = shares.min(0).tolist(), shares.max(0).tolist()
    return Region(*low[2:], *high[2:]), Region(*low[:2], *high[:2])


def _clipped(polygon: NDArray, depths: NDArray) -> NDArray:
    """The part of a convex polygon with (N, D) corners in which a linear function, (N,) at those, is not negative."""
    if min(depth := depths.tolist(), default=0) >= 0:
        return polygon
    kept = []
    for at, here in enumerate(depth):
        if ((before := depth[at - 1]) < 0) != (here < 0):
            kept.append(polygon[at] + (polygon[at - 1] - polygon[at]) * (here / (here - before)))
        if here >= 0:
            kept.append(polygon[at])
    return np.reshape(kept, (-1, polygon.shape[1]))
