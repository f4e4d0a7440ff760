"""Changes the pixels of a query. Frames are (N, 3, H, W) uint8 RGB, channels last in memory, and may be overwritten."""

from collections.abc import Callable, Iterator
from itertools import islice

import kornia
import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as vision

from vcd_torch.evaluation.queries.edits import Edit
from vcd_torch.video.frames import Pixels

_NOISE_FRAMES = 4
_LOGO_CELLS = (3, 5)


class Effects:
    """One query's edit, applied to its batches in order."""

    def __init__(self, edit: Edit, seed: int, backdrop: Iterator[Pixels]) -> None:
        """`backdrop` yields an (H, W, 3) frame for each frame of an inset."""
        self._effect, self._amount, self._backdrop = edit.effect, edit.amount, backdrop
        self._random = np.random.default_rng(seed)
        self._kept: Tensor | None = None  # what an effect carries from one batch to the next

    def __call__(self, frames: Tensor) -> Tensor:
        return getattr(self, self._effect)(frames) if self._effect else frames

    def brightness(self, frames: Tensor) -> Tensor:
        return _regrade(frames, lambda ramp: vision.adjust_brightness(ramp, self._amount))

    def contrast(self, frames: Tensor) -> Tensor:
        return _regrade(frames, lambda ramp: vision.adjust_contrast(ramp, self._amount))

    def gamma(self, frames: Tensor) -> Tensor:
        return _regrade(frames, lambda ramp: vision.adjust_gamma(ramp, self._amount))

    def noise(self, frames: Tensor) -> Tensor:
        _, _, height, width = frames.shape
        size, reach = height * width * 3, round(255 * self._amount)
        # Drawing fresh numbers for every frame would cost more than encoding it, so frames take windows of one strip.
        if self._kept is None:
            self._kept = torch.from_numpy(self._random.integers(-reach, reach + 1, _NOISE_FRAMES * size, np.int16))
        for frame, first in zip(frames, self._random.integers(len(self._kept) - size, size=len(frames)), strict=True):
            grain = self._kept[first : first + size].view(height, width, 3).permute(2, 0, 1)
            frame.copy_((grain + frame).clamp_(0, 255))
        return frames

    def crop(self, frames: Tensor) -> Tensor:
        height = frames.shape[2]
        bar = round(height * self._amount / 2)
        frames[:, :, :bar] = frames[:, :, height - bar :] = 0
        return frames

    def zoom(self, frames: Tensor) -> Tensor:
        size = list(frames.shape[2:])
        return vision.center_crop(vision.resize(frames, [2 * round(side * self._amount / 2) for side in size]), size)

    def letterbox(self, frames: Tensor) -> Tensor:
        _, _, height, width = frames.shape
        bar = round(height * (1 - self._amount) / 2)
        return _paste(vision.resize(frames, [height - 2 * bar, width]), torch.zeros_like(frames), bar, 0)

    def shift(self, frames: Tensor) -> Tensor:
        _, _, height, width = frames.shape
        down, right = round(height * self._amount), round(width * self._amount)
        return _paste(frames[:, :, : height - down, : width - right], torch.zeros_like(frames), down, right)

    def blur(self, frames: Tensor) -> Tensor:
        side = 2 * round(2 * self._amount) + 1
        for frame in frames:  # one at a time stays in the cache
            blurred = kornia.filters.gaussian_blur2d(frame[None].float(), side, (self._amount, self._amount))
            frame.copy_(blurred[0].round_())
        return frames

    def occlusion(self, frames: Tensor) -> Tensor:
        _, _, height, width = frames.shape
        if self._kept is None:
            cells = torch.from_numpy(self._random.integers(0, 256, (3, *_LOGO_CELLS), np.uint8))
            size = [round(side * self._amount**0.5) for side in (height, width)]
            self._kept = vision.resize(cells, size, vision.InterpolationMode.NEAREST)
        return _paste(self._kept, frames, height // 10, width // 10)

    def inset(self, frames: Tensor) -> Tensor:
        _, _, height, width = frames.shape
        small = vision.resize(frames, [round(height * self._amount), round(width * self._amount)])
        behind = torch.from_numpy(np.stack(list(islice(self._backdrop, len(frames))))).permute(0, 3, 1, 2)
        return _paste(small, behind, height // 10, width - width // 10 - small.shape[3])

    def flip(self, frames: Tensor) -> Tensor:
        return vision.horizontal_flip(frames)

    def drop(self, frames: Tensor) -> Tensor:
        for frame, dropped in zip(frames, self._random.random(len(frames)) < self._amount, strict=True):
            if dropped and self._kept is not None:
                frame.copy_(self._kept)
            self._kept = frame
        return frames


def _regrade(frames: Tensor, adjust: Callable[[Tensor], Tensor]) -> Tensor:
    """Adjusts the 256 levels once, and looks every pixel up."""
    table = adjust(torch.arange(256, dtype=torch.uint8).view(1, 1, 256)).numpy().tobytes()
    pixels = frames.permute(0, 2, 3, 1).numpy()
    return (
        torch.from_numpy(np.frombuffer(bytearray(pixels.data).translate(table), np.uint8))
        .view(pixels.shape)
        .permute(0, 3, 1, 2)
    )


def _paste(insets: Tensor, frames: Tensor, top: int, left: int) -> Tensor:
    frames[:, :, top : top + insets.shape[-2], left : left + insets.shape[-1]] = insets
    return frames
