"""Tells the pictures of HEVC that only seem to be disposable.

A picture that is marked as no reference is none within its own temporal layer: a higher layer may still need it.
FFmpeg skips by that mark alone, which is safe only in the highest layer.
"""

import re
from collections.abc import Iterator

import av

# Types of NAL unit: those below the first are slices of pictures.
_FIRST_OTHER, _SEQUENCE_SETTINGS = 32, 33
_START_CODE = re.compile(b"\0\0\1")
# In an `hvcC` header: how many bytes of length stand before a packet's units, and how many lists of units follow.
_LENGTH_AT, _LISTS_AT = 21, 22


class Sublayers:
    """Is shown every packet of a stream, in order."""

    def __init__(self, header: bytes) -> None:
        self._highest: int | None = None
        self._read_header(header)

    def may_be_needed(self, packet: av.Packet) -> bool:
        """Whether a higher layer than the packet's may exist."""
        if packet.has_sidedata("new_extradata"):
            self._read_header(bytes(packet.get_sidedata("new_extradata")))
        for unit in _units(memoryview(packet), self._length_bytes):
            self._note(unit)
            if len(unit) > 2 and unit[0] >> 1 < _FIRST_OTHER:  # all slices of a picture are in one layer
                return self._highest is None or (unit[1] & 7) - 1 < self._highest
        return True

    def _read_header(self, header: bytes) -> None:
        has_lists = len(header) > _LISTS_AT and not header.startswith((b"\0\0\1", b"\0\0\0\1"))
        self._length_bytes = (header[_LENGTH_AT] & 3) + 1 if has_lists else 0
        for unit in _listed_units(memoryview(header)) if has_lists else _units(memoryview(header), 0):
            self._note(unit)

    def _note(self, unit: memoryview) -> None:
        if len(unit) > 2 and unit[0] >> 1 == _SEQUENCE_SETTINGS:
            self._highest = max(self._highest or 0, unit[2] >> 1 & 7)  # sps_max_sub_layers_minus1


def _units(data: memoryview, length_bytes: int) -> Iterator[memoryview]:
    """The data from the start of each unit. Without lengths, start codes stand between them."""
    if not length_bytes:
        yield from (data[code.end() :] for code in _START_CODE.finditer(data))
        return
    while len(data) > length_bytes:
        yield data[length_bytes:]
        data = data[length_bytes + int.from_bytes(data[:length_bytes]) :]


def _listed_units(header: memoryview) -> Iterator[memoryview]:
    """Each list is a type, a count, and that many units after two bytes of length."""
    rest = header[_LISTS_AT + 1 :]
    for _ in range(header[_LISTS_AT]):
        count, rest = int.from_bytes(rest[1:3]), rest[3:]
        for _ in range(min(count, len(rest))):
            yield rest[2:]
            rest = rest[2 + int.from_bytes(rest[:2]) :]
