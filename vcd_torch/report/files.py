"""Takes pictures from the video files that are still at hand."""

import math
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from vcd_torch.devices import CPU
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import UnreadableVideo
from vcd_torch.files import sampled_digest
from vcd_torch.options import core_count
from vcd_torch.report.picking import Needs, Picked, pick, wanted_times
from vcd_torch.results import Video
from vcd_torch.video.decoding.process import DecodingProcess
from vcd_torch.video.frames import Pixels, Stretch, View

# Each process holds a chunk of pictures, so there are fewer where those are large.
_MOST_PROCESSES, _MOST_AREA_AT_ONCE = 16, 4 * 640 * 360
_HALF_A_TICK = 1 / 16
# Reading from a keyframe to a wanted moment takes about as long as reading this many seconds.
_SEEK_SECONDS = 5
_SEEKABLE = (".mp4", ".m4v", ".mov", ".mkv", ".webm")

Block = tuple[int, Pixels]
"""(N, planes, H, W) frames, after the number of the first."""


def absence(video: Video) -> str | None:
    """Why the file cannot stand for the video that was matched, if it cannot."""
    path = Path(video.location)
    if not path.is_absolute():
        return "there is no local file"
    try:
        status = path.stat()
        # Copying a collection changes its times of modification, so those alone prove nothing.
        is_suspect = bool(video.digest) and status.st_mtime_ns != video.modified_ns
        if video.size not in (0, status.st_size) or (is_suspect and sampled_digest(path, video.size) != video.digest):
            return "the file has changed since it was read"
    except FileNotFoundError:
        return "the file is no longer there"
    except OSError as error:
        return f"the file cannot be opened ({error.strerror})"
    return None


def decoding_work(video: Video, times: Sequence[float]) -> float:
    """Roughly, as seconds of 1080p. Scaling and sending the pictures costs something however small the video."""
    seconds = sum(end - start + min(start, _SEEK_SECONDS) for start, end in _stretches(video, times))
    return seconds * (0.05 + video.width * video.height / (1920 * 1080))


def _stretches(video: Video, times: Sequence[float]) -> list[Stretch]:
    if video.damage or not video.location.lower().endswith(_SEEKABLE):
        return [(0, math.ceil(max(times)) + 1)]
    stretches: list[Stretch] = []
    for time in sorted(times):
        start, end = max(0, math.floor(time - 0.25)), math.floor(time + 0.25) + 1
        if stretches and start < stretches[-1][1] + _SEEK_SECONDS:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches


class Decoder(NamedTuple):
    """What a thread reads one file with."""

    process: DecodingProcess
    threads: int
    progress: Progress

    def blocks(self, video: Video, view: View, times: Sequence[float]) -> closing[Generator[Block, None, None]]:
        """The frames around these times."""

        def read() -> Generator[Block, None, None]:
            path, stretches = Path(video.location), _stretches(video, times)
            for chunk in self.process.read(path, {"frames": view}, "auto", self.threads, stretches):
                self.progress.advanced(chunk.end - chunk.start)
                yield round(chunk.start * view.rate), chunk.frames["frames"]

        return closing(read())


def read_files[Value](
    stage: str, videos: Sequence[Video], read: Callable[[Video, Decoder], Value], area: int, progress: Progress
) -> Generator[tuple[Video, Value | UnreadableVideo], None, None]:
    """Reads several at a time, as frames of about this area, and yields them as they finish."""
    if not videos:
        return
    count = min(core_count(), _MOST_PROCESSES, _MOST_AREA_AT_ONCE // area, len(videos))
    idle: SimpleQueue[DecodingProcess] = SimpleQueue()

    def work(video: Video) -> tuple[Video, Value | UnreadableVideo]:
        process = idle.get()
        try:
            return video, read(video, Decoder(process, core_count() // count, progress))
        except UnreadableVideo as error:
            return video, UnreadableVideo(str(error))  # without the traceback, which holds pictures
        finally:
            idle.put(process)
            progress.finished_file()

    progress.started(stage, len(videos))
    # On Ctrl-C: no further file starts, the reads in progress fail, and only then are their threads awaited.
    with computing_threads(count, CPU) as pool, ExitStack() as stack:
        for _ in range(count):
            idle.put(process := DecodingProcess())
            stack.callback(process.close)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        for future in as_completed(pool.submit(work, video) for video in videos):
            yield future.result()


def read_pictures(video: Video, decoder: Decoder, needs: Needs, area: int) -> dict[tuple[int, int], Picked]:
    times = wanted_times(needs)
    rate = _rate(times, sum(end - start for start, end in _stretches(video, times)))
    view = View(rate, min(area, video.width * video.height or area), colour=True)
    with decoder.blocks(video, view, times) as blocks:
        return pick(blocks, rate, needs)


def _rate(times: Sequence[float], seconds: float) -> int:
    """The fewest pictures a second that come close to these times; few in any case if many `seconds` are read."""
    most = 8 if seconds < 120 else 4 if seconds < 600 else 2
    close = (rate for rate in (2, 4) if all(abs(round(time * rate) / rate - time) <= _HALF_A_TICK for time in times))
    return min(most, next(close, most))
