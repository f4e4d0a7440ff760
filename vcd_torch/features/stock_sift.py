"""Kornia's whole SIFT pipeline, as it comes: far slower than `extract_points`, and there to compare with."""

from functools import cache

import torch
from kornia.feature import SIFTFeatureScaleSpace
from torch import Tensor

# Its scale space takes some 50 MB for each frame.
_BATCH = 4
# Kornia fills its places with whatever extrema it has, down to rounding noise on a blank frame.
_FAINTEST = 1e-3


def stock_sift(frames: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(N, count, 128) descriptors of (N, H, W) frames with values up to 255, and (N, count) which are real points."""
    sift = _pipeline(count, frames.device)
    with torch.no_grad():
        _, responses, descriptors = zip(*(sift(batch[:, None] / 255) for batch in frames.split(_BATCH)), strict=True)
    return torch.cat(descriptors), torch.cat(responses).abs() > _FAINTEST


@cache
def _pipeline(count: int, device: torch.device) -> torch.nn.Module:
    with torch.inference_mode(False):  # its buffers outlive the mode of the first caller
        return SIFTFeatureScaleSpace(count, device=device).to(device).eval()
