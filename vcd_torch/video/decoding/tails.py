"""Drops the frames of H.264 or VP9 between the last wanted one and the next restart, which nothing wanted needs."""

import av

from vcd_torch.video.decoding.groups import Packets
from vcd_torch.video.decoding.units import unit_types

# Types of NAL unit.
_RESTART, _DISPOSABLE = 5, {1, 6, 9, 12}
# Bounds the packets that are held, and the gap between two decoded frames.
_LONGEST_TAIL = 30


def without_tails(packets: Packets, codec: str) -> Packets:
    tail: list[av.Packet] = []
    for packet, wanted in packets:
        if packet is not None and packet.is_keyframe and (codec == "vp9" or _RESTART in unit_types(packet)):
            tail = [] if codec == "vp9" or all(map(_is_disposable, tail)) else tail
        elif packet is not None and not wanted and len(tail) < _LONGEST_TAIL:
            tail.append(packet)
            continue
        yield from ((held, False) for held in tail)
        yield packet, wanted
        tail = []


def _is_disposable(packet: av.Packet) -> bool:
    """False for one that carries settings for later frames."""
    return set(unit_types(packet)) <= _DISPOSABLE and not packet.has_sidedata("new_extradata")
