"""Frames become SIFT descriptors and bags of words; and how the words are learnt and numbered, which is their hash."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.codebook import nearest_words
from vcd_torch.features.lbg import lbg
from vcd_torch.features.points import extract_points
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.minhash.settings import DescribeSettings, TrainSettings

AREAS = {"hessian": 192 * 108, "kornia": 320 * 240}
_LEVELS = 3
_BLACK = 24
# Weaker points than those that are stored give the codebook more to learn from, and its rare words.
_OVERSAMPLING = 4


def without_bars(frames: Tensor) -> Tensor:
    """(N, H, W) frames with any black bars at their sides painted over by the nearest line inside them.

    The edge of a bar is the strongest contrast in most frames, and would take many of their few points.
    """
    for axis in (1, 2):
        is_lit = (frames.amax(3 - axis) > _BLACK).byte()
        size = frames.shape[axis]
        # One line further in, since scaling blends a bar with its neighbour.
        before, after = (bar + bar.sign() for bar in (is_lit.argmax(1), is_lit.flip(1).argmax(1)))
        lines = torch.arange(size, device=frames.device).clamp(before[:, None], size - 1 - after[:, None])
        frames = frames.gather(axis, lines.clamp_min_(0).unsqueeze(3 - axis).expand_as(frames))
    return frames


def rescaled(frames: Tensor, scale: float) -> Tensor:
    """(N, H, W) uint8 frames with sides that are `scale` times as long."""
    if scale == 1:
        return frames
    return F.interpolate(frames[None].float(), scale_factor=scale, mode="bilinear", antialias=True)[0].round_().byte()


def sift_descriptors(frames: Tensor, settings: DescribeSettings, points: int) -> tuple[Tensor, Tensor]:
    """(N, K, 128) descriptors of (N, H, W) frames, K <= `points`, and (N, K) which of them are real."""
    frames = without_bars(frames)
    if settings.extractor == "kornia":
        from vcd_torch.features.stock_sift import stock_sift

        return stock_sift(frames, points)
    found = extract_points(frames, [len(range(level, points, _LEVELS)) for level in range(_LEVELS)])
    return found.descriptor, found.valid


def bags_of_words(descriptors: Tensor, valid: Tensor, codewords: Tensor, points: int) -> Tensor:
    """(N, points) int16: each frame's histogram as its words in rising order, padded with the number of codewords."""
    words = torch.full((len(valid), points), len(codewords), dtype=torch.int16, device=valid.device)
    words[:, : valid.shape[1]][valid] = nearest_words(descriptors[valid], codewords)[1][:, 0].short()
    return words.sort(1).values


def descriptor_samples(frames: Tensor, settings: DescribeSettings) -> Tensors:
    """`descriptor` (M, 128) from one chunk of (N, H, W) frames, and `chunk` (M,), a checksum that names it."""
    descriptors, valid = sift_descriptors(frames, settings, _OVERSAMPLING * settings.points)
    descriptors = descriptors[valid]
    return {"descriptor": descriptors, "chunk": frames.sum().repeat(len(descriptors))}


def learn_words(samples: Tensors, settings: TrainSettings) -> Tensor:
    """(L, 128) codewords."""
    words = lbg(samples["descriptor"], settings.words, settings.iterations)
    words = words[torch.randperm(len(words), generator=torch.Generator().manual_seed(0)).to(words.device)]
    return rare_first(words, samples) if settings.order == "rare-first" else words


def rare_first(words: Tensor, samples: Tensors) -> Tensor:
    """(L, D) words in order of how many chunks they occur in, so that signatures hold those least likely by chance."""
    nearest = nearest_words(samples["descriptor"], words)[1][:, 0]
    sightings = (samples["chunk"] * len(words) + nearest).unique() % len(words)
    return words[sightings.bincount(minlength=len(words)).argsort(stable=True)]
