"""Runs one function over many videos at once.

A lane is a thread with a decoding process of its own. torch releases the interpreter lock while it computes, so
lanes use separate cores while sharing one copy of torch, the device and the library.
"""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

import torch

from vcd_torch.errors import UnreadableVideo
from vcd_torch.features.codebook import limit_faiss_threads
from vcd_torch.options import Runtime, core_count
from vcd_torch.video.discovery import VideoFile
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.process import DecodingProcess

Result = TypeVar("Result")

_thread_setup = threading.Lock()


class Lanes:
    def __init__(self, runtime: Runtime, files: int) -> None:
        workers = core_count() if runtime.workers is None else runtime.workers
        self._count = max(1, min(workers, files))
        # With fewer files than workers, the spare cores go to the decoders.
        self._decoder, self._decoder_threads = runtime.decoder, min(16, max(1, workers // self._count))
        self._processes = [DecodingProcess() for _ in range(min(workers, files))]
        self._idle: SimpleQueue[DecodingProcess] = SimpleQueue()
        for process in self._processes:
            self._idle.put(process)
        self._closed = False
        self._pool = ThreadPoolExecutor(self._count, "vcd-lane", _compute_on_one_core)

    def map(
        self, run: Callable[[VideoFile], Result], files: Sequence[VideoFile]
    ) -> Iterator[tuple[VideoFile, Future[Result]]]:
        waiting = iter(files)
        running: dict[Future[Result], VideoFile] = {}
        while True:
            running |= {self._pool.submit(run, file): file for file in islice(waiting, 4 * self._count - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    def read(self, file: VideoFile, views: Views) -> Generator[Chunk, None, None]:
        if not self._processes:
            from vcd_torch.video.reading import read_video

            for chunk in read_video(file.path, views, self._decoder):
                if self._closed:
                    raise UnreadableVideo("the run was stopped")
                yield chunk
            return
        process = self._idle.get()
        try:
            yield from process.read(file.path, views, self._decoder, self._decoder_threads)
        finally:
            self._idle.put(process)

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.close()
        self._pool.shutdown()


def _compute_on_one_core() -> None:
    """Lanes fill the cores already, and OpenMP's helper threads would only spin between their small operations."""
    limit_faiss_threads()
    with _thread_setup:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        # The count belongs to the calling thread, but also becomes the default for new ones: put that back.
        restoring = threading.Thread(target=torch.set_num_threads, args=(usual,))
        restoring.start()
        restoring.join()
