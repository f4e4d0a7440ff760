"""A shard that another process has mapped. A search asks it there, and finds just what it would find here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from torch import Tensor

from vcd_torch.index.postings import Cells, Nearby
from vcd_torch.index.shard import KEY, OFFSETS, Shard, Tensors, section_of


class Address(NamedTuple):
    name: str
    section: str | None = None
    """`None` for all of the shard."""


class Holder(Protocol):
    def look_up(self, shards: Sequence[Address], lookup: Nearby | Cells) -> Callable[[], list[Tensors]]:
        """Sends the question at once. The function waits for what `find_postings` gives in each shard."""

    def part(self, shard: Address, name: str, slot: int) -> Tensor: ...

    def keep(self, shard: Address, slots: Sequence[int]) -> Tensors: ...


@dataclass(frozen=True)
class RemoteShard(Shard):
    """Its `tensors` have shapes and no data."""

    holder: Holder
    address: Address

    def holds(self, name: str, slot: int) -> bool:
        return OFFSETS + name in self.tensors and bool(len(self.part(name, slot)))

    def part(self, name: str, slot: int) -> Tensor:
        return self.holder.part(self.address, name, slot)

    def keep(self, slots: Sequence[int]) -> Shard:
        return Shard(self.holder.keep(self.address, slots))

    def _as_section(self, section: str) -> Shard:
        return replace(self, tensors=section_of(self.tensors, section), address=Address(self.address.name, section))


def look_up_elsewhere(shards: Iterable[Shard], lookup: Nearby | Cells) -> dict[int, Tensors]:
    """By their positions, the hits in those that are remote. Each holder is asked once, and all work at once."""
    by_holder: dict[Holder, dict[int, Address]] = defaultdict(dict)
    for position, shard in enumerate(shards):
        if isinstance(shard, RemoteShard) and KEY in shard.tensors:
            by_holder[shard.holder][position] = shard.address
    asked = [(own, holder.look_up(list(own.values()), lookup)) for holder, own in by_holder.items()]
    return {position: hits for own, answer in asked for position, hits in zip(own, answer(), strict=True)}
