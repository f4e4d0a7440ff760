"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av

from vcd_torch.options import ReadingMode
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import DecordSource, plain_frame_times
from vcd_torch.video.decoding.excerpts import read_excerpts
from vcd_torch.video.decoding.grouped import GroupedSource, groups_pay
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.survey import survey
from vcd_torch.video.frames import Chunk, Stretch, Traits, Views
from vcd_torch.video.sampling import Source, sample

# PQ and HLG, as H.273 numbers them.
_HDR_CURVES = (16, 18)
# Phones and cameras write these, and messengers and most editors drop them.
_CAMERA_TAGS = {"make", "model", "com.apple.quicktime.model", "com.android.version", "com.android.model"}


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
    if decoder in ("survey", "survey large"):
        yield from survey(path, views, decoder == "survey large", alive)
        return
    if decoder == "decord":
        with open_stream(path) as stream:
            if (times := plain_frame_times(stream, alive)) is not None:
                yield from _chunks(DecordSource(path, stream, times, views, threads, alive), stream, views)
                return
    with open_stream(path) as stream:
        kind = GroupedSource if groups_pay(stream, views, threads) else PyAVSource
        yield from _chunks(kind(stream, views, threads, alive), stream, views)


def _chunks(source: Source, stream: av.VideoStream, views: Views) -> Iterator[Chunk]:
    traits = _traits(stream)
    return (replace(chunk, traits=traits) for chunk in sample(source, views))


def _traits(stream: av.VideoStream) -> Traits:
    return Traits(
        has_sound=bool(stream.container.streams.audio),
        frame_rate=float(stream.average_rate or 0),
        is_hdr=stream.codec_context.color_trc in _HDR_CURVES,
        names_camera=not _CAMERA_TAGS.isdisjoint(map(str.lower, stream.container.metadata)),
    )
