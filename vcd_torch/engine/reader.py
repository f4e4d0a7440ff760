"""Turns any input into chunks."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from vcd_torch.engine.progress import CallerFailed, Progress
from vcd_torch.engine.threads import computed_ahead
from vcd_torch.errors import UnreadableVideo
from vcd_torch.options import ReadingMode, Runtime
from vcd_torch.results import Video
from vcd_torch.sources.encoded import as_file, is_encoded
from vcd_torch.sources.held import read_held
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.remote import fetched
from vcd_torch.video.contents import Contents
from vcd_torch.video.decoding.process import DecodingProcess
from vcd_torch.video.frames import Chunk, Views

Item = TypeVar("Item")
# In chunks: twice what a method takes at once, so that the decoder need not wait for it.
_AHEAD = 8


class Reading:
    """The chunks of one input. `video` holds what they have shown of it so far."""

    def __init__(self, source: Input, chunks: Iterator[Chunk], progress: Progress) -> None:
        self.video = Video(source.id, 0.0, 0, 0, location=source.location)
        self._chunks, self._progress = chunks, progress

    def __iter__(self) -> Iterator[Chunk]:
        for chunk in self._chunks:
            self.video = self.video._replace(
                duration=chunk.end, width=chunk.width, height=chunk.height, damage=chunk.damage
            )
            yield chunk
            try:
                self._progress.advanced(chunk.end - chunk.start)
            except Exception as error:
                raise CallerFailed from error


class Decoders:
    """Decoding processes between files. Starting one would cost more than reading a short video."""

    def __init__(self) -> None:
        # By the process that started them, since a fork must not use its parent's.
        self._idle: dict[int, list[DecodingProcess]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Decoders, ()

    def take(self) -> DecodingProcess:
        with suppress(KeyError, IndexError):
            return self._idle[os.getpid()].pop()
        return DecodingProcess()

    def put_back(self, process: DecodingProcess) -> None:
        self._idle.setdefault(os.getpid(), []).append(process)

    def close(self) -> None:
        _close_all(self._idle)


def _close_all(idle: dict[int, list[DecodingProcess]]) -> None:
    for process in idle.pop(os.getpid(), []):
        process.close()


class Reader:
    """For one thread, which may have several inputs open at once."""

    def __init__(
        self, runtime: Runtime, device: torch.device, decoders: Decoders, progress: Progress, cores: Callable[[], int]
    ) -> None:
        """`cores` tells how many the reading of one file may use just now."""
        self._runtime, self._device, self._progress = runtime, device, progress
        self._decoders, self._cores = decoders, cores
        self._in_use: list[DecodingProcess] = []
        self._closed, self._lock = False, threading.Lock()
        self.silent_seconds = 0
        """Counted up by whoever watches the thread, and reset at every sign of life."""

    @contextmanager
    def open(self, source: Input, views: Views) -> Iterator[Reading]:
        """Iterating raises `UnreadableVideo`."""
        with closing(self._chunks(source, views)) as chunks:
            yield Reading(source, self._until_closed(chunks), self._progress)

    @contextmanager
    def open_contents(self, source: Input) -> Iterator[tuple[Input, Contents]]:
        """The input as a local file if it is one at all, and what it holds beside its frames."""
        with ExitStack() as stack:
            if is_encoded(source.held):
                path = stack.enter_context(as_file(source.held))
            elif source.held is not None:
                yield source, Contents()
                return
            elif source.is_file:
                path = Path(source.location)
            else:
                path = stack.enter_context(fetched(source.location, self._is_stopped))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vcd-")))
            if self._runtime.workers == 0:
                from vcd_torch.video.decoding.contents import read_contents

                contents = read_contents(path, scratch)
            else:
                with self._process() as process:
                    contents = process.read_contents(path, scratch)
            yield Input(source.id, str(path.absolute())), contents

    def ahead(self, items: Iterable[Item]) -> closing[Generator[Item, None, None]]:
        """The items, made on a spare core if there is one. Close this before the reading that they come from."""
        spare = self._cores() > 1
        return closing(computed_ahead(iter(items), _AHEAD, self._device) if spare else (item for item in items))

    def close(self) -> None:
        """May be called from any thread; a read in progress then fails."""
        with self._lock:
            self._closed = True
            for process in self._in_use:
                process.close()

    def _is_stopped(self) -> bool:
        """Every slow step of reading asks this, which makes it a sign of life."""
        self.silent_seconds = 0
        return self._closed

    def _until_closed(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if self._is_stopped():
                raise UnreadableVideo("the run was stopped")
            yield chunk

    def _chunks(self, source: Input, views: Views) -> Generator[Chunk, None, None]:
        if source.held is not None:
            yield from read_held(source.held, views, str(self._device), lambda path: self._decode(path, views))
        elif source.is_file:
            yield from self._decode(Path(source.location), views)
        else:
            with fetched(source.location, self._is_stopped) as path:
                yield from self._decode(path, views)

    def _decode(self, path: Path, views: Views) -> Iterator[Chunk]:
        choice, on_cpu = self._runtime.decoder, partial(self._on_cpu, path, views)
        if self._device.type != "cuda" and choice != "nvdec":
            return on_cpu(choice)
        from vcd_torch.video.gpu.offloading import read_offloaded  # which loads FFmpeg into this process

        return read_offloaded(path, views, choice, self._device, on_cpu, self._is_stopped)

    def _on_cpu(self, path: Path, views: Views, mode: ReadingMode) -> Iterator[Chunk]:
        if self._runtime.workers == 0:
            from vcd_torch.video.decoding.reading import read_video

            yield from read_video(path, views, mode)
            return
        with self._process() as process:
            yield from process.read(path, views, mode, self._cores())

    @contextmanager
    def _process(self) -> Iterator[DecodingProcess]:
        with self._lock:
            if self._closed:
                raise UnreadableVideo("the run was stopped")
            self._in_use.append(process := self._decoders.take())
        try:
            yield process
        finally:
            with self._lock:
                self._in_use.remove(process)
                if not self._closed:
                    self._decoders.put_back(process)
