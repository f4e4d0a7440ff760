"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import av

from vcd_torch.options import ReadingMode
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import DecordSource, plain_frame_times
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.survey import survey
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.sampling import Source, sample


def read_video(
    path: Path,
    views: Views,
    decoder: ReadingMode = "auto",
    threads: int = 1,
    alive: Callable[[], None] = lambda: None,
) -> Iterator[Chunk]:
    """Stream the views of a file. Raises `UnreadableVideo`."""
    if decoder in ("survey", "survey large"):
        yield from survey(path, views, decoder == "survey large", alive)
        return
    if decoder == "decord":
        with open_stream(path) as stream:
            if (times := plain_frame_times(stream, alive)) is not None:
                yield from _chunks(DecordSource(path, stream, times, views, threads, alive), stream, views)
                return
    with open_stream(path) as stream:
        yield from _chunks(PyAVSource(stream, views, threads, alive), stream, views)


def _chunks(source: Source, stream: av.VideoStream, views: Views) -> Iterator[Chunk]:
    has_sound, rate = bool(stream.container.streams.audio), float(stream.average_rate or 0)
    return (replace(chunk, has_sound=has_sound, frame_rate=rate) for chunk in sample(source, views))
