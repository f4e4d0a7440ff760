"""Reads which kinds of unit a packet of H.264 or HEVC holds, without decoding it."""

from collections.abc import Iterator

import av

# Where in its header each codec says how many bytes of length stand before a unit.
_LENGTH_AT = {"h264": 4, "hevc": 21}
_SETTINGS = {"h264": {7, 8}, "hevc": {32, 33, 34}}


def has_plain_units(stream: av.VideoStream) -> bool:
    """Whether the file's header has the settings, and each packet is a row of units after four bytes of length."""
    header, at = stream.codec_context.extradata or b"", _LENGTH_AT.get(stream.codec_context.name)
    if at is None or not stream.container.format.name.startswith(("mov", "matroska")):
        return False
    return len(header) > at and header[0] == 1 and header[at] & 3 == 3


def unit_types(packet: av.Packet, codec: str = "h264") -> Iterator[int]:
    data, at = memoryview(packet), 0
    while at + 4 < len(data):
        yield data[at + 4] & 31 if codec == "h264" else data[at + 4] >> 1 & 63
        at += 4 + max(1, int.from_bytes(data[at : at + 4]))


def share_of_settings(packet: av.Packet, codec: str) -> float:
    """1 if the packet brings all that a decoder must know of the stream, and 0 if it leaves all as it was."""
    return len(_SETTINGS[codec].intersection(unit_types(packet, codec))) / len(_SETTINGS[codec])
