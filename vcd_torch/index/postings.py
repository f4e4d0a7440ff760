"""Finds keys among the sorted keys of one shard. Results are (M,) the number of a range, and (M,) a place in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

# Shards share a limit by size, but a small one must keep room for what it has close by.
_LEAST_SHARE = 6
_WIDENING, WIDEST = 8, 1 << 16
_MANY_KEYS = 8192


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
class Nearby:
    """Bounds the work of a lookup whatever the size of the library, by reading only around a key in each range."""

    keys: Tensor
    """(P,)"""
    limit: int
    """About how many postings are read for one range, over all shards."""
    accept: Callable[[Tensor, Tensor], Tensor]
    """Given (M,) sought keys and (M,) stored ones, says which to keep."""
    widest: int = WIDEST
    """Reading stops growing at this many postings for one range."""

    def to(self, device: torch.device) -> "Nearby":
        moved: dict[str, Any] = {name: part.to(device) for name, part in vars(self).items() if isinstance(part, Tensor)}
        return replace(self, **moved)

    def find(self, keys: Tensor, low: Tensor, high: Tensor, share: float) -> tuple[Tensor, Tensor]:
        """In a shard that holds this `share` of all postings.

        Where half of what was read is accepted, more is read: many videos may show the same thing.
        """
        most = max(_LEAST_SHARE, round(self.limit * share))
        asked, sought, found = torch.arange(len(low), device=low.device), self.keys, []
        while True:
            read = _neighbours if most <= 2 * _LEAST_SHARE <= len(keys) else _centred
            probe, at = read(keys, low, high, sought, most)
            kept = self.accept(sought.index_select(0, probe), keys.index_select(0, at)).nonzero()[:, 0]
            probe, at = probe[kept], at[kept]
            saturated = (probe.bincount(minlength=len(asked)) >= most // 2) & (most < self.widest)
            settled = ~saturated[probe]
            found.append((asked[probe[settled]], at[settled]))
            if not len(again := saturated.nonzero()[:, 0]):
                probes, places = zip(*found, strict=True)
                return torch.cat(probes), torch.cat(places)
            asked, sought, low, high, most = asked[again], sought[again], low[again], high[again], most * _WIDENING


def _centred(keys: Tensor, low: Tensor, high: Tensor, near: Tensor, most: int) -> tuple[Tensor, Tensor]:
    start, end = places_in(keys, low), places_in(keys, high)
    crowded = (end - start > most).nonzero()[:, 0]
    centred = places_in(keys, near[crowded]) - most // 2
    start[crowded] = centred.clamp(start[crowded], end[crowded] - most)
    end[crowded] = start[crowded] + most
    return _spread(start, end)


def _neighbours(keys: Tensor, low: Tensor, high: Tensor, near: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """As `_centred` for a small `most`, where reading past a range costs less than finding its two ends."""
    start = (places_in(keys, near) - most // 2).clamp_(0, len(keys) - most)
    around = torch.stack([keys[step:].index_select(0, start) for step in range(most)])
    step, probe = ((around >= low) & (around < high)).nonzero(as_tuple=True)
    return probe, start.index_select(0, probe).add_(step)


def _spread(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    counts = end - start
    probe = torch.repeat_interleave(counts)
    return probe, torch.arange(len(probe), device=start.device) + (end - counts.cumsum(0)).index_select(0, probe)
