"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vcd_torch.errors import UnreadableVideo
from vcd_torch.options import ReadingMode
from vcd_torch.video.decoding.container import OnlySound, open_stream
from vcd_torch.video.decoding.decord import DecordSource, plain_frame_times
from vcd_torch.video.decoding.excerpts import read_clip, read_excerpts
from vcd_torch.video.decoding.grouped import GroupedSource, groups_pay
from vcd_torch.video.decoding.length import container_of, stated_seconds
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.waveform import Soundtracks, read_sound
from vcd_torch.video.frames import Chunk, Clip, Stretch, View, Views
from vcd_torch.video.samples import Listener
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
    listener: Listener | None = None,
    clip: Clip | None = None,
) -> Iterator[Chunk]:
    """Stream the views of a file, or at least of these stretches of it. Raises `UnreadableVideo`.

    A `listener` gets the sound meanwhile. With one, the chunks have no frames if there is no view or no video stream.
    """
    if clip:
        yield from read_clip(path, views, clip, threads, alive, listener)
        return
    if stretches:
        yield from read_excerpts(path, views, stretches, threads, alive)
        return
    if decoder == "probe":
        yield from _probe(path)
        return
    try:
        yield from (
            _frames(path, views, decoder, threads, alive, listener) if views else _sound_of_video(path, listener, alive)
        )
    except OnlySound:
        if listener is None:
            raise
        chunks = read_sound(path, listener, None, alive)
        if (first := next(chunks, None)) is None:
            raise UnreadableVideo("no sound could be decoded") from None
        yield first
        yield from chunks


def _frames(
    path: Path, views: Views, decoder: ReadingMode, threads: int, alive: Callable[[], None], listener: Listener | None
) -> Iterator[Chunk]:
    if decoder == "decord" and not listener:  # Decord reads the file by itself, and passes over the sound
        with open_stream(path) as stream:
            if (times := plain_frame_times(stream, alive)) is not None:
                yield from sample(DecordSource(path, stream, times, views, threads, alive), views)
                return
    with open_stream(path) as stream:
        source = (GroupedSource if groups_pay(stream, views, threads) else PyAVSource)(stream, views, threads, alive)
        source.sound = Soundtracks(container_of(stream), listener) if listener else None
        yield from sample(source, views)


def _sound_of_video(path: Path, listener: Listener | None, alive: Callable[[], None]) -> Iterator[Chunk]:
    """Only the first frame is decoded, which sets the clock."""
    assert listener
    with open_stream(path) as stream:
        source = PyAVSource(stream, {"any": View(1, 1)}, 1, alive)
        if next(source.spans(), None) is None:
            raise UnreadableVideo("no frame could be decoded")
        latest = Chunk({}, 0.0, 0.0, source.width, source.height)
        stated = stated_seconds(stream) or 0.0
    for chunk in read_sound(path, listener, source.origin, alive):
        yield (latest := replace(chunk, width=source.width, height=source.height))
    yield replace(latest, start=latest.end, end=max(latest.end, stated))


def _probe(path: Path) -> Iterator[Chunk]:
    """For a file that a GPU can decode, one chunk with its size and length and no frames."""
    with suppress(OnlySound), open_stream(path) as stream:
        decoder, container = stream.codec_context, stream.container.format.name
        if container.startswith(("mov", "matroska")) and decoder.pix_fmt in _GPU_FORMATS.get(decoder.name, ()):
            yield Chunk({}, 0.0, stated_seconds(stream) or 0.0, decoder.width, decoder.height)
