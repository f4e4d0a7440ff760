"""How much real detail a video has in the region that it shares with another, and whether that was pasted in."""

import torch
from torch import Tensor

from vcd_torch.duplicates.detail import Detail, measure
from vcd_torch.results import Region

_SEAM_REACH, _SEAM_STRENGTH = 12, 1.7
_INTERIOR, _RIM = 0.02, 0.03


class Quality:
    """Is shown grey pictures of the video at its own size."""

    def __init__(self, region: Region, pixels: float) -> None:
        """`pixels` is what the coarser of the two videos has in the region."""
        self._region, self._pixels = region, pixels
        self._logarithms, self._weights = torch.zeros(3), 0.0
        self._steps: list[Tensor] = []

    def add(self, pictures: Tensor) -> None:
        """(N, H, W) uint8"""
        for picture in pictures:
            whole = picture.float()
            steps = [(whole[:, 2:] - whole[:, :-2]).abs_(), (whole[2:] - whole[:-2]).abs_().T]
            rows, columns = self._box(*whole.shape)
            steps = [steps[0][rows].mean(0), steps[1][columns].mean(0)]
            self._steps = [new + old for new, old in zip(steps, self._steps or (0, 0), strict=True)]
            part = whole[rows, columns]
            measures, weight = measure(part, max(1, part.numel() / self._pixels) ** 0.5)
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
