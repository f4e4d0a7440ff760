"""Hoad and Zobel's measure of motion: how far the lightest and the darkest pixels move between frames."""

import torch
from torch import Tensor

SHARE = 0.05
_LEVELS = 256


def centroids(frames: Tensor) -> Tensor:
    """(N, 2, 2): x and y of the darkest, then of the lightest 5% of (N, H, W) uint8 frames, in diagonals.

    The pixels of the grey level that straddles the 5% mark all count in part, so their order does not matter.
    """
    count, height, width = frames.shape
    levels = frames.flatten(1).long()
    pixels = torch.zeros(count, _LEVELS, device=frames.device)
    pixels.scatter_add_(1, levels, pixels.new_ones(1).expand_as(levels))
    quota, up_to = SHARE * height * width, pixels.cumsum(1)
    ahead = torch.stack([up_to - pixels, height * width - up_to], dim=1)
    share = ((quota - ahead) / pixels.clamp_min(1)[:, None]).clamp_(0, 1)
    weights = share.gather(2, levels[:, None].expand(-1, 2, -1)).view(count, 2, height, width)
    x, y = (torch.arange(side, device=frames.device) + 0.5 for side in (width, height))
    sums = torch.stack([(weights.sum(2) * x).sum(2), (weights.sum(3) * y).sum(2)], dim=2)
    return sums / (quota * (height**2 + width**2) ** 0.5)


def centroid_distances(places: Tensor) -> Tensor:
    """(N,) how far both of (N, 2, 2) centroids moved since the frame before, summed; 0 for the first frame."""
    return places.diff(dim=0, prepend=places[:1]).norm(dim=2).sum(1)
