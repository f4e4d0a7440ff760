"""The whole way from frames to described points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from vcd_torch.features.batching import in_batches, together
from vcd_torch.features.constants import pair
from vcd_torch.features.descriptors import PATCH, orient, patch_frames, root_sift, sample_patches
from vcd_torch.features.keypoints import detect, pyramid

# On a CPU, a batch should stay in the cache; a GPU wants all that it can get.
_CPU_BATCH_PIXELS = 700_000
_BYTES_A_PIXEL, _BYTES_A_POINT = 40, 10_000


@dataclass(frozen=True)
class Points:
    """K points in each of N frames."""

    position: Tensor
    """(N, K, 2) x and y, in shares of the width and height."""
    level: Tensor
    """(N, K) on which level of the pyramid it was found."""
    angle: Tensor
    """(N, K) radians from x towards y."""
    descriptor: Tensor
    """(N, K, 128)"""
    valid: Tensor
    """(N, K) False where a frame had too few points to fill its places."""
    dark: Tensor
    """(N, K) whether the blob is darker than its surroundings."""

    def flattened(self) -> "Points":
        """As one frame of N * K points."""
        return Points(*(field.flatten(0, 1)[None] for field in vars(self).values()))

    def joined(self, *others: "Points") -> "Points":
        """With the further points of the same frames."""
        fields = zip(*(vars(points).values() for points in (self, *others)), strict=True)
        return Points(*(torch.cat(parts, dim=1) for parts in fields))


def extract_points(frames: Tensor, counts: Sequence[int]) -> Points:
    """From (N, H, W) grey frames with values up to 255, `counts[i]` points on level i. N is at least 1."""
    if frames.is_cuda and not torch.compiler.is_compiling():
        item_bytes = _BYTES_A_PIXEL * frames[0].numel() + _BYTES_A_POINT * sum(counts)
        work = partial(in_batches, partial(_extract, counts=counts), item_bytes=item_bytes)
        # Outside inference mode, a caller may be recording gradients.
        shared = torch.is_inference_mode_enabled()
        return Points(*(together(tuple(counts), work, frames) if shared else work(frames)))
    batches = frames.split(max(8, _CPU_BATCH_PIXELS // frames[0].numel() // 8 * 8)) if frames.is_cpu else [frames]
    return Points(*map(torch.cat, zip(*(_extract(batch, counts) for batch in batches), strict=True)))


def _extract(frames: Tensor, counts: Sequence[int]) -> list[Tensor]:
    """Only what needs a level's pixels is done level by level: for a short clip, each operation costs the same."""
    levels, found = [], []
    for number, (level, count) in enumerate(zip(pyramid(frames, len(counts)), counts, strict=True)):
        if count:
            place, real = detect(level, count)
            shares = place / pair(level.shape[2], level.shape[1], level.device)
            levels.append((level.contiguous(), real.shape[1]))
            found.append((place, shares, torch.full_like(real, number, dtype=torch.long), real))
    pixels, position, numbers, valid = (torch.cat(parts, dim=1) for parts in zip(*found, strict=True))
    angle = orient(levels, pixels)
    patches = sample_patches(levels, patch_frames(pixels, angle))
    centre, surroundings = (patches[..., rim:-rim, rim:-rim].mean((2, 3)) for rim in (PATCH // 2 - 1, PATCH // 2 - 2))
    return [position, numbers, angle, root_sift(patches), valid, centre < surroundings]
