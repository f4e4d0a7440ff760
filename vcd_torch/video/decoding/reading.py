"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from vcd_torch.options import ReadingMode
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import DecordSource, plain_frame_times
from vcd_torch.video.decoding.excerpts import read_excerpts
from vcd_torch.video.decoding.grouped import GroupedSource, groups_pay
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.survey import survey
from vcd_torch.video.frames import Chunk, Stretch, Views
from vcd_torch.video.sampling import sample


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
                yield from sample(DecordSource(path, stream, times, views, threads, alive), views)
                return
    with open_stream(path) as stream:
        kind = GroupedSource if groups_pay(stream, views, threads) else PyAVSource
        yield from sample(kind(stream, views, threads, alive), views)
