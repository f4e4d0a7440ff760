"""The tiny frames that an index keeps of a reference, and how they are made comparable."""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.geometric.settings import THUMBNAIL_RATE

THUMBNAIL_AREA = 576
SHAPE = (18, 32)
"""That of all thumbnails in a batch: upright ones are transposed, and square ones stretched."""
SHARPER = 3
"""How many pixels of a stored still span one of a thumbnail."""
# Two textures with less energy than these are both blank, and so alike: as a whole, and around one pixel.
_BLANK, _BLANK_SPOT = 0.01, 0.04
# In grey levels: weaker contrast than this is treated as noise, not amplified.
_NOISE = 1.5
# A step of this many grey levels is drawn half as strongly as the clearest.
_EDGE = 30


def thumbnail_shape(aspect: float) -> tuple[int, int]:
    """Height and width. All shapes have one area, so that a shard holds any video's thumbnails in one tensor."""
    return (18, 32) if aspect > 4 / 3 - 0.01 else (32, 18) if aspect < 3 / 4 + 0.01 else (24, 24)


def stored_thumbnails(snapshot: Snapshot, video: int) -> Tensor:
    """(T, h, w) uint8, mapped from disk."""
    return snapshot.tensor(video, "thumbnails").view(-1, *thumbnail_shape(snapshot.videos[video].aspect))


class Tone(NamedTuple):
    """What a query has made of a reference's grey levels."""

    negative: bool = False
    drawn: bool = False
    """It shows outlines: bright ones, unless it is a negative."""


class Reference:
    """One video of a library, with its frames on the host: turned as a batch has them, and in a query's tone."""

    def __init__(self, snapshot: Snapshot, number: int, tone: Tone) -> None:
        self._snapshot, self.number, self.tone = snapshot, number, tone
        self.duration, self.aspect = snapshot.videos[number].duration, snapshot.videos[number].aspect
        self._shape = thumbnail_shape(self.aspect)
        self.is_upright = self._shape[0] > self._shape[1]

    @cached_property
    def length(self) -> int:
        return len(self._thumbnails)

    def thumbnails(self, first: int, count: int, stride: int = 1) -> tuple[NDArray, NDArray]:
        """(count, h, w), and (count,) whether each exists."""
        numbers = first + stride * np.arange(count)
        return self._turned(self._thumbnails.take(numbers, 0, mode="clip"), 1), (numbers >= 0) & (numbers < self.length)

    def still(self, number: int) -> NDArray:
        return self._turned(self._stills[number : number + 1], SHARPER)[0]

    def has_still_at(self, second: float) -> bool:
        return bool(((self.still_spans[:, 0] <= second) & (second < self.still_spans[:, 1])).any())

    @cached_property
    def still_spans(self) -> NDArray:
        """(S, 2) in seconds."""
        return self._snapshot.tensor(self.number, "still_spans").numpy() / THUMBNAIL_RATE

    @cached_property
    def _thumbnails(self) -> NDArray:
        return self._snapshot.tensor(self.number, "thumbnails").numpy()

    @cached_property
    def _stills(self) -> NDArray:
        return self._snapshot.tensor(self.number, "stills").numpy()

    def _turned(self, rows: NDArray, scale: int) -> NDArray:
        frames = rows.reshape(len(rows), scale * self._shape[0], -1)
        if self.is_upright:
            frames = frames.swapaxes(1, 2)
        elif self._shape != SHAPE:
            down, across = (_shrinking(len(frames[0]), scale * side, CPU).numpy() for side in SHAPE)
            frames = (down.T @ frames @ across).round().astype(np.uint8)
        if self.tone.drawn:
            enlarged = torch.from_numpy(frames.repeat(2, 1).repeat(2, 2))
            frames = shrink(outlines(enlarged), frames.shape[1:]).round().byte().numpy()
        return 255 - frames if self.tone.negative else frames


def shrink(frames: Tensor, shape: tuple[int, int]) -> Tensor:
    """(..., H, W) frames at a smaller size, through a triangle filter."""
    if frames.shape[-2:] == shape:
        return frames.float()
    down, across = (_shrinking(*sizes, frames.device) for sizes in zip(frames.shape[-2:], shape, strict=True))
    return down.T @ frames.float() @ across


def outlines(frames: Tensor) -> Tensor:
    """(N, H, W) from 0 to 255: where (N, H, W) frames have an edge. As in a drawing, clear ones are thin and alike."""
    padded = F.pad(frames.float(), (2, 2, 2, 2), "replicate")
    power = _steepest(padded[:, 2:-2], 2).square_().add_(_steepest(padded[:, :, 2:-2], 1).square_())
    return power.div_(power + _EDGE**2).mul_(255)


def _steepest(padded: Tensor, axis: int) -> Tensor:
    """The slope along an axis, less a part of that on either side, so that a soft edge gives no broad band."""
    size = padded.shape[axis] - 4
    slopes = (padded.narrow(axis, 2, size + 2) - padded.narrow(axis, 0, size + 2)).abs_()
    before, own, after = (slopes.narrow(axis, start, size) for start in range(3))
    return own.sub(before + after, alpha=0.3).relu_()


class Texture:
    """Removes brightness and evens out contrast, so that each part of a frame counts alike whatever its tone."""

    def __init__(self, mask: Tensor) -> None:
        """`mask` (H, W), or (N, H, W) for N frames, weighs the pixels; those at 0 have no effect on any other."""
        self._mask = mask
        self._totals = {width: blur(mask, width) + 1e-4 for width in (1.5, 3.0)}

    def detail(self, frames: Tensor) -> Tensor:
        return frames - self._mean(frames, 1.5)

    def gain(self, detail: Tensor) -> Tensor:
        power = self._mean(detail.square(), 3.0)
        overall = (power * self._mask).sum((-2, -1), keepdim=True) / (self._mask.sum((-2, -1), keepdim=True) + 1e-4)
        return (power + 0.25 * overall + _NOISE**2).rsqrt_() * self._mask.sqrt()

    def __call__(self, frames: Tensor) -> Tensor:
        """(N, H, W) frames become (N, H, W) textures, whose mean square is below 1."""
        detail = self.detail(frames)
        return detail * self.gain(detail)

    def _mean(self, frames: Tensor, width: float) -> Tensor:
        return blur(frames * self._mask, width) / self._totals[width]


def correlation(product: Tensor, energy: Tensor, other_energy: Tensor) -> Tensor:
    """Of two textures, from the means of their product and of their squares."""
    return (product + _BLANK) * (energy + _BLANK).rsqrt() * (other_energy + _BLANK).rsqrt()


def agreement(query: Tensor, reference: Tensor, shares: Tensor | float) -> tuple[Tensor, Tensor]:
    """(T, h, w) the correlation of (T, K, h, w) textures around each pixel, and the reference's energy there."""
    moments = (torch.stack([query * reference, query.square(), reference.square()]) * shares).sum(2)
    product, energy, ref_energy = blur(moments, 0.9) / blur(torch.ones_like(moments[0, 0]), 0.9)
    return (2 * product + _BLANK_SPOT) / (energy + ref_energy + _BLANK_SPOT), ref_energy


def uncovered(query: Tensor, reference: Tensor) -> Tensor:
    """(T, h, w) masks without the borders and fixed overlays of (T, N, h, w) frames: only the reference changes."""
    query_range, ref_range = (side.amax(1) - side.amin(1) for side in (query, reference))
    covered = ((query_range < 4) & (ref_range > 12)).float()
    return 1 - F.max_pool2d(covered, 3, 1, 1)


def blur(frames: Tensor, width: float) -> Tensor:
    down, across = (_gaussian(size, width, frames.device) for size in frames.shape[-2:])
    return down @ (frames @ across)


@cache
def _gaussian(size: int, width: float, device: torch.device) -> Tensor:
    apart = (torch.arange(size, device=device)[:, None] - torch.arange(size, device=device)) / width
    return torch.exp(-0.5 * apart.clamp(-4, 4).square()) * (apart.abs() < 4)


@lru_cache(256)
def _shrinking(size: int, smaller: int, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(size)[None, None], (size, smaller), mode="bilinear", antialias=True)[0, 0].to(device)
