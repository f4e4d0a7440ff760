"""Decides whether a file may go to a GPU's decoder.

That decoder runs in the main process, where a crash would end the run. So a decoding process first reads every packet
and decodes the first frame, and only ordinary, undamaged files pass.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import av

from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import container_of, size_of
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.frames import Chunk, Views

_EIGHT_BITS, _TEN_BITS = ("yuv420p", "yuvj420p"), ("yuv420p10le",)
_FORMATS = {"h264": _EIGHT_BITS, "hevc": _EIGHT_BITS + _TEN_BITS, "vp9": _EIGHT_BITS + _TEN_BITS}
# Setting up a hardware decoder holds up the whole GPU, so it must save a core more than a moment.
_LEAST_FRAME, _LEAST_VIDEO = 640 * 360, 100 * 1920 * 1080


def survey(path: Path, views: Views, only_large: bool, alive: Callable[[], None]) -> Iterator[Chunk]:
    """A chunk with the first picture of each view, for the hardware to be checked against; none for an unfit file."""
    with open_stream(path) as stream:
        pixels = stream.codec_context.width * stream.codec_context.height
        if not _is_ordinary(stream) or (only_large and pixels < _LEAST_FRAME):
            return
        if _sound_packets(stream, alive) * pixels <= (_LEAST_VIDEO if only_large else 0):
            return
    with open_stream(path) as stream:
        source = PyAVSource(stream, views, 1, alive)
        if (first := next(source.spans(), None)) and not source.damage:
            pictures = {name: source.picture(first[0], view)[None] for name, view in views.items()}
            yield Chunk(pictures, 0.0, first[1], source.width, source.height)


def _is_ordinary(stream: av.VideoStream) -> bool:
    decoder, container = stream.codec_context, stream.container.format.name
    return container.startswith(("mov", "matroska")) and decoder.pix_fmt in _FORMATS.get(decoder.name, ())


def _sound_packets(stream: av.VideoStream, alive: Callable[[], None]) -> int:
    """How many there are, or 0 if any is damaged or changes the stream's parameters."""
    count, container = 0, container_of(stream)
    most = size_of(stream)  # a damaged table can list more packets than there are bytes, and go on for days
    with suppress(av.FFmpegError, OSError):
        for number, packet in enumerate(container.demux(stream)):
            alive()
            if number > most or packet.is_corrupt or packet.has_sidedata("new_extradata"):
                return 0
            count += packet.size > 0
        return count
    return 0
