"""A method bound to a device, and its passes over video files."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

import torch

from vcd_torch.config import Config
from vcd_torch.devices import choose_device
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.index.catalogue import Recipe
from vcd_torch.jobs.lanes import Lanes
from vcd_torch.jobs.progress import Progress
from vcd_torch.methods.recipes import build_method
from vcd_torch.options import Runtime
from vcd_torch.results import Outcome, Problem, Video
from vcd_torch.video.discovery import VideoFile
from vcd_torch.video.frames import Chunk, Views

Result = TypeVar("Result")


class Job:
    def __init__(self, recipe: Recipe, config: Config, runtime: Runtime, progress: Progress | None = None) -> None:
        self.method = build_method(recipe, config, choose_device(runtime.device))
        self.runtime, self.progress = runtime, progress or Progress()

    def map(
        self,
        stage: str,
        work: Callable[[Iterator[Chunk]], Result],
        files: Sequence[VideoFile],
        views: Views,
        outcome: Outcome,
    ) -> Generator[tuple[Video, Result], None, None]:
        """Yield each readable file's result as it is finished, and note the other files in `outcome`."""

        def run(file: VideoFile) -> tuple[Video, Result]:
            video = Video(str(file.path), 0.0, 0, 0)

            def tracked(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
                nonlocal video
                for chunk in chunks:
                    video = Video(video.id, chunk.end, chunk.width, chunk.height, damage=chunk.damage)
                    yield chunk
                    self.progress.advanced(chunk.end - chunk.start)

            with torch.inference_mode(), closing(lanes.read(file, views)) as chunks:
                result = work(tracked(chunks))
            return video, result

        self.progress.started(stage, len(files))
        with closing(Lanes(self.runtime, len(files))) as lanes:
            for file, future in lanes.map(run, files):
                try:
                    video, result = future.result()
                except UnreadableVideo as error:
                    if file.certain or not isinstance(error, NotAVideo):
                        outcome.skipped.append(Problem(str(file.path), str(error)))
                        self.progress.skipped(outcome.skipped[-1])
                else:
                    if video.damage:
                        outcome.damaged.append(Problem(video.id, video.damage))
                        self.progress.damaged(outcome.damaged[-1])
                    yield video, result
                self.progress.finished_file()


def nothing_readable(outcome: Outcome) -> UnreadableVideo:
    """The error for a pass in which every file failed: an empty result would read as "no copies"."""
    if not outcome.skipped:
        return UnreadableVideo("none of the files holds video")
    first, others = outcome.skipped[-1], len(outcome.skipped) - 1
    return UnreadableVideo(
        f"no video could be read ({first.path}: {first.reason}{f'; {others} more failed' if others else ''})"
    )
