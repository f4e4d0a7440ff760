"""Learns the codewords, and numbers them: a word's number is its hash value."""

import torch
from torch import Tensor

from vcd_torch.features.codebook import nearest_words
from vcd_torch.features.lbg import lbg
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.minhash.describing import sift_descriptors
from vcd_torch.methods.minhash.settings import DescribeSettings, TrainSettings

# Weaker points than those that are stored give the codebook more to learn from, and its rare words.
_OVERSAMPLING = 4


def descriptor_samples(pictures: Tensor, settings: DescribeSettings) -> Tensors:
    """`descriptor` (M, 128) from one chunk of (N, H, W) pictures, and `chunk` (M,), a checksum that names it."""
    descriptors, valid = sift_descriptors(pictures, settings, _OVERSAMPLING * settings.points)
    descriptors = descriptors[valid]
    return {"descriptor": descriptors, "chunk": pictures.sum().repeat(len(descriptors))}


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
