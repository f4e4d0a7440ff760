"""Runs one function over many videos at once.

A lane is a thread with a reader of its own. torch releases the interpreter lock while it computes, so lanes use
separate cores while sharing one copy of torch, the device and the library.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from queue import LifoQueue
from typing import TypeVar

import torch

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime, core_count
from vcd_torch.passes.progress import Progress
from vcd_torch.passes.reader import Reader
from vcd_torch.passes.threads import computing_threads
from vcd_torch.precision import full_precision

Item = TypeVar("Item")
Result = TypeVar("Result")

# Items queued for each lane: enough short clips to keep it busy while their caller waits for a disk.
_AHEAD = 32


class Lanes:
    def __init__(self, runtime: Runtime, device: torch.device, items: int, progress: Progress) -> None:
        workers = core_count() if runtime.workers is None else runtime.workers
        if runtime.workers is None and device.type == "cuda" and items > workers:
            from vcd_torch.video.gpu.offloading import gpu_decoders, sessions

            # A file that the GPU decodes needs hardly any of a core.
            workers += sessions(device) if gpu_decoders(runtime.decoder, device) else 0
        self.count = max(1, min(workers, items))
        # With fewer files than workers, the spare cores go to the decoders.
        threads = min(16, max(1, workers // self.count))
        self._readers = [Reader(runtime, device, threads, progress) for _ in range(self.count)]
        self._idle: LifoQueue[Reader] = LifoQueue()
        for reader in self._readers:
            self._idle.put(reader)
        self._pool = computing_threads(self.count, device)
        self._open, self._retiring = self.count, threading.Lock()

    def submit(self, run: Callable[[Item, Reader], Result], item: Item) -> Future[Result]:
        @full_precision()
        def with_reader() -> Result:
            while True:
                reader, alone, retire = self._idle.get(), self._open == 1, False
                try:
                    return run(item, reader)
                except torch.OutOfMemoryError:
                    if alone:
                        raise VcdError("the GPU ran out of memory; free some, or use the device cpu") from None
                    # The item starts again, with one lane fewer to share the memory.
                    with self._retiring:
                        retire = self._open > 1
                        self._open -= retire
                finally:
                    if not retire:
                        self._idle.put(reader)

        return self._pool.submit(with_reader)

    def map(self, run: Callable[[Item, Reader], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
        """In the order of finishing."""
        waiting = iter(items)
        running: dict[Future[Result], Item] = {}
        while True:
            running |= {self.submit(run, item): item for item in islice(waiting, _AHEAD * self.count - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for reader in self._readers:
            reader.close()
        self._pool.shutdown()
