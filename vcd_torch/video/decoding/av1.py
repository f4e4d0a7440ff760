"""Drops the frames of AV1 that no wanted one depends on. Each header names its references, among eight slots."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import av

from vcd_torch.video.decoding.bits import Bits
from vcd_torch.video.decoding.groups import Packets

# Types of unit, and of frame.
_SEQUENCE, _FRAME_HEADER, _TILES, _FRAME, _REPEATED_HEADER = 1, 3, 4, 6, 7
_KEY, _INTRA, _SWITCH = 0, 2, 3
_SLOTS, _ALL, _EITHER = range(8), 0xFF, 2
_HEADER_BYTES = 64
# Bounds the packets that are held while it is open whether a later frame will need them.
_MOST_HELD = 128


class _Sequence(NamedTuple):
    """What the headers of frames depend on."""

    order_bits: int
    screen_tools: int
    whole_pixels: int


@dataclass(eq=False)
class _Frame:
    references: list["_Frame"] = field(default_factory=list)
    """Empty once it is needed, since they then are too."""
    is_key: bool = False
    is_needed: bool = False


_Units = list[tuple[memoryview, _Frame | None]]
"""Those of a packet, each with the frame that it belongs to."""


def without_unneeded_frames(packets: Packets) -> Packets:
    """From a packet that is damaged or of a rare kind, all go through."""
    stream, held, rest = _Stream(), deque[tuple[av.Packet, _Units]](), iter(packets)
    for packet, wanted in rest:
        try:
            units = stream.read(packet, wanted) if packet else None
        except (ValueError, IndexError):
            units = None
        if packet is None or units is None:
            _need(stream.slots if packet else ())
            yield from (entry for one in held for entry in _needed_part(*one))
            yield packet, wanted
            break
        held.append((packet, units))
        undecided = _unneeded_so_far(stream.slots)
        while held and (len(held) > _MOST_HELD or not any(frame in undecided for _, frame in held[0][1])):
            _need(frame for _, frame in held[0][1] if frame in undecided)
            yield from _needed_part(*held.popleft())
    yield from rest


def _unneeded_so_far(frames: Iterable[_Frame | None]) -> set[_Frame]:
    """Among these and all that they depend on."""
    found, waiting = set(), list(filter(None, frames))
    while waiting:
        if not (frame := waiting.pop()).is_needed and frame not in found:
            found.add(frame)
            waiting += frame.references
    return found


def _need(frames: Iterable[_Frame | None]) -> None:
    for frame in _unneeded_so_far(frames):
        frame.is_needed, frame.references = True, []


def _needed_part(packet: av.Packet, units: _Units) -> Packets:
    kept = [data for data, frame in units if frame is None or frame.is_needed]
    if len(kept) == len(units):
        yield packet, True
    elif any(frame and frame.is_needed for _, frame in units):
        part = av.Packet(b"".join(kept))
        part.pts, part.dts, part.duration = packet.pts, packet.dts, packet.duration
        yield part, True


class _Stream:
    """Follows sections 5.5 and 5.9 of the specification."""

    def __init__(self) -> None:
        self.slots: list[_Frame | None] = [None for _ in _SLOTS]
        self._sequence: _Sequence | None = None

    def read(self, packet: av.Packet, wanted: bool) -> _Units:
        """Raises `ValueError` or `IndexError`, and then leaves the slots as they were."""
        units: _Units = []
        slots, frame = list(self.slots), None
        for kind, data, content in _units(memoryview(packet)):
            if kind == _SEQUENCE:
                self._sequence, wanted = _sequence(Bits(content[:_HEADER_BYTES])), True
            elif kind in (_FRAME_HEADER, _FRAME):
                frame, is_shown = self._frame(Bits(content[:_HEADER_BYTES]), slots)
                _need([frame] if is_shown and wanted else [])
            units.append((data, frame if kind in (_FRAME_HEADER, _TILES, _FRAME, _REPEATED_HEADER) else None))
        self.slots = slots
        return units

    def _frame(self, read: Bits, slots: list[_Frame | None]) -> tuple[_Frame, bool]:
        """And whether it is shown. It enters the slots that it names."""
        if (sequence := self._sequence) is None:
            raise ValueError
        if read():  # it only shows an earlier one
            if (earlier := slots[read(3)]) is None:
                raise ValueError
            frame = _Frame([earlier])
            slots[:] = [frame if earlier.is_key else one for one in slots]
            return frame, True
        kind, is_shown = read(2), read()
        read(not is_shown)
        restarts, is_intra = kind == _SWITCH or (kind == _KEY and is_shown), kind in (_KEY, _INTRA)
        is_resilient = restarts or read()
        read()
        screen_tools = read() if sequence.screen_tools == _EITHER else sequence.screen_tools
        read(bool(screen_tools) and sequence.whole_pixels == _EITHER)
        read((kind != _SWITCH) + sequence.order_bits + 3 * (not (is_intra or is_resilient)))
        refreshed = _ALL if restarts else read(8)
        # These two kinds go by the order of the frames in all slots.
        needs_all = (is_resilient and not (is_intra and refreshed == _ALL)) or (
            not is_intra and sequence.order_bits and read()
        )
        named = _SLOTS if needs_all else [] if is_intra else [read(3) for _ in range(7)]
        frame = _Frame(list(filter(None, (slots[at] for at in named))), kind == _KEY)
        slots[:] = [frame if refreshed >> at & 1 else slots[at] for at in _SLOTS]
        return frame, bool(is_shown)


def _sequence(read: Bits) -> _Sequence:
    """Raises `ValueError` for a still, and for a stream with layers, numbered frames or a model of its decoder."""
    read(4)
    if read():
        raise ValueError
    if read():  # its timing
        read(64)
        if read():
            read(next(zeros for zeros in range(33) if read() or zeros == 32))
        if read():
            raise ValueError
    has_delay = read()
    if read(5 + 12):
        raise ValueError
    read(read(5) > 7)
    read(4 * (has_delay and read()))
    read(read(4) + read(4) + 2)
    if read():
        raise ValueError
    read(7)
    has_order = read()
    read(2 * has_order)
    screen_tools = _EITHER if read() else read()
    whole_pixels = _EITHER if not screen_tools or read() else read()
    return _Sequence(read(3) + 1 if has_order else 0, screen_tools, whole_pixels)


def _units(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """The type of each, all of its bytes, and those after its own header."""
    while data:
        start = 1 + (data[0] >> 2 & 1)
        size = len(data) - start
        if data[0] & 2:
            length = next((count for count in range(1, 8) if data[start + count - 1] < 0x80), 8)
            size = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[start : start + length]))
            start += length
        if start + size > len(data):
            raise ValueError
        yield data[0] >> 3 & 15, data[: start + size], data[start : start + size]
        data = data[start + size :]
