"""Reads one file on the CPU and in this process, with the decoder that suits it."""

from collections.abc import Callable, Iterator
from pathlib import Path

from vcd_torch.options import ReadingMode
from vcd_torch.video.container import open_stream
from vcd_torch.video.decord import DecordSource, plain_frame_times
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.pyav import PyAVSource
from vcd_torch.video.sampling import sample
from vcd_torch.video.survey import survey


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
                yield from sample(DecordSource(path, stream, times, views, threads, alive), views)
                return
    with open_stream(path) as stream:
        yield from sample(PyAVSource(stream, views, threads, alive), views)
