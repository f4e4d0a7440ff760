"""Turns off the loop filter of VP9, for which FFmpeg has no option: its level in each header becomes 0."""

from collections.abc import Iterator
from contextlib import suppress

from vcd_torch.video.decoding.bits import Bits
from vcd_torch.video.decoding.groups import Packets

_HEADER_BYTES, _LEVEL_BITS = 20, 6
_RGB = 7


def without_loop_filter(packets: Packets) -> Packets:
    for packet, wanted in packets:
        with suppress(ValueError):  # the decoder will say what is wrong with it
            for frame in _frames(memoryview(packet)) if packet else ():
                header = frame[:_HEADER_BYTES]
                if at := _place_of_level(Bits(header)):
                    level = (1 << _LEVEL_BITS) - 1 << 8 * len(header) - at - _LEVEL_BITS
                    header[:] = (int.from_bytes(header) & ~level).to_bytes(len(header))
        yield packet, wanted


def _frames(data: memoryview) -> Iterator[memoryview]:
    """A packet of several ends in a list of their sizes, between two equal bytes."""
    count, width = (data[-1] & 7) + 1, (data[-1] >> 3 & 3) + 1
    if data[-1] >> 5 != 0b110 or len(data) < 2 + count * width or data[-2 - count * width] != data[-1]:
        yield data
        return
    sizes = data[-1 - count * width : -1]
    for at in range(count):
        yield data[: (size := int.from_bytes(sizes[at * width :][:width], "little"))]
        data = data[size:]


def _place_of_level(read: Bits) -> int | None:
    """After section 6.2 of the specification. `None` for a frame that only shows an earlier one."""
    marker, profile = read(2), read() | read() << 1
    read(profile == 3)
    if marker != 2 or read():
        return None
    is_key, is_shown, is_resilient = not read(), read(), read()
    is_intra = is_key or (not is_shown and read())
    read(2 * (not is_key and not is_resilient))
    if is_intra:
        read(24)
        if is_key or profile:
            read(profile > 1)
            read(profile % 2 if read(3) == _RGB else 1 + 3 * (profile % 2))
        read(8 * (not is_key) + 32)
    else:
        read(8 + 3 * 4)
        read(0 if any(read() for _ in range(3)) else 32)  # its size, unless that is a reference's
    read(32 * read())
    if not is_intra:
        read()
        read(2 * (not read()))
    read(2 * (not is_resilient) + 2)
    return read.position
