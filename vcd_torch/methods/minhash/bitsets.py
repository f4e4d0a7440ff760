"""Sets of codewords as bits, many at a time.

P sets are a (P, B) int64 tensor: word w is bit `w % 64` of lane `w // 64`. A union is then one `|` for 64 words.
"""

import torch
from torch import Tensor

LANE = 64
_BYTES = 0x0101010101010101


def lanes_for(words: int) -> int:
    return -(-words // LANE)


def pack(members: Tensor, words: int) -> Tensor:
    """(P, B) sets from (P, K) words, none twice in a row. Values of `words` or more are padding."""
    bits = (members < words).long() << (members % LANE)
    lanes = lanes_for(words)
    return bits.new_zeros(len(members), lanes).scatter_add_(1, (members.long() // LANE).clamp_max_(lanes - 1), bits)


def count_bits(lanes: Tensor) -> Tensor:
    """The set bits of each int64, summed in pairs, then nibbles, then bytes: torch has no such operation."""
    lanes = lanes - (lanes >> 1).bitwise_and_(0x55 * _BYTES)
    lanes = (lanes >> 2).bitwise_and_(0x33 * _BYTES).add_(lanes.bitwise_and_(0x33 * _BYTES))
    lanes = lanes.add_(lanes >> 4).bitwise_and_(0x0F * _BYTES)
    return lanes.mul_(_BYTES).bitwise_right_shift_(LANE - 8)


def sizes(sets: Tensor) -> Tensor:
    """(P,) how many words each set holds."""
    return count_bits(sets).sum(1)


def smallest(sets: Tensor, count: int) -> Tensor:
    """Each of (P, B) sets, cut down to its `count` smallest words."""
    held = count_bits(sets)
    reached = held.cumsum(1)
    whole = reached <= count
    # Only the first lane that does not fit is cut in two, bit by bit.
    lane = whole.sum(1, keepdim=True).clamp_max_(sets.shape[1] - 1)
    places = torch.arange(LANE, device=sets.device)
    bits = (sets.gather(1, lane) >> places).bitwise_and_(1)
    stays = bits.cumsum(1).add_((reached - held).gather(1, lane)) <= count
    return (sets * whole).scatter_(1, lane, bits.mul_(stays).bitwise_left_shift_(places).sum(1, keepdim=True))


class Ranges:
    """P >= 1 ranges of sets, from their (P,) starts and lengths of at least 1.

    Unions over 1, 2, 4... sets come from doubling, and any range is two of those that overlap.
    """

    def __init__(self, starts: Tensor, lengths: Tensor) -> None:
        levels = (lengths.double().view(torch.int64) >> 52) - 1023  # the exponent of a float is log2, rounded down
        ends = starts + lengths
        self._lowest, self._highest, self.extent = torch.stack([*levels.aminmax(), ends.max()]).tolist()
        rows = (levels - self._lowest) * self.extent
        self._head, self._tail = rows + starts, rows + ends - (1 << levels)

    def unions(self, sets: Tensor) -> Tensor:
        """(P, B) the union of each range of (M, B) sets, or (P,) of (M,) single lanes."""
        sets = sets[: self.extent]
        table = sets.new_empty(self._highest - self._lowest + 1, *sets.shape)
        if self._lowest == 0:
            table[0] = sets
        for level in range(1, self._highest + 1):
            half = 1 << (level - 1)
            row = table[level - self._lowest, : len(sets) - half] if level >= self._lowest else None
            sets = torch.bitwise_or(sets[:-half], sets[half:], out=row)
        table = table.flatten(0, 1)
        return table.index_select(0, self._head).bitwise_or_(table.index_select(0, self._tail))
