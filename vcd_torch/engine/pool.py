"""One queue of videos for one task, and the threads that draw batches from it. Remote workers draw from it too.

torch releases the interpreter lock while it computes, so threads use separate cores while they share one copy of
torch, the device and the index. They are not an executor's, since one that hangs must be left behind.

A batch costs a GPU's interpreter much the same whatever its size. So there, a task may hand over what its threads have
read, and one of them at a time takes all that has gathered as its batch.
"""

import logging
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from vcd_torch.engine.progress import CallerFailed, Progress
from vcd_torch.engine.reader import Decoders, ReadAgain, Reader
from vcd_torch.engine.tasks import Item, Result, Task, Tools
from vcd_torch.engine.threads import set_up_thread
from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.methods.base import Method
from vcd_torch.options import Runtime, core_count
from vcd_torch.precision import full_precision
from vcd_torch.sources.inputs import Input

# How long a thread may go without reading or finishing anything. It is far more than the slowest search takes.
HUNG_SECONDS = 1800
GPU_DECODER_HUNG_SECONDS = 120
_MOST_DECODER_THREADS = 16
GATHERED = {"cuda": 32}
"""How many items make a shared batch, on the devices that have them. Reading stops at twice as many."""


@dataclass(eq=False)
class _Thread:
    reader: Reader
    batch: list[Item] = field(default_factory=list)
    takes_gathered: bool = False

    def unfinished(self) -> list[Item]:
        return [item for item in self.batch if not item.future.done()]


class Pool:
    def __init__(
        self,
        task: Task,
        index_config: IndexConfig,
        method: Method,
        runtime: Runtime,
        decoders: Decoders,
        progress: Progress,
    ) -> None:
        self.task, self.progress = task, progress
        self._index_config, self._method, self._runtime, self._decoders = index_config, method, runtime, decoders
        self.threads = self._cores = max(1, core_count() if runtime.workers is None else runtime.workers)
        if runtime.workers is None and method.device.type == "cuda":
            from vcd_torch.video.gpu.decoders import sessions

            # A file that the GPU decodes needs a quarter of a core, and takes twice as long if none is free.
            self.threads += sessions(method.device) * 3 // 4 if runtime.decoder != "pyav" else 0
        self.keeps_to_memory = False
        """Whether its own threads leave all files to remote workers."""
        self.finished_here = 0
        self.changed = threading.Condition()
        """Guards the queues, and is notified when they or the number of busy threads change."""
        self._files: deque[Item] = deque()
        self._in_memory: deque[Item] = deque()
        self._gathered: deque[Item] = deque()
        self._shared_batch = GATHERED.get(method.device.type, 0)
        self._busy: dict[_Thread, threading.Thread] = {}
        self._leaving: list[threading.Thread] = []
        self._remote_threads = self._lent_threads = 0
        self._closed: Future[Any] = Future()
        threading.Thread(target=self._watch, daemon=True).start()
        self._at_exit = weakref.finalize(self, self.close)  # Python must not exit under a thread that is inside torch

    @property
    def capacity(self) -> int:
        """The threads that work on it, here and elsewhere."""
        return self._limit + self._remote_threads

    @property
    def is_closed(self) -> bool:
        return self._closed.done()

    @property
    def has_files(self) -> bool:
        return bool(self._files)

    @property
    def room(self) -> int:
        """How many more inputs could start here at once; negative if some are waiting."""
        return self._limit - len(self._busy) - self._waiting

    def submit(self, inputs: Iterable[Input]) -> list[Future[Result]]:
        items = [Item(source) for source in inputs]
        with self.changed:
            for item in items:
                self._queue_of(item).append(item)
            self._start_threads()
        return [item.future for item in items]

    def result_of(self, source: Input) -> Result | None:
        """Waits for one input. Gives `None` if another thread closes the pool first."""
        (future,) = self.submit([source])
        return future.result() if future in wait([future, self._closed], return_when=FIRST_COMPLETED).done else None

    def take_files(self, room: int, spare: int, held: list[Item]) -> list[Item]:
        """For a remote worker that holds some items. It gets `spare` more to wait, while that starves no other."""
        taken: list[Item] = []
        with self.changed:
            room += spare if len(self._files) > 2 * self.capacity else 0
            while len(taken) < room and self._files and _may_join(self._files[0], held + taken):
                taken.append(self._files.popleft())
        return taken

    def retry_alone(self, items: list[Item]) -> None:
        """For those of a batch that failed, of which any may be the cause."""
        for item in items:
            item.alone = True
        self._put_back(items)

    def count_remote(self, threads: int, on_this_machine: bool) -> None:
        """Of a remote worker that joins, or negative of one that leaves. On this machine they replace the pool's."""
        with self.changed:
            self._remote_threads += threads
            self._lent_threads += threads if on_this_machine else 0
            self._start_threads()

    def close(self) -> None:
        """What is unfinished stays so."""
        self._at_exit.detach()
        with self.changed:
            if not self.is_closed:
                self._closed.set_result(None)
            self.changed.notify_all()
            busy, threads = list(self._busy), [*self._busy.values(), *self._leaving]
        for state in busy:
            state.reader.close()
        for thread in threads:
            thread.join()

    @property
    def _limit(self) -> int:
        return max(1, self.threads - self._lent_threads)

    @property
    def _waiting(self) -> int:
        return len(self._in_memory) + (0 if self.keeps_to_memory else len(self._files))

    def _queue_of(self, item: Item) -> deque[Item]:
        return self._files if item.source.held is None else self._in_memory

    def _put_back(self, items: list[Item]) -> None:
        with self.changed:
            for item in reversed(items):
                self._queue_of(item).appendleft(item)
            self._start_threads()

    def _start_threads(self) -> None:
        """Each lives until it finds the queue empty."""
        self._leaving = [thread for thread in self._leaving if thread.is_alive()]
        starting = sum(not state.batch for state in self._busy)
        for _ in range(0 if self.is_closed else min(self._limit - len(self._busy), self._waiting - starting)):
            reader = Reader(self._runtime, self._method.device, self._decoders, self.progress, self._cores_for_a_file)
            state = _Thread(reader)
            self._busy[state] = threading.Thread(target=self._work, args=(state,), name="vcd-worker", daemon=True)
            self._busy[state].start()
        self.changed.notify_all()

    def _cores_for_a_file(self) -> int:
        """With fewer files than cores, the spare ones go to decoding."""
        files = sum(bool(state.batch) for state in list(self._busy)) + self._waiting
        return max(1, min(_MOST_DECODER_THREADS, min(self._cores, self._limit) // max(1, files)))

    def _work(self, state: _Thread) -> None:
        gather = partial(self._gather, state) if self._shared_batch else None
        tools = Tools(self._index_config, self._method, state.reader, gather)
        while first := self._take(state, first=True):
            had_device_alone = self._limit == 1
            try:
                set_up_thread(self._method.device)
                with full_precision(), torch.inference_mode():
                    self.task.run_batch(self._feed(state, first), tools)
            except BaseException as error:
                self._recover(state, error, first, had_device_alone)

    def _feed(self, state: _Thread, first: Item) -> Iterator[Item]:
        yield first
        while not first.alone and (item := self._take(state, first=False)):
            yield item

    def _take(self, state: _Thread, first: bool) -> Item | None:
        """The next item for a batch. A thread that gets no first one has left."""
        with self.changed:
            self.changed.notify_all()
            if state not in self._busy:
                return None
            state.takes_gathered &= not first
            is_due = bool(self._gathered) and (len(self._gathered) >= self._shared_batch or not self._waiting)
            state.takes_gathered |= is_due and not self._is_gathering()
            queue = self._gathered if state.takes_gathered else self._in_memory or self._files
            may_work = queue if state.takes_gathered else self._waiting and len(self._busy) <= self._limit
            if may_work and not self.is_closed and (first or not queue[0].alone):
                batch = [] if first else state.unfinished()
                self.finished_here += len(state.batch) - len(batch)
                state.batch, state.reader.silent_seconds = [*batch, queue.popleft()], 0
                return state.batch[-1]
            if first:
                self._leaving.append(self._busy.pop(state))
            return None

    def _gather(self, state: _Thread, item: Item) -> None:
        def has_room() -> bool:
            return len(self._gathered) < 2 * self._shared_batch or not self._is_gathering() or self.is_closed

        with self.changed:
            if state in self._busy:  # or it was left behind, and another thread has the item
                state.batch.remove(item)
                self._gathered.append(item)
                self.changed.wait_for(has_room)

    def _is_gathering(self) -> bool:
        return any(state.takes_gathered for state in self._busy)

    def _recover(self, state: _Thread, error: BaseException, first: Item, had_device_alone: bool) -> None:
        with self.changed:
            items = state.unfinished() if state in self._busy else []
            if isinstance(error, torch.OutOfMemoryError) and not had_device_alone:
                # The batch starts again, with one thread fewer to share the memory.
                self.threads = self._lent_threads + max(1, min(self._limit, len(self._busy)) - 1)
                self._put_back(items)
            elif isinstance(error, ReadAgain):
                self._put_back(items)
            elif state.batch == [first] or isinstance(error, UnreadableVideo | CallerFailed):
                for item in items:
                    item.finish(_as_result(error, item.source))
            else:
                self.retry_alone(items)

    def _watch(self) -> None:
        # Counting wake-ups, not elapsed time, keeps a suspended run from looking stuck when it resumes.
        while not wait([self._closed], 1).done:
            with self.changed:
                for state in list(self._busy):
                    state.reader.silent_seconds += 1
                    limit = GPU_DECODER_HUNG_SECONDS if state.reader.waits_for_gpu else HUNG_SECONDS
                    if state.reader.silent_seconds > limit:
                        self._leave_behind(state)

    def _leave_behind(self, state: _Thread) -> None:
        if state.reader.waits_for_gpu:
            self._decoders.gpu_has_hung = True
            logging.getLogger("vcd_torch").warning("The GPU's decoder hangs, so the CPU decodes from here on")
        elif len(state.batch) == 1:
            state.batch[0].finish(Result(error=f"its worker hung for {HUNG_SECONDS} s"))
        del self._busy[state]
        state.reader.close()
        self.retry_alone(state.unfinished())


def _may_join(item: Item, others: list[Item]) -> bool:
    return not others or not (item.alone or others[0].alone)


def _as_result(error: BaseException, source: Input) -> Result | BaseException:
    """An error stays one only if it is known to concern the whole run."""
    if isinstance(error, UnreadableVideo):
        return Result.unreadable(error)
    if isinstance(error, torch.OutOfMemoryError):
        return VcdError("the GPU ran out of memory; free some, or use the device cpu")
    if isinstance(error, CallerFailed):
        return error.__cause__ or error
    if isinstance(error, MemoryError):
        return Result(error="out of memory; try fewer workers")
    if isinstance(error, VcdError) or not isinstance(error, Exception):
        return error
    logging.getLogger("vcd_torch").info("An unexpected error in %s", source.id, exc_info=error)
    gist = str(error).strip().partition("\n")[0]
    return Result(error=f"an unexpected error ({type(error).__name__}: {gist})")
