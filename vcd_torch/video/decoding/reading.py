"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from vcd_torch.options import ReadingMode
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import DecordSource, plain_frame_times
from vcd_torch.video.decoding.excerpts import read_excerpts
from vcd_torch.video.decoding.grouped import GroupedSource, groups_pay
from vcd_torch.video.decoding.length import stated_seconds
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.frames import Chunk, Stretch, Views
from vcd_torch.video.sampling import sample

_EIGHT_BITS, _TEN_BITS = ("yuv420p", "yuvj420p"), ("yuv420p10le",)
_GPU_FORMATS = {"h264": _EIGHT_BITS, "hevc": _EIGHT_BITS + _TEN_BITS, "vp9": _EIGHT_BITS + _TEN_BITS}


def read_video(
    path: Path,
    views: Views,
    decoder: ReadingMode = "auto",
    threads: int = 1,
    alive: Callable[[], None] = lambda: None,
    stretches: Sequence[Stretch] = (),
) -> Iterator[Chunk]:
    """Stream the views of a file, or at least of these stretches of it. Raises `UnreadableVideo`."""
    if stretches:
        yield from read_excerpts(path, views, stretches, threads, alive)
        return
    if decoder == "probe":
        yield from _probe(path)
        return
    if decoder == "decord":
        with open_stream(path) as stream:
            if (times := plain_frame_times(stream, alive)) is not None:
                yield from sample(DecordSource(path, stream, times, views, threads, alive), views)
                return
    with open_stream(path) as stream:
        kind = GroupedSource if groups_pay(stream, views, threads) else PyAVSource
        yield from sample(kind(stream, views, threads, alive), views)


def _probe(path: Path) -> Iterator[Chunk]:
    """For a file that a GPU can decode, one chunk with its size and length and no frames."""
    with open_stream(path) as stream:
        decoder, container = stream.codec_context, stream.container.format.name
        if container.startswith(("mov", "matroska")) and decoder.pix_fmt in _GPU_FORMATS.get(decoder.name, ()):
            yield Chunk({}, 0.0, stated_seconds(stream) or 0.0, decoder.width, decoder.height)
