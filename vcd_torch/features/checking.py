"""Checks that a device finds the points and tracks that the CPU finds."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.corners import harris_corners
from vcd_torch.features.points import extract_points
from vcd_torch.features.tracking import build_pyramid, track
from vcd_torch.trials import Unfit

# Rounding may swap the weakest points of a picture.
_LEAST_AGREEMENT = 0.9


def compare_with_cpu(device: torch.device) -> None:
    """Raises `Unfit` on a mismatch."""
    noise = torch.rand(4, 1, 12, 16, generator=torch.Generator().manual_seed(0))
    pictures = (255 * F.interpolate(noise, (72, 96), mode="bicubic")[:, 0]).clamp(0, 255).byte()
    with torch.autocast(device.type, enabled=False):  # which the caller may have on, though lanes never do
        plain, tried = _features(pictures), _features(pictures.to(device))
    for name, expected in plain.items():
        agreement = float((torch.cdist(expected, tried[name].cpu()).amin(2) < 0.1).float().mean())
        if not agreement >= _LEAST_AGREEMENT:
            raise Unfit(f"only {agreement:.0%} of its {name} are those of the CPU")


def _features(pictures: Tensor) -> dict[str, Tensor]:
    """Each (N, K, D), in any order of the K."""
    points = extract_points(pictures, [12, 8])
    corners, _ = harris_corners(pictures.float(), 20)
    moved, found = track(build_pyramid(pictures), build_pyramid(pictures.roll(1, 2)), corners)
    return {
        "points": torch.cat([10 * points.position, points.descriptor], dim=2),
        "tracks": torch.cat([corners, moved * found[..., None]], dim=2),
    }
