"""Decord as a decoder, for the files that it is known to read correctly.

Decord numbers frames instead of timing them, and ignores edit lists, pixel aspect and cover art. So it only gets
plain files: the check reads every packet header, which costs little beside decoding.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.length import container_of
from vcd_torch.video.decoding.scaling import Scaler
from vcd_torch.video.frames import Pixels, View, Views

# Each batch is decoded from the keyframe before it, so the work grows with the square of the gap between two.
LONGEST_GROUP = 1000


def plain_frame_times(stream: av.VideoStream, alive: Callable[[], None] = lambda: None) -> np.ndarray | None:
    """(N + 1,) when each frame starts and the last one ends; `None` unless Decord can be trusted with the stream."""
    container = container_of(stream)
    if not (
        "mp4" in container.format.name
        and len(container.streams.video) == 1
        and stream.codec_context.name in ("h264", "hevc")
        and stream.codec_context.pix_fmt == "yuv420p"
        and (stream.sample_aspect_ratio or 1) == 1
    ):
        return None
    stamps, first, group = [], None, 0
    for packet in container.demux(stream):
        if not packet.size:
            continue
        alive()
        group = 1 if packet.is_keyframe else group + 1
        if packet.is_discard or packet.is_corrupt or packet.pts is None or group > LONGEST_GROUP:
            return None
        stamps.append(packet.pts)
        first = first or next(iter(stream.decode(packet)), None)
    steps = np.diff(np.sort(stamps))
    if first is None or first.side_data.get("DISPLAYMATRIX") is not None:
        return None
    if len(stamps) != stream.frames or not len(steps) or np.ptp(steps) > 1:
        return None
    return np.cumsum([0, *steps, steps[-1]]) * float(stream.time_base or 1)


class DecordSource:
    """Frames are Decord's frame numbers. They are decoded a batch at a time, which bounds Decord's read-ahead."""

    _BATCH = 32

    def __init__(
        self,
        path: Path,
        stream: av.VideoStream,
        times: np.ndarray,
        views: Views,
        threads: int,
        alive: Callable[[], None],
    ) -> None:
        self.width, self.height = stream.codec_context.width, stream.codec_context.height
        self.damage: str | None = None
        self._path, self._times, self._threads, self._alive = path, times, threads, alive
        self._scalers = {view: Scaler(view.colour) for view in views.values()}

    def spans(self) -> Iterator[tuple[Pixels, float]]:
        ticks = np.array([sum(view.ticks_before(time) for view in self._scalers) for time in self._times])
        wanted = np.flatnonzero(np.diff(ticks))
        return zip(self._frames(wanted), self._times[[*wanted[1:], -1]].tolist(), strict=True)

    def _frames(self, wanted: np.ndarray) -> Iterator[Any]:
        import decord

        height, width = max(view.size(self.width / self.height) for view in self._scalers)
        try:
            reader = decord.VideoReader(
                str(self._path.absolute()), width=width, height=height, num_threads=self._threads
            )
            for first in range(0, len(wanted), self._BATCH):
                batch = reader.get_batch(wanted[first : first + self._BATCH].tolist())
                # The caller's program may have told Decord to give tensors.
                frames = batch.asnumpy() if isinstance(batch, decord.nd.NDArray) else np.asarray(batch)
                reader.seek(0)  # stops the read-ahead while the frames are being used
                self._alive()
                yield from frames
        except (decord.DECORDError, RuntimeError, UnicodeError):
            raise UnreadableVideo("Decord cannot decode it; try --decoder pyav") from None

    def shrink(self, frame: Pixels, view: View) -> Pixels:
        return self._scalers[view](av.VideoFrame.from_ndarray(frame, "rgb24"), *view.size(self.width / self.height))
