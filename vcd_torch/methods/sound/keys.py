"""Packs a described point into one sortable 64-bit key.

From the top: the signs of its projected patch, the most lasting first, and then its band. The first few signs name a
cell. How many is up to a search, which takes more in a larger library.
"""

import torch
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.index.shard import Tensors

SIGNS, BAND_BITS = 55, 7
_PARTS = 5
_DOUBTED = 8


def project(patches: Tensor, codebook: Tensors) -> Tensor:
    """(..., SIGNS) in units of what an edit does to each."""
    length = torch.linalg.vector_norm(patches, dim=-1, keepdim=True).clamp_min(1e-6)
    return (patches @ codebook["projection"]).div_(length).sub_(codebook["mean"])


def encode(descriptors: Tensor, band: Tensor) -> Tensor:
    """(...,) keys of (..., SIGNS) descriptors."""
    # A float holds a fifth of the signs exactly.
    parts = ((descriptors > 0).float().unflatten(-1, (_PARTS, -1)) * _place_values(band.device)).sum(-1).long()
    return (parts << _part_shifts(band.device)).sum(-1) | band


def probes(descriptors: Tensor, keys: Tensor, cell_signs: int, count: int) -> Tensor:
    """(M, count): each of (M,) keys in the cells where an edit has most likely taken it from."""
    weakest = descriptors[:, :cell_signs].abs().topk(_DOUBTED, largest=False).indices
    flips = ((1 << cell_signs - 1 - weakest).double() @ _flips(count, keys.device)).long()
    return keys[:, None] ^ flips << SIGNS + BAND_BITS - cell_signs


def band_of(keys: Tensor) -> Tensor:
    return keys & (1 << BAND_BITS) - 1


def sign_distance(keys: Tensor, others: Tensor) -> Tensor:
    """In how many signs keys differ."""
    bits = (keys ^ others).bitwise_right_shift_(BAND_BITS)
    bits -= (bits >> 1).bitwise_and_(0x5555555555555555)
    bits = (bits >> 2).bitwise_and_(0x3333333333333333).add_(bits.bitwise_and_(0x3333333333333333))
    return bits.add_(bits >> 4).bitwise_and_(0x0F0F0F0F0F0F0F0F).mul_(0x0101010101010101).bitwise_right_shift_(56)


@constant
def _flips(count: int) -> Tensor:
    """(_DOUBTED, count): the likeliest sets of signs to have flipped, where the first sign is the least certain."""
    sets = (torch.arange(1 << _DOUBTED) >> torch.arange(_DOUBTED)[:, None] & 1).double()
    return sets[:, ((torch.arange(_DOUBTED) + 1.5).double() @ sets).argsort(stable=True)[:count]]


@constant
def _place_values() -> Tensor:
    return 2.0 ** torch.arange(SIGNS // _PARTS - 1, -1, -1)


@constant
def _part_shifts() -> Tensor:
    return BAND_BITS + SIGNS // _PARTS * torch.arange(_PARTS - 1, -1, -1)
