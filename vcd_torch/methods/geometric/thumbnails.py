"""The tiny pictures that an index keeps of a reference, and how they are made comparable."""

from functools import cache, lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.library import Library

THUMBNAIL_AREA = 576
# In grey levels: weaker contrast than this is treated as noise, not amplified.
_NOISE = 1.5


def thumbnail_shape(aspect: float) -> tuple[int, int]:
    """Height and width. All shapes have one area, so that a shard holds any video's thumbnails in one tensor."""
    return (18, 32) if aspect > 4 / 3 - 0.01 else (32, 18) if aspect < 3 / 4 + 0.01 else (24, 24)


def stored_thumbnails(library: Library, video: int) -> Tensor:
    """(T, h, w) uint8, mapped from disk."""
    return library.tensor(video, "thumbnails").view(-1, *thumbnail_shape(library.videos[video].aspect))


def shrink(pictures: Tensor, shape: tuple[int, int]) -> Tensor:
    """(..., H, W) pictures at a smaller size, through a triangle filter."""
    if pictures.shape[-2:] == shape:
        return pictures.float()
    down, across = (_shrinking(*sizes, pictures.device) for sizes in zip(pictures.shape[-2:], shape, strict=True))
    return down.T @ pictures.float() @ across


class Texture:
    """Removes brightness and evens out contrast, so that each part of a picture counts alike whatever its tone."""

    def __init__(self, mask: Tensor) -> None:
        """`mask` (H, W), or (N, H, W) for N pictures, weighs the pixels; those at 0 have no effect on any other."""
        self._mask = mask
        self._totals = {width: blur(mask, width) + 1e-4 for width in (1.5, 3.0)}

    def detail(self, pictures: Tensor) -> Tensor:
        return pictures - self._mean(pictures, 1.5)

    def gain(self, detail: Tensor) -> Tensor:
        power = self._mean(detail.square(), 3.0)
        overall = (power * self._mask).sum((-2, -1), keepdim=True) / (self._mask.sum((-2, -1), keepdim=True) + 1e-4)
        return (power + 0.25 * overall + _NOISE**2).rsqrt_() * self._mask.sqrt()

    def __call__(self, pictures: Tensor) -> Tensor:
        """(N, H, W) pictures become (N, H, W) textures, whose mean square is below 1."""
        detail = self.detail(pictures)
        return detail * self.gain(detail)

    def _mean(self, pictures: Tensor, width: float) -> Tensor:
        return blur(pictures * self._mask, width) / self._totals[width]


def blur(pictures: Tensor, width: float) -> Tensor:
    down, across = (_gaussian(size, width, pictures.device) for size in pictures.shape[-2:])
    return down @ (pictures @ across)


@cache
def _gaussian(size: int, width: float, device: torch.device) -> Tensor:
    apart = (torch.arange(size, device=device)[:, None] - torch.arange(size, device=device)) / width
    return torch.exp(-0.5 * apart.clamp(-4, 4).square()) * (apart.abs() < 4)


@lru_cache(256)
def _shrinking(size: int, smaller: int, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(size)[None, None], (size, smaller), mode="bilinear", antialias=True)[0, 0].to(device)
