"""The Linde-Buzo-Gray codebook: start from one word, and split and refine until there are enough."""

import torch
from torch import Tensor

from vcd_torch.features.codebook import check_enough, nearest_words, refine_words

_NUDGE = 0.01


def lbg(vectors: Tensor, count: int, iterations: int = 10, seed: int = 0) -> Tensor:
    """(count, D) words for (M, D) vectors, with `iterations` rounds of Lloyd's algorithm after each split."""
    check_enough(len(vectors), count)
    generator = torch.Generator().manual_seed(seed)
    words = vectors.mean(0, keepdim=True)
    spread = vectors.std(0)
    while len(words) < count:
        # All words are split, except in a last round that has no room for that: there the worst go first.
        distances, nearest = nearest_words(vectors, words)
        distortion = words.new_zeros(len(words)).index_add_(0, nearest[:, 0], distances[:, 0])
        order = distortion.argsort(descending=True, stable=True)
        split, kept = words[order[: count - len(words)]], words[order[count - len(words) :]]
        nudge = _NUDGE * spread * torch.randn(split.shape, generator=generator).to(words.device)
        words = refine_words(vectors, torch.cat([split + nudge, split - nudge, kept]), iterations)
    return words
