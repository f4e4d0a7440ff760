"""Measures the real detail of a video in the region that it shares with another, and whether that was pasted in."""

import torch
from torch import Tensor

from vcd_torch.duplicates.verdict import Detail
from vcd_torch.results import Region

# In cycles for each pixel of the coarser of two videos.
_FINE, _EDGES, _SHAPES = 0.25, 0.2, (0.03, 0.12)
_SOFTEST = 0.02
_BLOCK = 8
_SEAM_REACH, _SEAM_STRENGTH = 12, 1.7
_INTERIOR, _RIM = 0.02, 0.03


class DetailMeter:
    """Is shown grey frames of the video at its own size."""

    def __init__(self, region: Region, pixels: float) -> None:
        """`pixels` is what the coarser of the two videos has in the region."""
        self._region, self._pixels = region, pixels
        self._logarithms, self._weights = torch.zeros(3), 0.0
        self._steps: list[Tensor] = []
        self._filters: tuple[Tensor, ...] = ()

    def add(self, frames: Tensor) -> None:
        """(N, H, W) uint8"""
        for frame in frames:
            whole = frame.float()
            steps = [(whole[:, 2:] - whole[:, :-2]).abs_(), (whole[2:] - whole[:-2]).abs_().T]
            rows, columns = self._box(*whole.shape)
            steps = [steps[0][rows].mean(0), steps[1][columns].mean(0)]
            self._steps = [new + old for new, old in zip(steps, self._steps or (0, 0), strict=True)]
            part = whole[rows, columns]
            self._filters = self._filters or _filters(part, max(1, part.numel() / self._pixels) ** 0.5)
            measures, weight = _measure(part, *self._filters)
            self._logarithms += (weight * measures.log()).cpu()
            self._weights += float(weight)

    @property
    def detail(self) -> Detail:
        """Geometric means, so that one very sharp shot has no more say than the others."""
        return Detail(*(self._logarithms / max(self._weights, 1e-9)).exp().tolist())

    @property
    def seams(self) -> float:
        """Along what share of the region's inner edges a line runs, as around an inset."""
        left, top, right, bottom = self._region
        seams = []
        for steps, edges in zip(self._steps, ((left, right), (top, bottom)), strict=False):
            for edge in edges:
                if _INTERIOR < edge < 1 - _INTERIOR:
                    at, near = round(edge * len(steps)), max(3, round(0.015 * len(steps)))
                    sides = steps[max(0, at - 3 * near - _SEAM_REACH) : at], steps[at : at + 3 * near + _SEAM_REACH]
                    usual = max(float(side.median()) for side in sides if len(side))
                    seams.append(float(steps[max(0, at - near) : at + near].max()) > _SEAM_STRENGTH * usual)
        return sum(seams) / max(len(seams), 1)

    def _box(self, height: int, width: int) -> tuple[slice, slice]:
        """A little inside the region, whose rim may be the edge of a border."""
        left, top, right, bottom = self._region
        across, down = _RIM * (right - left), _RIM * (bottom - top)
        left, top, right, bottom = left + across, top + down, right - across, bottom - down
        return (
            slice(min(round(top * height), height - 1), round(bottom * height) + 1),
            slice(min(round(left * width), width - 1), round(right * width) + 1),
        )


def _measure(frame: Tensor, window: Tensor, weights: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
    """(3,) the `Detail` of an (H, W) float frame, and () its weight: 0 if it is blank, and otherwise about 1."""
    size = [side + -side % 64 for side in frame.shape]  # at which the transform is quick
    spectrum = torch.fft.rfft2((frame - frame.mean()) * window, size, norm="forward")
    fine, shapes = weights @ torch.view_as_real(spectrum).square().flatten()

    bands = torch.fft.irfft2(spectrum * filters, size, norm="forward")
    across, down = bands[:, 1:, 1:] - bands[:, 1:, :-1], bands[:, 1:, 1:] - bands[:, :-1, 1:]
    products = (across * across[0]).addcmul_(down, down[0]).flatten(1)
    cubed, steepened = products @ products[0].sqrt() / products.shape[1]
    steepening = steepened / (cubed + 1e-6)

    measures = (fine + 1e-3) / (shapes + 1e-3), (steepening.clamp_min(0) + _SOFTEST).square(), _blockiness(frame)
    return torch.stack(measures), shapes / (shapes + 1)


def _filters(frame: Tensor, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """A window for the frame; what picks fine detail and shapes from its power; and edges and fine detail from it.

    `scale` is how many of its pixels span one of the coarser video's.
    """
    (height, width), device = frame.shape, frame.device
    down, across = (torch.hann_window(side, False, device=device).sqrt() for side in (height, width))
    y = torch.fft.fftfreq(height + -height % 64, device=device)
    frequency = torch.hypot(y[:, None], torch.fft.rfftfreq(width + -width % 64, device=device)) * scale
    is_fine, is_shape = frequency > _FINE, (frequency > _SHAPES[0]) & (frequency < _SHAPES[1])
    weights = torch.stack([is_fine, is_shape]).flatten(1).repeat_interleave(2, 1).float()
    return down[:, None] * across, weights, torch.stack([frequency < _EDGES, is_fine]).to(torch.complex64)


def _blockiness(frame: Tensor) -> Tensor:
    ratios = []
    for axis in (0, 1):
        steps = frame.diff(dim=axis).abs_().clamp_max_(8).mean(1 - axis)
        phases = steps[: len(steps) // _BLOCK * _BLOCK].view(-1, _BLOCK).sum(0) + 1e-3
        ratios.append(phases.max() / phases.median())
    return torch.stack(ratios).mean()
