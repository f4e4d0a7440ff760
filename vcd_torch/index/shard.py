"""The fingerprints of several videos, joined into a few large tensors.

A fingerprint is any set of named tensors whose first dimension may differ between videos. Names that begin with
`postings.` form an inverted file: a shard sorts them by `postings.key` (int64) across all of its videos, and
`postings.row` (int32) says which moment of its video each came from.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from vcd_torch.index.catalogue import ShardFile

Tensors = dict[str, Tensor]

POSTINGS = "postings."
KEY, ROW = "postings.key", "postings.row"
OFFSETS = "offsets."


@dataclass(frozen=True)
class Shard:
    tensors: Tensors
    """The videos' tensors end to end, and for each an `offsets.NAME` (V + 1,). Rows count on through the videos."""

    @classmethod
    def of_video(cls, fingerprint: Tensors) -> "Shard":
        """Not yet sorted: pass it through `merge`."""
        tensors = {name: tensor.cpu() for name, tensor in fingerprint.items()}
        for name, tensor in list(tensors.items()):
            if name == ROW:
                tensors[OFFSETS + name] = torch.tensor([0, int(tensor.max()) + 1 if len(tensor) else 0])
            elif not name.startswith(POSTINGS):
                tensors[OFFSETS + name] = torch.tensor([0, len(tensor)])
        return cls(tensors)

    @classmethod
    def of_videos(cls, fingerprints: Iterable[Tensors]) -> "Shard":
        return cls.merge([cls.of_video(fingerprint) for fingerprint in fingerprints])

    @classmethod
    def merge(cls, shards: Sequence["Shard"]) -> "Shard":
        for shard in shards:
            shard.check()
        merged: Tensors = {}
        for name in shards[0]._names():
            parts = [shard.tensors[name] for shard in shards]
            if OFFSETS + name in shards[0].tensors:
                merged[OFFSETS + name] = _offsets(torch.cat([shard.offsets(name).diff() for shard in shards]))
            if name == ROW:
                bases = _offsets(torch.stack([shard.offsets(ROW)[-1] for shard in shards])).tolist()
                parts = [rows + base if base else rows for rows, base in zip(parts, bases, strict=False)]
            merged[name] = torch.cat(parts) if len(parts) > 1 else parts[0]
        if KEY in merged:
            order = merged[KEY].argsort(stable=True)
            for name in merged:
                if name.startswith(POSTINGS):
                    merged[name] = merged[name].index_select(0, order)
        return cls(merged)

    def __len__(self) -> int:
        return len(next(tensor for name, tensor in self.tensors.items() if name.startswith(OFFSETS))) - 1

    @property
    def file(self) -> ShardFile | None:
        """The one that it was read from."""
        return None

    def check(self) -> None:
        """Call this before reading `tensors` directly. A shard that was read from a file may prove damaged."""

    def equals(self, other: "Shard") -> bool:
        theirs = other.tensors
        return self.tensors.keys() == theirs.keys() and all(self.tensors[name].equal(theirs[name]) for name in theirs)

    def offsets(self, name: str) -> Tensor:
        return self.tensors[OFFSETS + name]

    def postings(self, device: torch.device) -> Tensors:
        """Kept, so that a library that is opened again after an addition uploads only its new shards."""
        if device not in self._uploaded:
            self.offsets(ROW)  # which checks them
            columns = {name: data for name, data in self.tensors.items() if name.startswith(POSTINGS)}
            self._uploaded[device] = {name: data.to(device) for name, data in columns.items()}
        return self._uploaded[device]

    def bytes_on(self, device: torch.device) -> int:
        """What its postings take up there already."""
        return sum(data.nbytes for data in self._uploaded.get(device, {}).values())

    @cached_property
    def _uploaded(self) -> dict[torch.device, Tensors]:
        return {}

    def part(self, name: str, slot: int) -> Tensor:
        """One video's tensor, without copying it."""
        start, end = self.offsets(name)[slot : slot + 2].tolist()
        return self.tensors[name][start:end]

    def keep(self, slots: Sequence[int]) -> "Shard":
        """The shard with only these videos, given in rising order."""
        self.check()
        if len(slots) == len(self):
            return self
        kept = torch.zeros(len(self), dtype=torch.bool)
        kept[list(slots)] = True
        tensors: Tensors = {}
        for name in self._names():
            if OFFSETS + name not in self.tensors:
                continue
            lengths = self.offsets(name).diff()
            stays = kept.repeat_interleave(lengths)
            tensors[OFFSETS + name] = _offsets(lengths[kept])
            if name == ROW:
                mine = stays[self.tensors[ROW]]
                tensors |= {column: data[mine] for column, data in self.tensors.items() if column.startswith(POSTINGS)}
                tensors[ROW] = (stays.cumsum(0) - 1).int()[tensors[ROW]]
            else:
                tensors[name] = self.tensors[name][stays]
        return Shard(tensors)

    def _names(self) -> list[str]:
        return [name for name in self.tensors if not name.startswith(OFFSETS)]


def _offsets(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
