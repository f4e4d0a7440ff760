"""A method bound to a device, and its passes over videos."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from vcd_torch.config import Config
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.catalogue import Recipe
from vcd_torch.methods.recipes import build_method
from vcd_torch.options import Runtime
from vcd_torch.passes.cluster.connection import Cluster, check_cluster
from vcd_torch.passes.helpers import Helpers
from vcd_torch.passes.lanes import Lanes
from vcd_torch.passes.placing import choose_device
from vcd_torch.passes.progress import Progress
from vcd_torch.passes.reader import Reader
from vcd_torch.passes.tasks import Apply, Finished, Task, Tools
from vcd_torch.passes.worker import write_assignment
from vcd_torch.results import Outcome, Problem, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views

Value = TypeVar("Value")
Pass = Generator[tuple[Input, Finished], None, None]


class Job:
    def __init__(self, recipe: Recipe, config: Config, runtime: Runtime, progress: Progress | None = None) -> None:
        if runtime.ray:
            check_cluster(runtime)
        # The GPUs of a cluster need not be in this machine.
        here = "auto" if runtime.ray and runtime.device == "cuda" else runtime.device
        self.method = build_method(recipe, config, choose_device(here))
        self._cluster: Cluster | None = None  # kept between passes
        self.recipe, self.config, self.runtime, self.progress = recipe, config, runtime, progress or Progress()

    def run(
        self, stage: str, task: Task, inputs: Sequence[Input], outcome: Outcome
    ) -> Generator[tuple[Video, Any], None, None]:
        """Yield each readable input's value as it is finished, and note the others in `outcome`."""
        if not inputs:
            return
        noted = {*outcome.skipped, *outcome.damaged}

        def note(problem: Problem, problems: list[Problem], tell: Callable[[Problem], None]) -> None:
            """Once, though a job may pass over a file several times."""
            if problem not in noted:
                problems.append(problem)
                tell(problem)

        self.progress.started(stage, len(inputs))
        with closing(self._anywhere(task, inputs)) as passing:
            for source, finished in passing:
                if finished.video is not None:
                    if finished.video.damage:
                        note(Problem(source.id, finished.video.damage), outcome.damaged, self.progress.damaged)
                    yield finished.video, finished.value
                elif source.certain or finished.is_video:
                    note(Problem(source.id, str(finished.error)), outcome.skipped, self.progress.skipped)
                self.progress.finished_file()

    def map(
        self,
        stage: str,
        work: Callable[[Iterator[Chunk]], Value],
        inputs: Sequence[Input],
        views: Views,
        outcome: Outcome,
    ) -> Generator[tuple[Video, Value], None, None]:
        """As `run`, for any function of the chunks. It stays in this process."""
        return self.run(stage, Apply(work, views), inputs, outcome)

    def _anywhere(self, task: Task, inputs: Sequence[Input]) -> Pass:
        if self.runtime.ray and task.value_type:
            if files := [source for source in inputs if source.held is None]:
                yield from self._on_cluster(task, files)
            inputs = [source for source in inputs if source.held is not None]
        if inputs:
            yield from self._on_this_machine(task, inputs)

    def _on_cluster(self, task: Task, inputs: Sequence[Input]) -> Pass:
        cluster, self._cluster = self._cluster or Cluster(self.runtime), None
        try:
            for source, finished in cluster.run(write_assignment(self.recipe, self.config, task), task, inputs):
                self.progress.advanced(finished.video.duration if finished.video else 0)
                yield source, finished
        except BaseException:
            cluster.close()
            raise
        self._cluster = cluster

    def _on_this_machine(self, task: Task, inputs: Sequence[Input]) -> Pass:
        def finish(source: Input, reader: Reader) -> Finished:
            if (finished := helpers.finish(source)) is None:
                return task.finish(source, Tools(self.recipe, self.method, reader))
            self.progress.advanced(finished.video.duration if finished.video else 0)
            return finished

        device, assign = self.method.device, partial(write_assignment, self.recipe, self.config, task)
        remaining = sum(source.held is None for source in inputs)
        with (
            closing(Lanes(self.runtime, device, len(inputs), self.progress)) as lanes,
            closing(Helpers(task, assign, self.runtime, device, lanes.count)) as helpers,
        ):
            for source, finished in lanes.map(finish, inputs):
                remaining -= source.held is None
                helpers.review(remaining)
                yield source, finished


def nothing_readable(outcome: Outcome) -> UnreadableVideo:
    """The error for a pass in which every file failed: an empty result would read as "no copies"."""
    if not outcome.skipped:
        return UnreadableVideo("none of the files holds video")
    first, others = outcome.skipped[-1], len(outcome.skipped) - 1
    return UnreadableVideo(
        f"no video could be read ({first.path}: {first.reason}{f'; {others} more failed' if others else ''})"
    )
