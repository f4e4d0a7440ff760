"""The fingerprints of several videos, joined into a few large tensors.

A fingerprint is any set of named tensors whose first dimension may differ between videos. Names that begin with
`postings.` form an inverted file: a shard sorts them by `postings.key` (int64) across all of its videos, and
`postings.row` (int32) says which moment of its video each came from.

Names that begin with `sound.` are a section of their own, with its own inverted file. A video may lack either section.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from vcd_torch.index.catalogue import ShardFile

Tensors = dict[str, Tensor]

POSTINGS = "postings."
KEY, ROW = "postings.key", "postings.row"
OFFSETS = "offsets."
PICTURES, SOUND = SECTIONS = "", "sound."


@dataclass(frozen=True)
class Shard:
    tensors: Tensors
    """The videos' tensors end to end, and for each an `offsets.NAME` (V + 1,). Rows count on through the videos."""

    @classmethod
    def of_video(cls, fingerprint: Tensors) -> "Shard":
        """Not yet sorted: pass it through `merge`."""
        tensors = {name: tensor.cpu() for name, tensor in fingerprint.items()}
        for section in SECTIONS:
            for name, tensor in section_of(fingerprint, section).items():
                if name == ROW:
                    tensors[section + OFFSETS + name] = torch.tensor([0, int(tensor.max()) + 1 if len(tensor) else 0])
                elif not name.startswith(POSTINGS):
                    tensors[section + OFFSETS + name] = torch.tensor([0, len(tensor)])
        return cls(tensors)

    @classmethod
    def of_sections(cls, sections: Mapping[str, "Shard | None"]) -> "Shard":
        """Of the same videos."""
        parts = {section: shard.tensors for section, shard in sections.items() if shard}
        return Shard({section + name: data for section, own in parts.items() for name, data in own.items()})

    @classmethod
    def of_videos(cls, fingerprints: Iterable[Tensors]) -> "Shard":
        return cls.merge([cls.of_video(fingerprint) for fingerprint in fingerprints])

    @classmethod
    def merge(cls, shards: Sequence["Shard"]) -> "Shard":
        for shard in shards:
            shard.check()
        merged = {}
        for section in SECTIONS:
            parts = [shard.section(section) for shard in shards]
            if model := next(filter(None, parts), None):
                filled = [part or model._blank(len(shard)) for part, shard in zip(parts, shards, strict=True)]
                merged[section] = cls._merge_section(filled)
        return cls.of_sections(merged)

    @classmethod
    def _merge_section(cls, shards: Sequence["Shard"]) -> "Shard":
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

    def __bool__(self) -> bool:
        """Also without videos."""
        return True

    def __len__(self) -> int:
        return (
            len(next(data for name, data in self.tensors.items() if name.removeprefix(SOUND).startswith(OFFSETS))) - 1
        )

    def section(self, section: str) -> "Shard | None":
        """Its tensors without their prefix, if any video has them."""
        if section not in self._sections:
            tensors = section_of(self.tensors, section)
            if tensors.keys() == self.tensors.keys():
                return self
            self._sections[section] = self._as_section(section) if tensors else None
        return self._sections[section]

    def has_sound(self, slot: int) -> bool:
        """Whether a video's sound was read, even if it proved to have none."""
        return (sound := self.section(SOUND)) is not None and sound.holds("tracks", slot)

    def holds(self, name: str, slot: int) -> bool:
        """Whether a video has any rows of a tensor."""
        return OFFSETS + name in self.tensors and bool(self.offsets(name)[slot : slot + 2].diff())

    @property
    def file(self) -> ShardFile | None:
        """The one that it was read from."""
        return None

    @property
    def folder(self) -> Path | None:
        """That of the index which has this file."""
        return None

    def check(self) -> None:
        """Call this before reading `tensors` directly. A shard that was read from a file may prove damaged."""

    def equals(self, other: "Shard") -> bool:
        """In their pictures, or for audio files in their sound."""
        ours, theirs = (
            next((part.tensors for part in map(shard.section, SECTIONS) if part and not part._is_blank()), {})
            for shard in (self, other)
        )
        return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in theirs)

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
    def _sections(self) -> dict[str, "Shard | None"]:
        return {}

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
        parts = {section: self.section(section) for section in SECTIONS}
        return self.of_sections({section: part._keep_section(slots) for section, part in parts.items() if part})

    def _keep_section(self, slots: Sequence[int]) -> "Shard":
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

    def _as_section(self, section: str) -> "Shard":
        return Shard(section_of(self.tensors, section))

    def _blank(self, count: int) -> "Shard":
        """The same section for so many videos that lack it."""
        none = torch.zeros(count + 1, dtype=torch.long)
        return Shard({name: none if name.startswith(OFFSETS) else data[:0] for name, data in self.tensors.items()})

    def _is_blank(self) -> bool:
        return not any(len(self.tensors[name]) for name in self._names())

    def _names(self) -> list[str]:
        return [name for name in self.tensors if not name.startswith(OFFSETS)]


def find_postings(columns: Tensors, row_offsets: Tensor, find: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensors:
    """Those at the places that `find` gives for the keys: without their prefix, and with their `probe` and `slot`."""
    probe, at = find(columns[KEY])
    hits = {name.removeprefix(POSTINGS): column.index_select(0, at) for name, column in columns.items()}
    slot = torch.searchsorted(row_offsets, hits["row"], right=True) - 1
    return hits | {"probe": probe, "slot": slot, "row": hits["row"] - row_offsets[slot]}


def section_of[Value](named: Mapping[str, Value], section: str) -> dict[str, Value]:
    """What belongs to it, without the prefix."""
    return {
        name.removeprefix(section): value for name, value in named.items() if name.startswith(SOUND) == bool(section)
    }


def _offsets(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
