"""Sets of codewords as bits, many at a time.

P sets are a (B, P) int32 tensor: word w is bit `w % 32` of lane `w // 32`. A union is then one `|` for 32 words.
"""

import torch
from torch import Tensor

LANE = 32
_CPU_LANES = 2


def lanes_for(words: int) -> int:
    return -(-words // LANE)


def pack(members: Tensor, words: int) -> Tensor:
    """(B, P) sets from (P, K) words, none twice in a row. Values of `words` or more are padding."""
    bits = (members < words).int() << (members % LANE).int()
    sets = bits.new_zeros(lanes_for(words), len(members))
    return sets.scatter_add_(0, (members.long() // LANE).clamp_max_(len(sets) - 1).T, bits.T)


def count_bits(lanes: Tensor) -> Tensor:
    """The set bits of each int32, summed in pairs, then nibbles, then bytes: torch has no such operation."""
    lanes = lanes - (lanes >> 1).bitwise_and_(0x55555555)
    lanes = (lanes >> 2).bitwise_and_(0x33333333).add_(lanes.bitwise_and_(0x33333333))
    lanes = lanes.add_(lanes >> 4).bitwise_and_(0x0F0F0F0F)
    return lanes.mul_(0x01010101).bitwise_right_shift_(24)


def sizes(sets: Tensor) -> Tensor:
    """(P,) how many words each set holds."""
    return count_bits(sets).sum(0, dtype=torch.int32)


def smallest(sets: Tensor, count: int) -> Tensor:
    """Each of (B, P) sets, cut down to its `count` smallest words."""
    held = count_bits(sets)
    room = torch.empty_like(held)
    room[0] = count
    for lane in range(1, len(sets)):
        torch.sub(room[lane - 1], held[lane - 1], out=room[lane])
    # A sign bit spread over the lane is a mask, and much cheaper than `where`.
    overflows = (room - held) >> 31
    is_cut = overflows & ~(room >> 31)
    cut, cut_room = ((part & is_cut).sum(0, dtype=torch.int32) for part in (sets, room))

    # At most one lane of a set is cut in two; bisect for how many of its low bits stay.
    width, ones = torch.zeros_like(cut), torch.full_like(cut, -1)
    for step in (16, 8, 4, 2, 1):
        too_many = (cut_room - count_bits(cut & ~(ones << (width + step)))) >> 31
        width += ~too_many & step
    return sets & (~overflows | (is_cut & ~(ones << width)))


class Ranges:
    """P ranges of sets: range p holds `lengths[p]` >= 1 sets from the p-th on.

    Unions over 1, 2, 4... sets come from doubling, and any range is two of those that overlap.
    """

    def __init__(self, lengths: Tensor) -> None:
        levels = torch.frexp(lengths.float()).exponent.long() - 1
        self._lowest, self._highest = (int(level) for level in levels.aminmax())
        positions = torch.arange(len(lengths), device=lengths.device)
        self._extent = int((positions + lengths).max())
        self._head = (levels - self._lowest) * self._extent + positions
        self._tail = self._head + lengths - (1 << levels)

    def unions(self, sets: Tensor) -> Tensor:
        """(B, P) the union of each range of (B, M) sets, which must hold all ranges."""
        sets = sets[:, : self._extent]
        table = sets.new_empty(len(sets), self._highest - self._lowest + 1, self._extent)
        if self._lowest == 0:
            table[:, 0] = sets
        for level in range(1, self._highest + 1):
            half = 1 << (level - 1)
            row = table[:, level - self._lowest, : sets.shape[1] - half] if level >= self._lowest else None
            sets = torch.bitwise_or(sets[:, :-half], sets[:, half:], out=row)
        table = table.flatten(1)
        head, tail = (table.gather(1, places.expand(len(sets), -1)) for places in (self._head, self._tail))
        return head.bitwise_or_(tail)

    def union_sizes(self, sets: Tensor) -> Tensor:
        """(P,) the same as `sizes(unions(sets))`, a few lanes at a time so that a CPU works within its cache."""
        parts = sets.split(_CPU_LANES) if sets.is_cpu else [sets]
        return torch.stack([sizes(self.unions(part)) for part in parts]).sum(0, dtype=torch.int32)
