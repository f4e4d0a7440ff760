"""Shrinks frames that are tensors to what the decoder would have given. torch is loaded on first use."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from vcd_torch.video.arrays import ValueRange
from vcd_torch.video.frames import View

if TYPE_CHECKING:
    from torch import Tensor

# On a CPU a batch should stay in the cache; on a GPU it should leave the memory to the user's model.
_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 1 << 19, 1 << 24
# BT.601 at full range, as FFmpeg turns RGB into Y, Cb and Cr.
_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


def shrink_frames(data: Any, numbers: list[int], value_range: ValueRange, view: View, device: str) -> "Tensor":
    """(N, h, w) or (N, 3, h, w) uint8 from these frames of (T, C, H, W) data. Those on the CPU go to `device` first."""
    import torch

    height, width = data.shape[2:]
    distinct, repeats = np.unique(numbers, return_inverse=True)
    home = torch.device(device) if getattr(data, "is_cpu", True) else data.device
    shrink, on_cpu = Shrinker(height, width, view, value_range, home), home.type == "cpu"
    count = max(1, (_CPU_BATCH_PIXELS if on_cpu else _GPU_BATCH_PIXELS) // (height * width))
    parts: list[Tensor] = []
    waiting: list[Tensor] = []
    for first in range(0, len(distinct), count):
        frames = _take(data, distinct[first : first + count].tolist()).to(home)
        waiting.append(_reduced(frames, *shrink.size) if on_cpu and frames.dtype == torch.uint8 else frames)
        # Reduced frames make up batches of their own.
        if 2 * len(waiting) * waiting[0][:, 0].numel() > _CPU_BATCH_PIXELS or first + count >= len(distinct):
            parts.append(shrink(torch.cat(waiting) if len(waiting) > 1 else waiting[0]))
            waiting.clear()
    return torch.cat(parts) if len(distinct) == len(numbers) else torch.cat(parts)[repeats.tolist()]


class Shrinker:
    """Averages over the area of each new pixel, as FFmpeg's scaler does for decoded frames."""

    def __init__(self, height: int, width: int, view: View, value_range: ValueRange, device: Any) -> None:
        import torch

        self.size, self._colour, self._value_range = view.size(width / height), view.colour, value_range
        self._mixing = torch.tensor(_YCBCR[: 3 if view.colour else 1], dtype=torch.float32, device=device)
        self._taps: dict[tuple[int, int, int], tuple[Tensor, Tensor]] = {}

    def __call__(self, frames: "Tensor") -> "Tensor":
        """(N, C, H, W) frames of any size and type become (N, h, w) or (N, 3, h, w) uint8."""
        (height, width), (black, white) = self.size, self._value_range
        if frames.stride(1) == 1 < frames.shape[1]:  # channels are last in memory, and cheapest left there
            rows = self._with_rows(frames.permute(0, 2, 3, 1).flatten(2).float(), height)
            planes = rows.unflatten(2, (-1, frames.shape[1])).permute(0, 3, 1, 2)
        else:
            planes = self._with_rows(frames.float(), height)
        if frames.shape[1] == 3:
            planes = self._mixing.expand(len(planes), -1, -1).bmm(planes.flatten(2)).unflatten(2, planes.shape[2:])
        else:  # on CUDA, a `bmm` of inner size 1 would need a C compiler
            planes = planes * self._mixing.sum(1)[:, None, None]
        planes = self._with_rows(planes.mT, width).mT
        planes[:, 0] -= black
        planes *= 255 / (white - black)
        planes[:, 1:] += 128
        small_frames = planes.round_().clamp_(0, 255).byte().contiguous()
        return small_frames if self._colour else small_frames[:, 0]

    def _with_rows(self, planes: "Tensor", rows: int) -> "Tensor":
        """(..., H, W) becomes (..., rows, W). A matrix product would spend nearly all of its time on zeros."""
        from torch.nn.functional import embedding_bag

        if planes.shape[-2] == rows:
            return planes
        if (sizes := (math.prod(planes.shape[:-2]), planes.shape[-2], rows)) not in self._taps:
            self._taps[sizes] = _taps(*sizes, planes.device)
        sources, shares = self._taps[sizes]
        summed = embedding_bag(sources, planes.contiguous().flatten(0, -2), mode="sum", per_sample_weights=shares)
        return summed.unflatten(0, (*planes.shape[:-2], rows))


def _taps(planes: int, rows: int, new_rows: int, device: Any) -> tuple["Tensor", "Tensor"]:
    """(planes * new_rows, K) the old rows that make up each new one, and their shares. Growing interpolates."""
    import torch

    step = rows / new_rows
    reach = max(step, 1) / 2
    centres = (torch.arange(new_rows, dtype=torch.float32, device=device)[:, None] + 0.5) * step
    count = int(step) if rows % new_rows == 0 else math.ceil(step) + 1
    sources = (centres - reach).floor().long() + torch.arange(count, device=device)
    shares = ((centres + reach - sources).clamp(0, 1) - (centres - reach - sources).clamp(0, 1)) / (2 * reach)
    sources = sources.clamp(0, rows - 1) + rows * torch.arange(planes, device=device)[:, None, None]
    return sources.flatten(0, 1), shares.repeat(planes, 1)


def _take(data: Any, numbers: list[int]) -> "Tensor":
    """Evenly spaced frames are not copied, unless torch cannot share the array."""
    import torch

    even = range(numbers[0], numbers[-1] + 1, numbers[1] - numbers[0] if len(numbers) > 1 else 1)
    frames = data[even.start : even.stop : even.step] if numbers == list(even) else data[numbers]
    if not isinstance(frames, np.ndarray):
        return frames
    shareable = frames.flags.writeable and frames.dtype.isnative and min(frames.strides) >= 0
    return torch.from_numpy(frames if shareable else frames.astype(frames.dtype.newbyteorder("=")))


def _reduced(frames: "Tensor", height: int, width: int) -> "Tensor":
    """Smaller (N, C, H, W) uint8 frames, from kernels that spare the CPU the conversion of every pixel to a float."""
    import av
    import torch

    from vcd_torch.video.decoding.scaling import Scaler

    ratio = min(frames.shape[2] / height, frames.shape[3] / width)
    if ratio >= 2 and frames.stride(3) == 1 and frames.stride(2) >= frames.shape[3]:
        scale = Scaler(colour=False)
        planes = (av.VideoFrame.from_numpy_buffer(plane, "gray") for frame in frames.numpy() for plane in frame)
        small = np.stack([scale(plane, height, width) for plane in planes])
        return torch.from_numpy(small).unflatten(0, frames.shape[:2])
    if ratio >= 5:
        # This filter is softer than an average, so it leaves the last step to the shrinker.
        last = 3 if ratio >= 12 else 2
        return torch.nn.functional.interpolate(frames, (last * height, last * width), mode="bilinear", antialias=True)
    return frames
