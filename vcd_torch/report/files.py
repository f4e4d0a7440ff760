"""Takes pictures from the video files that are still at hand."""

import math
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue

from vcd_torch.engine.progress import Progress
from vcd_torch.errors import UnreadableVideo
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

Reading = dict[tuple[int, int], Picked] | UnreadableVideo


def absence(video: Video) -> str | None:
    """Why the file cannot stand for the video that was matched, if it cannot."""
    path = Path(video.location)
    if not path.is_absolute():
        return "there is no local file"
    try:
        status = path.stat()
    except FileNotFoundError:
        return "the file is no longer there"
    except OSError as error:
        return f"the file cannot be opened ({error.strerror})"
    # Copying a collection changes its times of modification, but an edit hardly ever keeps a video's size.
    if video.size not in (0, status.st_size):
        return "the file has changed since it was read"
    return None


def decoding_work(video: Video, needs: Needs) -> float:
    """Roughly, as seconds of 1080p. Scaling and sending the pictures costs something however small the video."""
    seconds = sum(end - start + min(start, _SEEK_SECONDS) for start, end in _stretches(video, wanted_times(needs)))
    return seconds * (0.05 + video.width * video.height / (1920 * 1080))


def _stretches(video: Video, times: Sequence[float]) -> list[Stretch]:
    if video.damage or not video.location.lower().endswith(_SEEKABLE):
        return [(0, math.ceil(max(times)) + 1)]
    stretches: list[Stretch] = []
    for time in sorted(times):
        start, end = max(0, math.floor(time - 0.5)), math.ceil(time) + 1
        if stretches and start < stretches[-1][1] + _SEEK_SECONDS:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches


def read_files(
    videos: Sequence[Video], needs: Mapping[str, Needs], area: int, progress: Progress
) -> Generator[tuple[Video, Reading], None, None]:
    """Decodes each file once, several at a time, and yields them as they finish."""
    if not videos:
        return
    count = min(core_count(), _MOST_PROCESSES, _MOST_AREA_AT_ONCE // area, len(videos))
    idle: SimpleQueue[DecodingProcess] = SimpleQueue()

    def read(video: Video) -> tuple[Video, Reading]:
        process = idle.get()
        try:
            return video, _read(process, video, needs[video.id], area, core_count() // count, progress)
        except UnreadableVideo as error:
            return video, UnreadableVideo(str(error))  # without the traceback, which holds pictures
        finally:
            idle.put(process)
            progress.finished_file()

    progress.started("Illustrating", len(videos))
    # On Ctrl-C: no further file starts, the reads in progress fail, and only then are their threads awaited.
    with ThreadPoolExecutor(count) as pool, ExitStack() as stack:
        for _ in range(count):
            idle.put(process := DecodingProcess())
            stack.callback(process.close)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        for future in as_completed(pool.submit(read, video) for video in videos):
            yield future.result()


def _rate(times: Sequence[float], seconds: float) -> int:
    """The fewest pictures a second that come close to these times; few in any case if many `seconds` are read."""
    most = 8 if seconds < 120 else 4 if seconds < 600 else 2
    close = (rate for rate in (2, 4) if all(abs(round(time * rate) / rate - time) <= _HALF_A_TICK for time in times))
    return min(most, next(close, most))


def _read(
    process: DecodingProcess, video: Video, needs: Needs, area: int, threads: int, progress: Progress
) -> dict[tuple[int, int], Picked]:
    times = wanted_times(needs)
    stretches = _stretches(video, times)
    rate = _rate(times, sum(end - start for start, end in stretches))
    views = {"frames": View(rate, min(area, video.width * video.height), colour=True)}

    def blocks() -> Generator[tuple[int, Pixels], None, None]:
        for chunk in process.read(Path(video.location), views, "auto", threads, stretches):
            progress.advanced(chunk.end - chunk.start)
            yield round(chunk.start * rate), chunk.frames["frames"]

    with closing(blocks()) as stream:
        return pick(stream, rate, needs)
