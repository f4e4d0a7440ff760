"""Takes pictures from the video files that are still at hand."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path
from queue import SimpleQueue

from vcd_torch.errors import UnreadableVideo
from vcd_torch.jobs.progress import Progress
from vcd_torch.options import core_count
from vcd_torch.report.picking import Needs, Picked, last_time, pick
from vcd_torch.results import Video
from vcd_torch.video.frames import Pixels, View
from vcd_torch.video.process import DecodingProcess

_MOST_PROCESSES = 8
# Leaving a file early costs a new process, which takes about as long as decoding this many pixels times seconds.
_RESTART_WORK = 640 * 360 * 40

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
    if video.size not in (0, status.st_size) or video.modified_ns not in (0, status.st_mtime_ns):
        return "the file has changed since it was read"
    return None


def read_files(
    videos: Sequence[Video], needs: Mapping[str, Needs], area: int, progress: Progress
) -> Iterator[tuple[Video, Reading]]:
    """Decodes each file once, several at a time, and yields them as they finish."""
    if not videos:
        return
    count = min(core_count(), _MOST_PROCESSES, len(videos))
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


def _read(
    process: DecodingProcess, video: Video, needs: Needs, area: int, threads: int, progress: Progress
) -> dict[tuple[int, int], Picked]:
    seconds, pixels = last_time(needs), video.width * video.height
    # More pictures a second bring the two frames of a pair closer in time, but each must be scaled and sent.
    view = View(8 if seconds < 60 else 4 if seconds < 600 else 2, min(area, pixels), colour=True)

    def blocks() -> Generator[Pixels, None, None]:
        for chunk in process.read(Path(video.location), {"frames": view}, "auto", threads):
            progress.advanced(chunk.end - chunk.start)
            yield chunk.pictures["frames"]

    with closing(blocks()) as stream:
        picked = pick(stream, view.rate, needs)
        if (video.duration - seconds) * pixels < _RESTART_WORK:
            deque(stream, maxlen=0)
        return picked
