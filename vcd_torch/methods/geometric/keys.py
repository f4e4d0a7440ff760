"""Packs a described point into one sortable 64-bit key.

From the top: two codewords of 10 bits, one for each half of the projected descriptor, which name one of a million
cells; 32 signs of the residual, which tell neighbours within a cell apart; whether the blob is dark; its level; its
angle. Stored points lie on the first four levels, and `OUTLINE` is added to that of one from the frame's outlines.
"""

import math

import torch
from torch import Tensor

from vcd_torch.features.codebook import nearest_words
from vcd_torch.features.descriptors import mirror_order, negative_order
from vcd_torch.features.points import Points
from vcd_torch.index.shard import Tensors

HALF = 16
_WORD_BITS, _LEVEL_BITS, _ANGLE_BITS = 10, 3, 6
_ANGLES = 1 << _ANGLE_BITS
_CODE_SHIFT = 1 + _LEVEL_BITS + _ANGLE_BITS
CELL_SHIFT = _CODE_SHIFT + 2 * HALF
OUTLINE = 4
# A probe pairs one of the nearest few words for each half, which are sought in so many parts of the codebook.
_CHOICES, _PARTS = 3, 16


def as_bright(points: Points) -> tuple[Tensor, Tensor]:
    """Descriptors and angles with each dark blob turned into its negative, so that a negative video matches too."""
    own = points.descriptor
    negative = own.flatten(0, -2).index_select(1, negative_order(own.device)).view_as(own)
    return negative.where(points.dark[..., None], own), points.angle + math.pi * points.dark


def encode(descriptors: Tensor, codebook: Tensors) -> Tensor:
    """(M,) keys of the cells nearest to (M, 128) descriptors, with the bits of the shape left at zero."""
    return _cells((descriptors - codebook["mean"]) @ codebook["projection"], codebook["words"], 1)[:, 0]


def probe_keys(descriptors: Tensor, codebook: Tensors, probes: int) -> Tensor:
    """(M, 2, probes) as `encode`, for several near cells: of each descriptor as it is, and mirrored."""
    projection = codebook["projection"]
    both = torch.cat([projection, projection[mirror_order(projection.device)]], dim=1)
    projected = torch.addmm(-(codebook["mean"] @ projection).repeat(2), descriptors, both)
    return _cells(projected.view(-1, 2 * HALF), codebook["words"], probes).view(-1, 2, probes)


def _cells(projected: Tensor, vocabularies: Tensor, probes: int) -> Tensor:
    # The halves' signs alternate, so that sorting by key weighs both alike.
    place_values = 4.0 ** torch.arange(HALF - 1, -1, -1, device=projected.device, dtype=torch.float64)
    distances, keys = [], []
    for side, (half, words) in enumerate(zip(projected.split(HALF, dim=1), vocabularies, strict=True)):
        distance, word = nearest_words(half.contiguous(), words, _PARTS if probes > 1 else 1)
        distance, best = distance.topk(min(probes, _CHOICES), largest=False)
        word = word.gather(1, best)
        centres = words.index_select(0, word.flatten()).unflatten(0, word.shape)
        signs = ((half[:, None] > centres).double() @ place_values).long()
        distances.append(distance)
        keys.append(word << (CELL_SHIFT + side * _WORD_BITS) | signs << (_CODE_SHIFT + side))
    nearest = (distances[0][:, :, None] + distances[1][:, None]).flatten(1).topk(probes, largest=False).indices
    return (keys[0][:, :, None] | keys[1][:, None]).flatten(1).gather(1, nearest)


def pack_shape(dark: Tensor, level: Tensor, angle: Tensor) -> Tensor:
    return (dark.long() << _LEVEL_BITS | level) << _ANGLE_BITS | (angle * (_ANGLES / math.tau)).round().long() % _ANGLES


def unpack_shape(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether the blob is dark (0 or 1), its level and its angle."""
    return is_dark(keys), keys >> _ANGLE_BITS & (1 << _LEVEL_BITS) - 1, (keys & _ANGLES - 1) * (math.tau / _ANGLES)


def is_dark(keys: Tensor) -> Tensor:
    """0 or 1"""
    return keys >> (_ANGLE_BITS + _LEVEL_BITS) & 1


def is_outline(stored: Tensor) -> Tensor:
    """0 or 1"""
    return stored >> (_ANGLE_BITS + _LEVEL_BITS - 1) & 1


def code_distance(keys: Tensor, others: Tensor) -> Tensor:
    """In how many signs keys of the same cell differ."""
    # Bits are summed in pairs, fours and bytes, in place: this runs on every posting that a search reads.
    bits = (keys ^ others).bitwise_right_shift_(_CODE_SHIFT).int()
    bits -= (bits >> 1).bitwise_and_(0x55555555)
    bits = (bits >> 2).bitwise_and_(0x33333333).add_(bits.bitwise_and_(0x33333333))
    return bits.add_(bits >> 4).bitwise_and_(0x0F0F0F0F).mul_(0x01010101).bitwise_right_shift_(24)
