"""Measures how much real detail a picture has. Any one measure can be fooled, so there are three."""

from typing import NamedTuple

import torch
from torch import Tensor

# In cycles for each pixel of the coarser of two videos.
_FINE, _EDGES, _SHAPES = 0.25, 0.2, (0.03, 0.12)
_SOFTEST = 0.02
_BLOCK, _BLOCKIER = 8, 1.2


class Detail(NamedTuple):
    energy: float = 1.0
    """Above half of the coarser video's resolution, against that of larger shapes. Coding noise adds to it."""
    steepness: float = 1.0
    """How much that energy steepens the edges of the shapes. Noise cancels out here, but so does texture."""
    blockiness: float = 1.0
    """How much larger the steps are on an encoder's grid than between."""

    def exceeds(self, other: "Detail", margin: float, has_more_pixels: bool) -> bool:
        """A doubt is settled for the file with more pixels: keeping an enlargement loses less than the opposite."""
        signs = self.energy > margin * other.energy, self.steepness > margin**0.6 * other.steepness
        return any(signs) if has_more_pixels else all(signs) and self.blockiness < _BLOCKIER * other.blockiness


def measure(picture: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """(3,) the `Detail` of an (H, W) float picture, and () its weight: 0 if it is blank, and otherwise about 1.

    `scale` is how many of its pixels span one of the coarser video's.
    """
    down, across = (torch.hann_window(side, False, device=picture.device).sqrt() for side in picture.shape)
    size = [side + -side % 64 for side in picture.shape]  # at which the transform is quick
    spectrum = torch.fft.rfft2((picture - picture.mean()) * down[:, None] * across, size, norm="forward")
    y, x = torch.fft.fftfreq(size[0], device=picture.device), torch.fft.rfftfreq(size[1], device=picture.device)
    frequency = torch.hypot(y[:, None], x) * scale
    is_fine, is_shape = frequency > _FINE, (frequency > _SHAPES[0]) & (frequency < _SHAPES[1])
    fine, shapes = (spectrum.abs().square() * torch.stack([is_fine, is_shape])).sum((1, 2))

    bands = torch.fft.irfft2(spectrum * torch.stack([frequency < _EDGES, is_fine]), size, norm="forward")
    edges, extra = torch.stack([bands.diff(dim=2)[:, 1:], bands.diff(dim=1)[:, :, 1:]], dim=1)
    strength = edges.square().sum(0).sqrt_()
    steepening = ((extra * edges).sum(0) * strength).mean() / (strength.pow(3).mean() + 1e-6)

    measures = (fine + 1e-3) / (shapes + 1e-3), (steepening.clamp_min(0) + _SOFTEST).square(), _blockiness(picture)
    return torch.stack(measures), shapes / (shapes + 1)


def _blockiness(picture: Tensor) -> Tensor:
    ratios = []
    for axis in (0, 1):
        steps = picture.diff(dim=axis).abs_().clamp_max_(8).mean(1 - axis)
        phases = steps[: len(steps) // _BLOCK * _BLOCK].view(-1, _BLOCK).sum(0) + 1e-3
        ratios.append(phases.max() / phases.median())
    return torch.stack(ratios).mean()
