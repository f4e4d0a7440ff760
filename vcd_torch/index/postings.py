"""Finds keys among the sorted keys of one shard. Results are (M,) the number of a range, and (M,) a place in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from vcd_torch.devices import upload

_LEAST_READ = 6
_MANY_KEYS = 8192
_AT_ONCE = {"cpu": 1 << 15, "cuda": 1 << 25}


def places_in(keys: Tensor, sought: Tensor) -> Tensor:
    """`torch.searchsorted`, which on a CPU waits for memory at each step of each key; here all keys step together."""
    if keys.is_cuda or min(len(keys), len(sought)) < _MANY_KEYS:
        return torch.searchsorted(keys, sought)
    at, left = torch.zeros_like(sought), len(keys)
    while half := left // 2:
        at.add_(keys[half:].index_select(0, at) < sought, alpha=half)
        left -= half
    return at.add_(keys.index_select(0, at) < sought)


def in_ranges(keys: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    return _spread(places_in(keys, low), places_in(keys, high))


@dataclass(frozen=True)
class Within:
    """Accepts the stored keys that are near the sought ones. Unlike a closure, it can be sent to another node."""

    distance: Callable[[Tensor, Tensor], Tensor]
    """A function of a module."""
    most: int

    def __call__(self, sought: Tensor, stored: Tensor) -> Tensor:
        return self.distance(sought, stored) <= self.most


class Nearby(NamedTuple):
    """Bounds the work of a lookup whatever the size of the library, by reading only around a key in its cell."""

    keys: Tensor
    """(P,)"""
    cell_bits: int
    """The keys of a cell differ in this many of their lowest bits."""
    limit: int
    """How many postings of a shard are read for one key."""
    accept: Callable[[Tensor, Tensor], Tensor]
    """Given (M,) sought keys and (M,) stored ones, says which to keep."""

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        sought, most = upload(self.keys, keys.device), max(_LEAST_READ, self.limit)
        low = sought >> self.cell_bits << self.cell_bits
        high, start = low + (1 << self.cell_bits), places_in(keys, sought) - most // 2
        if most <= 2 * _LEAST_READ <= len(keys):
            # Reading past so short a range costs less than finding its two ends.
            start.clamp_(0, len(keys) - most)
            around = torch.stack([keys[step:].index_select(0, start) for step in range(most)], dim=1)
            probe, step = ((around >= low[:, None]) & (around < high[:, None])).nonzero(as_tuple=True)
            at = start.index_select(0, probe).add_(step)
        else:
            first, end = places_in(keys, low), places_in(keys, high)
            start = torch.maximum(torch.minimum(start, end - most), first)
            probe, at = _spread(start, torch.minimum(start + most, end))
        kept = self.accept(sought.index_select(0, probe), keys.index_select(0, at)).nonzero()[:, 0]
        return probe[kept], at[kept]


class Cells(NamedTuple):
    """Reads whole cells, for so many keys that they share them."""

    keys: Tensor
    """(P,) rising."""
    cell_bits: int
    limit: int
    accept: Callable[[Tensor, Tensor], Tensor]
    """All as for `Nearby`."""

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        sought = upload(self.keys, keys.device)
        cells, cell = torch.unique_consecutive(sought >> self.cell_bits, return_inverse=True)
        bounds = torch.searchsorted(keys, torch.stack([cells, cells + 1], dim=1) << self.cell_bits)
        start, end = bounds.index_select(0, cell).T.contiguous()
        if len(crowded := (end - start > self.limit).nonzero()[:, 0]):
            around = torch.searchsorted(keys, sought[crowded]) - self.limit // 2
            start[crowded] = around.clamp(start[crowded], end[crowded] - self.limit)
            end[crowded] = start[crowded] + self.limit
        # On a CPU, what is compared at once should fit in the cache.
        step = max(1, len(sought) * _AT_ONCE[keys.device.type] // max(1, int((end - start).sum())))
        found = [(start[:0], start[:0])]
        for first in range(0, len(sought), step):
            probe, at = _spread(start[first : first + step], end[first : first + step])
            kept = self.accept(sought[first:].index_select(0, probe), keys.index_select(0, at)).nonzero()[:, 0]
            found.append((probe[kept] + first, at[kept]))
        return torch.cat([probe for probe, _ in found]), torch.cat([at for _, at in found])


def _spread(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    counts = end - start
    probe = torch.repeat_interleave(counts)
    return probe, torch.arange(len(probe), device=start.device) + (end - counts.cumsum(0)).index_select(0, probe)
