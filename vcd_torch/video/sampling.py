"""Picks the frame on screen at each tick of each view, whichever decoder delivers the frames."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.frames import TIME_TOLERANCE, Chunk, Pixels, View, Views

CHUNK_SECONDS = 16.0
# What is kept of each end of a frame that is held for long. Views that are not exact must tick at its multiples.
_HELD_SECONDS = 4.0
MAX_HOURS = 200
# Past this length a video needs a frame a minute. A few kilobytes could otherwise keep a core busy for hours.
SPARSE_HOURS = 4
MAX_PIXELS = 16384 * 8704


class Source(Protocol):
    """An open video, as a decoder offers it."""

    width: int
    height: int
    """The displayed size, known once the first frame is out."""
    damage: str | None

    def spans(self) -> Iterator[tuple[Any, float]]:
        """Each frame and the time until which it stays on screen. Frames shown at no tick may be left out."""

    def shrink(self, frame: Any, view: View) -> Pixels:
        """The frame, upright and at the view's size."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableVideo(f"frames of {width}x{height} are past the limit of 16K; scale the video down")


def check_length(seconds: float, frames: int) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableVideo(f"longer than the limit of {MAX_HOURS} hours; split the video")
    if seconds > SPARSE_HOURS * 3600 + 60 * frames:
        raise UnreadableVideo(f"past {SPARSE_HOURS} hours a video needs a frame a minute; give it a steady frame rate")


def sample(source: Source, views: Views) -> Iterator[Chunk]:
    """Stream the views of a video, holding one chunk at a time. Each view must tick where a chunk begins."""
    pending: dict[str, list[Pixels]] = {name: [] for name in views}
    taken = dict.fromkeys(views, 0)
    start = end = 0.0

    def chunk() -> Chunk:
        small_frames = {name: np.array(pending[name]) for name in views}
        for held in pending.values():
            held.clear()
        return Chunk(small_frames, start, end, source.width, source.height, source.damage)

    def show(frame: Any, until: float) -> Iterator[Chunk]:
        nonlocal start, end
        while end < until:
            if end == start + CHUNK_SECONDS:
                if until <= end + TIME_TOLERANCE:
                    break  # too little for the first tick of another chunk
                yield chunk()
                start = end
            end = min(until, start + CHUNK_SECONDS)
            for name, view in views.items():
                if (due := view.ticks_before(end) - taken[name]) > 0:
                    pending[name] += [source.shrink(frame, view)] * due
                    taken[name] += due

    may_skip = not any(view.exact for view in views.values())
    for frames, (frame, until) in enumerate(source.spans(), 1):
        check_size(source.width, source.height)
        check_length(until, frames)
        if may_skip and until - end > 2 * CHUNK_SECONDS:
            yield from show(frame, end + _HELD_SECONDS)
            yield chunk()
            start = end = (until - _HELD_SECONDS / 2) // _HELD_SECONDS * _HELD_SECONDS
            taken = {name: view.ticks_before(start) for name, view in views.items()}
        yield from show(frame, until)
    if end <= TIME_TOLERANCE:
        raise UnreadableVideo("no frame could be decoded")
    pending |= {name: [source.shrink(frame, view)] for name, view in views.items() if not pending[name]}
    yield chunk()
