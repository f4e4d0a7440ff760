"""Videos go in, and results come out as they finish.

An engine lasts, and keeps what is slow to make: the method on its device, the decoder processes and the connection to
Ray. Each run has a `Pool` for one task, which names the snapshot of the index that all of its workers see.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from operator import length_hint
from queue import SimpleQueue
from typing import Any

import torch

from vcd_torch.config import Config
from vcd_torch.engine.cluster import Cluster, check_cluster
from vcd_torch.engine.device import choose_device
from vcd_torch.engine.pool import Pool
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.reader import Decoders
from vcd_torch.engine.remote import RemoteWorkers, start_process
from vcd_torch.engine.tasks import Apply, Result, Task
from vcd_torch.engine.wire import stored_shards
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.methods.factory import build_method
from vcd_torch.options import Runtime
from vcd_torch.results import Outcome, Problem, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views

# Inputs taken ahead for each thread: enough short clips to fill a batch, or to last while the caller waits for a disk.
AHEAD = 32
# CPU seconds of tensor work that a further process must have ahead of it, to earn back its import of torch.
WORTH_A_PROCESS = 16.0


class Engine:
    """Several threads may use it at once."""

    def __init__(
        self, index_config: IndexConfig, config: Config, runtime: Runtime, progress: Progress | None = None
    ) -> None:
        if runtime.ray:
            check_cluster(runtime)
        # The GPUs of a cluster need not be in this machine.
        here = "auto" if runtime.ray and runtime.device == "cuda" else runtime.device
        self.method = build_method(index_config, config, choose_device(here))
        self.index_config, self.config, self.runtime, self.progress = (
            index_config,
            config,
            runtime,
            progress or Progress(),
        )
        self.uses_sound = index_config.uses_sound(config.sound)
        self._decoders, self._cluster = Decoders(), Cluster(runtime)

    def pool(self, task: Task) -> Pool:
        """For a caller that submits videos one by one, for as long as it likes. It works in this process."""
        return Pool(task, self.index_config, self.method, self.runtime, self._decoders, self.progress)

    def results(self, stage: str, task: Task, inputs: Iterable[Input]) -> Generator[tuple[Input, Result], None, None]:
        """Each input once, in the order of finishing. Only a few are taken from `inputs` ahead of their turn."""
        self.progress.started(stage, total := length_hint(inputs))
        waiting, began, pending, finished = iter(inputs), time.process_time(), 0, 0
        done: SimpleQueue[tuple[Input, Future[Result]]] = SimpleQueue()
        with (
            ExitStack() as stack,
            closing(self.pool(task)) as pool,
            closing(RemoteWorkers(pool, self.index_config, self.config)) as remote,
        ):
            on_ray, spare = bool(self.runtime.ray and task.value_type), self._spare_processes(pool)
            pool.keeps_to_memory = on_ray
            while True:
                taken = list(islice(waiting, max(0, AHEAD * pool.capacity - pending)))
                for source, future in zip(taken, pool.submit(taken), strict=True):
                    future.add_done_callback(lambda future, source=source: done.put((source, future)))  # type: ignore[misc]
                if not (pending := pending + len(taken)):
                    return
                remaining = max(total - finished if total else finished, pending)  # a stream may be half over
                if on_ray and pool.has_files and not remote.count:
                    if self.index_config.method == "geometric":  # the others scan a whole library
                        remote.holders = stack.enter_context(self._cluster.holding(stored_shards(task)))
                    for _ in range(self._cluster.plan(total or None).actors):
                        remote.add(lambda: self._cluster.start_actor(total or None), on_cluster=True)
                elif not on_ray and pool.has_files and (spent := time.process_time() - began) > 1:
                    # Threads share one interpreter lock and one GPU, so a run that proves long gets processes.
                    worth = int(remaining * spent / max(pool.finished_here, 1) / WORTH_A_PROCESS) - 1
                    for runtime in spare[remote.count : max(0, min(worth, remaining // 4)) if finished else 0]:
                        remote.add(lambda runtime=runtime: (start_process(), runtime))  # type: ignore[misc]
                source, future = done.get()
                pending, finished = pending - 1, finished + 1
                yield source, future.result()
                self.progress.finished_file()

    def run(
        self, stage: str, task: Task, inputs: Iterable[Input], outcome: Outcome
    ) -> Generator[tuple[Video, Any], None, None]:
        """Yield each readable input's value as it is finished, and note the others in `outcome`."""
        if not inputs:
            return
        noted = {*outcome.skipped, *outcome.damaged}  # a job may go over a file several times
        with closing(self.results(stage, task, inputs)) as results:
            for source, result in results:
                if (problem := result.problem(source)) and problem not in noted:
                    self.note(problem, result, outcome)
                if result.video is not None:
                    yield result.video, result.value

    def map[Value](
        self,
        stage: str,
        work: Callable[[Iterator[Chunk]], Value],
        inputs: Iterable[Input],
        views: Views,
        outcome: Outcome,
    ) -> Generator[tuple[Video, Value], None, None]:
        """As `run`, for any function of the chunks. It stays in this process."""
        return self.run(stage, Apply(work, views), inputs, outcome)

    def note(self, problem: Problem, result: Result, outcome: Outcome) -> None:
        """Tell the caller of a video that was skipped or is damaged."""
        (outcome.damaged if result.video else outcome.skipped).append(problem)
        (self.progress.damaged if result.video else self.progress.skipped)(problem)

    def close(self) -> None:
        """Ends its idle processes now, which otherwise end with this object. A later run starts new ones."""
        self._decoders.close()
        self._cluster.close()

    def _spare_processes(self, pool: Pool) -> list[Runtime]:
        """One for each further core, or for each further GPU with its share of the threads."""
        device, runtime = self.method.device, self.runtime
        if not pool.task.value_type:
            return []
        if device.type == "cpu":
            return [replace(runtime, device="cpu", workers=1)] * (pool.threads - 1)
        gpus = range(torch.cuda.device_count()) if runtime.device == "auto" else []
        others = [gpu for gpu in gpus if gpu != device.index][: pool.threads - 1]
        return [replace(runtime, device=f"cuda:{gpu}", workers=pool.threads // (len(others) + 1)) for gpu in others]


def nothing_readable(outcome: Outcome) -> UnreadableVideo:
    """The error for a run in which every file failed: an empty result would read as "no copies"."""
    if not outcome.skipped:
        return UnreadableVideo("none of the files holds video")
    first, others = outcome.skipped[-1], len(outcome.skipped) - 1
    return UnreadableVideo(
        f"no video could be read ({first.path}: {first.reason}{f'; {others} more failed' if others else ''})"
    )
