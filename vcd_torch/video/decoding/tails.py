"""Drops the frames of H.264 between the last wanted one and the next restart: nothing wanted depends on them."""

from collections.abc import Iterator

import av

from vcd_torch.video.decoding.groups import Packets, can_split

# Types of NAL unit.
_RESTART, _DISPOSABLE = 5, {1, 6, 9, 12}
# Bounds the packets that are held, and the gap between two decoded frames.
_LONGEST_TAIL = 30


def has_plain_units(stream: av.VideoStream) -> bool:
    """Whether each packet is a row of H.264 units, each after four bytes of length."""
    header = stream.codec_context.extradata or b""
    is_h264 = stream.codec_context.name == "h264" and can_split(stream)
    return is_h264 and len(header) > 4 and header[0] == 1 and header[4] & 3 == 3


def without_tails(packets: Packets) -> Packets:
    tail: list[av.Packet] = []
    for packet, wanted in packets:
        if packet is not None and packet.is_keyframe and _RESTART in _unit_types(packet):
            tail = [] if all(map(_is_disposable, tail)) else tail
        elif packet is not None and not wanted and len(tail) < _LONGEST_TAIL:
            tail.append(packet)
            continue
        yield from ((held, False) for held in tail)
        yield packet, wanted
        tail = []


def _is_disposable(packet: av.Packet) -> bool:
    """False for one that carries settings for later frames."""
    return set(_unit_types(packet)) <= _DISPOSABLE and not packet.has_sidedata("new_extradata")


def _unit_types(packet: av.Packet) -> Iterator[int]:
    data, at = memoryview(packet), 0
    while at + 4 < len(data):
        yield data[at + 4] & 31
        at += 4 + max(1, int.from_bytes(data[at : at + 4]))
