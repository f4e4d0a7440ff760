"""Turns any input into chunks."""

import logging
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import torch

from vcd_torch.engine.channel import gist
from vcd_torch.engine.progress import CallerFailed, Progress
from vcd_torch.engine.threads import computed_ahead
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.options import ReadingMode, Runtime
from vcd_torch.results import Video
from vcd_torch.sources.held import as_file, is_encoded, read_held
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.opening import local_file
from vcd_torch.sources.parts import Part
from vcd_torch.video.contents import Contents
from vcd_torch.video.decoding.process import DecodingProcess
from vcd_torch.video.frames import Chunk, Clip, Views
from vcd_torch.video.samples import Listener

# In chunks: twice what a method takes at once, so that the decoder need not wait for it.
_AHEAD = 8


class ReadAgain(Exception):
    """The GPU's decoder failed on a file. The task must start it anew, and will get it from the CPU."""


class Reading:
    """The chunks of one input. `video` holds what they have shown of it so far."""

    def __init__(self, source: Input, chunks: Iterator[Chunk], progress: Progress) -> None:
        self.video = Video(source.id, 0.0, 0, 0, location=source.location)
        self._chunks, self._progress, self._is_certain = chunks, progress, source.certain

    def __iter__(self) -> Iterator[Chunk]:
        for chunk in self._chunks:
            self.video = self.video._replace(
                duration=chunk.end, width=chunk.width, height=chunk.height, damage=chunk.damage
            )
            if self.video.is_image and not self._is_certain:
                raise NotAVideo("it is a still image")
            yield chunk
            try:
                self._progress.advanced(chunk.end - chunk.start)
            except Exception as error:
                raise CallerFailed from error


class Decoders:
    """What outlasts a file: idle processes, which cost more to start than a short video to read, and GPU failures."""

    def __init__(self) -> None:
        # By the process that started them, since a fork must not use its parent's.
        self._idle: dict[int, list[DecodingProcess]] = {}
        weakref.finalize(self, _close_all, self._idle)
        self.failed_on_gpu: set[str] = set()
        self.gpu_has_hung = False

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
        self.waits_for_gpu = False

    @contextmanager
    def open(self, source: Input, views: Views, listener: Listener | None = None) -> Iterator[Reading]:
        """Iterating raises `UnreadableVideo`, and gives a `listener` the sound, as `read_video` does."""
        with closing(self._chunks(source, views, listener)) as chunks:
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
            else:
                path = stack.enter_context(local_file(source, self._is_stopped))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vcd-")))
            if self._runtime.workers == 0:
                from vcd_torch.video.decoding.contents import read_contents

                contents = read_contents(path, scratch, clip=source.clip)
            else:
                with self._process() as process:
                    contents = process.read_contents(path, scratch, source.clip)
            file = str(path.absolute())
            yield Input(source.id, Part.of_clip(file, source.clip).location if source.clip else file), contents

    @property
    def has_spare_core(self) -> bool:
        return self._cores() > 1

    def ahead[Item](self, items: Iterable[Item]) -> closing[Generator[Item, None, None]]:
        """The items, made on a spare core if there is one. Close this before the reading that they come from."""
        spare = self.has_spare_core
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

    def _go_on(self) -> None:
        if self._is_stopped():
            raise UnreadableVideo("the run was stopped")

    def _until_closed(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            self._go_on()
            yield chunk

    def _chunks(self, source: Input, views: Views, listener: Listener | None) -> Generator[Chunk, None, None]:
        decode = partial(self._decode, source, views, listener)
        if source.held is not None:
            yield from read_held(source.held, views, str(self._device), decode, listener)
        else:
            with local_file(source, self._is_stopped) as path:
                yield from self._on_cpu(path, views, "pyav", listener, source.clip) if source.clip else decode(path)

    def _decode(self, source: Input, views: Views, listener: Listener | None, path: Path) -> Iterator[Chunk]:
        choice, decoders = self._runtime.decoder, self._decoders
        wants_gpu = (self._device.type == "cuda" or choice == "nvdec") and not any(v.colour for v in views.values())
        if wants_gpu and views and not decoders.gpu_has_hung and source.id not in decoders.failed_on_gpu:
            from vcd_torch.video.gpu import decoders as gpu  # which loads FFmpeg into this process

            # The GPU's decoder runs in this process, so a decoding process has the first look at the file.
            if working := self._in_gpu_decoder(source, partial(gpu.gpu_decoders, choice, self._device)):
                with gpu.session(choice, self._device, lambda: list(self._on_cpu(path, {}, "probe"))) as is_taken:
                    if is_taken:
                        with closing(gpu.read_on_gpu(path, views, working, self._device, self._go_on)) as chunks:
                            while chunk := self._in_gpu_decoder(source, lambda: next(chunks, None)):
                                yield chunk
                        if listener:  # a decoding process reads the sound, as it would beside the frames
                            deque(self._on_cpu(path, {}, "pyav", listener), maxlen=0)
                        return
        yield from self._on_cpu(path, views, choice, listener)

    def _in_gpu_decoder[Item](self, source: Input, step: Callable[[], Item]) -> Item:
        self.waits_for_gpu, self.silent_seconds = True, 0
        try:
            return step()
        except Exception as error:
            self._go_on()
            self._decoders.failed_on_gpu.add(source.id)
            message = "The GPU could not decode %r, so it is read again on the CPU (%s)"
            logging.getLogger("vcd_torch").warning(message, source.id, gist(error))
            raise ReadAgain from error
        finally:
            self.waits_for_gpu = False

    def _on_cpu(
        self, path: Path, views: Views, mode: ReadingMode, listener: Listener | None = None, clip: Clip | None = None
    ) -> Iterator[Chunk]:
        if self._runtime.workers == 0:
            from vcd_torch.video.decoding.reading import read_video

            yield from read_video(path, views, mode, listener=listener, clip=clip)
            return
        with self._process() as process:
            yield from process.read(path, views, mode, self._cores(), listener=listener, clip=clip)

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
