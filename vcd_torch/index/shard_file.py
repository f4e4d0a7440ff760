"""A shard as the bytes of a safetensors file, with a checksum for each block.

The safetensors package would copy the shard twice to write it, and does not say which bytes a tensor lies in.
"""

import json
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vcd_torch.index.catalogue import ShardFile
from vcd_torch.index.shard import OFFSETS, POSTINGS, ROW, Shard, section_of

BLOCK_SIZE = 1 << 18
_TYPES = {
    "BOOL": torch.bool, "U8": torch.uint8, "I8": torch.int8, "I16": torch.int16, "I32": torch.int32,
    "I64": torch.int64, "F16": torch.float16, "BF16": torch.bfloat16, "F32": torch.float32, "F64": torch.float64,
}  # fmt: skip
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def encode(name: str, shard: Shard) -> tuple[ShardFile, list[memoryview]]:
    """The pieces of the file, which share the shard's memory."""
    shard.check()
    header, pieces, end = {}, [], 0
    # The widest types go first, which aligns them all.
    for key, tensor in sorted(shard.tensors.items(), key=lambda item: (-item[1].itemsize, item[0])):
        span = [end, end := end + tensor.nbytes]
        header[key] = {"dtype": _TYPE_NAMES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
        if tensor.numel():
            pieces.append(tensor.detach().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    pieces.insert(0, memoryview(len(text).to_bytes(8, "little") + text))
    return ShardFile(name, 8 + len(text) + end, BLOCK_SIZE, _checksums(pieces), len(shard)), pieces


def decode(file: ShardFile, content: Tensor, damaged: Callable[[str], Exception], folder: Path | None) -> Shard:
    """From the (size,) uint8 content of the file, of which this reads the header only."""
    blocks = _Blocks(file, content.numpy().data, damaged, folder)
    try:
        start = 8 + int.from_bytes(blocks.content[:8], "little")
        header = json.loads(bytes(blocks.content[8 : min(start, BLOCK_SIZE)]))
        spans = {name: range(*(start + at for at in facts["data_offsets"])) for name, facts in header.items()}
        tensors = {
            name: content[span.start : span.stop].view(_TYPES[header[name]["dtype"]]).view(header[name]["shape"])
            for name, span in spans.items()
        }
        shard = _CheckedShard(tensors, blocks, spans)
        sound = len(shard) == file.slots and len(file.checksums) == 4 * -(-file.size // file.block_size)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError, StopIteration):
        sound = False
    if not sound:
        raise damaged("has changed")
    return shard


@dataclass
class _Blocks:
    file: ShardFile
    content: memoryview
    damaged: Callable[[str], Exception]
    folder: Path | None
    sound: set[int] = field(default_factory=set)

    def check(self, start: int, stop: int) -> None:
        size = self.file.block_size
        for block in range(start // size, -(-stop // size)):
            if block not in self.sound:
                found = zlib.crc32(self.content[block * size : (block + 1) * size])
                if found.to_bytes(4, "little") != self.file.checksums[4 * block : 4 * block + 4]:
                    raise self.damaged("has changed")
                self.sound.add(block)


@dataclass(frozen=True)
class _CheckedShard(Shard):
    """Compares the checksum of each block before its first use, so that a large index opens without being read."""

    blocks: _Blocks
    spans: dict[str, range]

    @property
    def file(self) -> ShardFile:
        return self.blocks.file

    @property
    def folder(self) -> Path | None:
        return self.blocks.folder

    def check(self) -> None:
        self.blocks.check(0, len(self.blocks.content))

    def offsets(self, name: str) -> Tensor:
        self.blocks.check(0, 1)  # the header
        # Whoever asks which video a posting belongs to may have looked at any posting.
        columns = [column for column in self.spans if column.startswith(POSTINGS)] if name == ROW else []
        for needed in (OFFSETS + name, *columns):
            self.blocks.check(self.spans[needed].start, self.spans[needed].stop)
        return super().offsets(name)

    def part(self, name: str, slot: int) -> Tensor:
        part = super().part(name, slot)
        if part.numel():
            start = int(part.storage_offset()) * part.itemsize
            self.blocks.check(start, start + part.nbytes)
        return part

    def _as_section(self, section: str) -> Shard:
        return _CheckedShard(section_of(self.tensors, section), self.blocks, section_of(self.spans, section))


def _checksums(pieces: Iterable[memoryview]) -> bytes:
    checksums, room = [], 0
    for piece in pieces:
        rest = piece
        while len(rest):
            if not room:
                checksums.append(0)
                room = BLOCK_SIZE
            taken, rest = rest[:room], rest[room:]
            checksums[-1] = zlib.crc32(taken, checksums[-1])
            room -= len(taken)
    return np.array(checksums, "<u4").tobytes()
