"""How alike each moment of a query is to each moment of a reference, once the edits are undone."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.report.plan import Axis
from vcd_torch.results import Match, Region, Video

PATCH = 20
# In grey levels: weaker contrast or motion than this is noise, and is not amplified.
_NOISE = 0.25
_SCALES_TRIED = 5


def patches(pictures: Tensor, region: Region) -> Tensor:
    """A region of (N, H, W) uint8 pictures, as (N, PATCH, PATCH) uint8."""
    height, width = pictures.shape[1:]
    down, across = _filter(height, region.top, region.bottom), _filter(width, region.left, region.right)
    return (down @ (pictures.float() @ across.T)).round_().byte()


def similarity_matrix(
    match: Match, videos: tuple[Video, Video], axes: tuple[Axis, Axis], query: Tensor, reference: Tensor
) -> Tensor:
    """(R, Q) uint8, from (Q, PATCH, PATCH) and (R, PATCH, PATCH) patches of the copied regions at the axes' times."""
    query_copied = _within(axes[0], match.query_start, match.query_end)
    ref_copied = _within(axes[1], match.ref_start, match.ref_end)
    candidates = []
    for turn in _turns(match, *videos):
        grid = F.affine_grid(F.pad(turn, (0, 1))[None], [1, 1, PATCH, PATCH], align_corners=False)
        upright = F.grid_sample(query[None].float(), grid, padding_mode="border", align_corners=False)[0]
        shown = grid[0].abs().amax(-1) <= 1
        rows = _features(reference.float(), shown, ref_copied, match.timing_determined)
        candidates.append(rows @ _features(upright, shown, query_copied, match.timing_determined).T)
    best = max(candidates, key=lambda cosines: float(cosines[ref_copied].amax(1).mean()))
    return (255 * best.clamp(0, 1).square()).round().byte()


def _within(axis: Axis, start: float, end: float) -> slice:
    first = min(max(math.ceil((start - axis.first) / axis.step), 0), axis.cells - 1)
    return slice(first, max(first + 1, math.ceil((end - axis.first) / axis.step)))


def _turns(match: Match, query: Video, reference: Video) -> list[Tensor]:
    """(2, 2) maps from the reference's patch to the query's, both spanning -1 to 1.

    Regions are upright boxes, so for a slanted copy they leave the scale open: it lies between that of a reference
    that fits in the query's box and that of a query that fits in the reference's.
    """
    cos, sin = math.cos(math.radians(match.rotation)), math.sin(math.radians(match.rotation))
    turn = torch.tensor([[cos, -sin], [sin, cos]]) * torch.tensor([-1.0 if match.mirrored else 1.0, 1.0])
    if min(abs(cos), abs(sin)) < 0.02:
        return [turn.round()]
    query_box, ref_box = _box(match.query_region, query), _box(match.ref_region, reference)
    least, most = query_box / (turn.abs() @ ref_box), (turn.abs().T @ query_box) / ref_box
    scales = torch.linspace(float(least.mean()), float(most.mean()), _SCALES_TRIED)
    return [scale * turn * ref_box / query_box[:, None] for scale in scales]


def _box(region: Region, video: Video) -> Tensor:
    """(2,) width and height in pixels."""
    sides = (region.right - region.left) * video.width, (region.bottom - region.top) * video.height
    return torch.tensor(sides).clamp_min(1)


def _features(pictures: Tensor, shown: Tensor, copied: slice, moves: bool) -> Tensor:
    """(N, PATCH, PATCH) pictures as (N, PATCH * PATCH) vectors of about unit length, over the `shown` pixels."""
    fine, coarse = _blur(0.7), _blur(3.0)
    detail = ((fine @ pictures @ fine.T - coarse @ pictures @ coarse.T) * shown).flatten(1)
    if moves and len(detail[copied]) > 2:
        # What stays throughout the copy, a fixed background or a logo, would make every pair alike.
        lasting = F.normalize(detail[copied].mean(0), dim=0)
        detail = detail - torch.outer(detail @ lasting, lasting)
    # Keeps a bright overlay from outweighing the rest of the picture.
    detail = detail / (detail.abs() + 2 * _NOISE).sqrt()
    return detail / (detail.square().sum(1, keepdim=True) + (0.2 * _NOISE * PATCH) ** 2).sqrt()


@lru_cache(256)
def _filter(size: int, start: float, end: float) -> Tensor:
    """(PATCH, size) triangle weights that resample the shares `start` to `end` of a row of pixels."""
    step = (end - start) * size / PATCH
    centres = start * size + step * (torch.arange(PATCH) + 0.5)
    weights = (1 - (torch.arange(size) + 0.5 - centres[:, None]).abs() / max(step, 1)).clamp_min(0)
    return F.normalize(weights, p=1)


@lru_cache
def _blur(width: float) -> Tensor:
    """(PATCH, PATCH)"""
    apart = (torch.arange(PATCH)[:, None] - torch.arange(PATCH)) / width
    return F.normalize(torch.exp(-0.5 * apart.clamp(-5, 5).square()), p=1)
