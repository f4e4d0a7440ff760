"""Tells the part of the frame that was copied from overlays and surroundings."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Comparison
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.thumbnails import Texture, blur
from vcd_torch.methods.geometric.warps import pixel_centres

_BLANK_SPOT = 0.04


class Agreement(NamedTuple):
    """How the two videos compare around each pixel along a run, each (h, w)."""

    correlation: Tensor
    ref_energy: Tensor
    uncovered: Tensor


def agreement(comparison: Comparison, run: Run) -> Agreement:
    rows, columns = comparison.locate(*run.path(comparison.device))
    clear = uncovered(comparison.warped, comparison.stored[columns])
    texture = Texture(comparison.visible * (0.05 + 0.95 * clear))
    query, reference = texture(comparison.warped[rows]), texture(comparison.stored[columns])
    moments = torch.stack([query * reference, query.square(), reference.square()]).mean(1)
    product, query_energy, ref_energy = blur(moments, 0.9) / blur(torch.ones_like(moments[0]), 0.9)
    correlation = (2 * product + _BLANK_SPOT) / (query_energy + ref_energy + _BLANK_SPOT)
    return Agreement(correlation * clear, ref_energy, clear)


def uncovered(query: Tensor, reference: Tensor) -> Tensor:
    """(h, w) a mask without the borders and fixed overlays of an (N, h, w) query: there only the reference changes."""
    query_range, ref_range = (side.amax(0) - side.amin(0) for side in (query, reference))
    return 1 - F.max_pool2d(((query_range < 4) & (ref_range > 12)).float()[None], 3, 1, 1)[0]


def copied_part(agreeing: Tensor) -> Tensor:
    """(h, w) a mask that leaves out where the videos disagree throughout."""
    mask = ((agreeing - 0.25) / 0.3).clamp(0, 1)
    return torch.minimum(mask, F.avg_pool2d(mask[None], 3, 1, 1, count_include_pad=False)[0]).square()


def substance(comparison: Comparison, run: Run) -> float:
    """From 0 to 1: whether what agrees along a run is a picture, and no mere strip or spot.

    A ticker or an animated logo changes alike in two videos too.
    """
    correlation, energy, clear = agreement(comparison, run)
    detailed = (energy > 0.05) * comparison.visible
    same = (correlation > 0.4) * comparison.visible
    solid = F.max_pool2d(-F.max_pool2d(-F.pad(same[None], (3, 3, 3, 3)), 7, 1), 7, 1, 3)[0]
    areas = torch.stack([solid * detailed, same * detailed, clear * detailed, 1 - clear]).sum((1, 2))
    solid_area, same_area, clear_area, covered_area = areas.tolist()
    # What an overlay hides is no disagreement, up to a point.
    share = same_area / (max(clear_area, 0.6 * (clear_area + covered_area)) + 1e-3)
    return min(1.0, max(0.0, (solid_area - 40) / 50, (share - 0.48) / 0.12))


def near_points(points: Tensor, weights: list[float], shape: tuple[int, int]) -> Tensor:
    """(h, w) a mask around (K, 2) weighted points of the reference."""
    size = points.new_tensor(shape[::-1]) / 2
    apart = torch.cdist(pixel_centres(*shape, points.device) * size, points * size)
    return (3 * torch.exp(-apart.square() / 8) @ points.new_tensor(weights)).clamp_max(1).view(shape)


def copied_box(agreeing: Tensor, visible: Tensor) -> Tensor:
    """(2, 2) the corners of the reference's frame, less the rows and columns at its edges that never agree."""
    corners = []
    for axis in (0, 1):
        seen = visible.sum(axis)
        profile = (((agreeing > 0.55) * visible).sum(axis) / seen.clamp_min(1)).tolist()
        good = [at for at, share in enumerate(profile) if share > 0.35 * max(profile)]
        shown = [at for at, amount in enumerate(seen.tolist()) if amount > 0]
        low, high = 0, len(profile)
        # The rim of a copy always agrees less, since it blends with what is around it.
        if good and good[0] > shown[0] + 1:
            low = good[0] - 1
        if good and good[-1] < shown[-1] - 1:
            high = good[-1] + 2
        corners.append([2 * low / len(profile) - 1, 2 * high / len(profile) - 1])
    return agreeing.new_tensor(corners).T
