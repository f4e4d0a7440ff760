"""Decodes in a subprocess, so that a decoder that hangs or crashes costs one file and no more."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from msgspec.structs import astuple

from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.options import ReadingMode
from vcd_torch.video.contents import Contents
from vcd_torch.video.decoding.messages import (
    AnyRequest,
    ChunkHeader,
    ContentsRequest,
    Finished,
    Request,
    SamplesHeader,
    StreamRequest,
    receive,
    send,
)
from vcd_torch.video.frames import Chunk, Clip, Stretch, Views
from vcd_torch.video.samples import Listener, Samples

STALL_SECONDS = 60
CRASHED = "the decoder crashed"
_WORKER = "vcd_torch.video.decoding.worker"
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from {} import main; main()"


class DecodingProcess:
    """Reads one file at a time, a chunk ahead of its consumer. Restarts itself when it has to."""

    def __init__(self, shared_files: Sequence[int] = ()) -> None:
        """The process has these descriptors too, until it restarts."""
        self._process = _start_decoder(shared_files)
        self._silent_seconds: int | None = None  # None while nothing is awaited
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def read(
        self,
        path: Path,
        views: Views,
        decoder: ReadingMode,
        threads: int,
        stretches: Sequence[Stretch] = (),
        listener: Listener | None = None,
        clip: Clip | None = None,
    ) -> Iterator[Chunk]:
        """As `read_video`."""
        request = Request(
            os.fsencode(path.absolute()), dict(views), decoder, threads, list(stretches), bool(listener), clip
        )
        with closing(self._ask(request)) as replies:
            for reply in replies:
                if isinstance(reply, Chunk):
                    yield reply
                elif isinstance(reply, Samples) and listener:
                    listener(reply)

    def follow(self, source: str | int, views: Views) -> Iterator[Chunk]:
        """As `read_stream`."""
        with closing(self._ask(StreamRequest(source, dict(views)))) as replies:
            yield from (reply for reply in replies if isinstance(reply, Chunk))

    def read_contents(self, path: Path, scratch: Path, clip: Clip | None = None) -> Contents:
        """As `read_contents`."""
        (reply,) = self._ask(ContentsRequest(os.fsencode(path.absolute()), os.fsencode(scratch.absolute()), clip))
        assert isinstance(reply, Contents)
        return reply

    def close(self) -> None:
        """May be called from any thread; a read in progress then fails."""
        self._closed.set()
        self._stop()

    def _ask(self, request: AnyRequest) -> Generator[Chunk | Samples | Contents, None, None]:
        if self._process.poll() is not None and not self._closed.is_set():
            self._stop()
            self._process = _start_decoder()
        process = self._process
        finished = None
        try:
            assert process.stdin
            send(process.stdin, request)
            while not isinstance(reply := self._await_reply(), Finished):
                yield reply
            finished = reply
        except (EOFError, OSError, ValueError):
            stalled = (self._silent_seconds or 0) >= STALL_SECONDS
            reason = f"reading stalled for {STALL_SECONDS} s" if stalled else CRASHED
            raise UnreadableVideo(reason) from None
        finally:
            self._silent_seconds = None
            if finished is None:  # the rest of this file is still in the pipe
                self._stop()
        if finished.error:
            raise (UnreadableVideo if finished.is_video else NotAVideo)(finished.error)
        if finished.contents is not None:
            yield finished.contents

    def _await_reply(self) -> Chunk | Samples | Finished:
        pipe = self._process.stdout
        assert pipe
        reply = None
        while not isinstance(reply, ChunkHeader | SamplesHeader | Finished):
            self._silent_seconds = 0
            reply = receive(pipe)
        if isinstance(reply, Finished):
            return reply
        result: Chunk | Samples
        if isinstance(reply, SamplesHeader):
            result = Samples(reply.track, np.empty(reply.count, np.float32), reply.start)
        else:
            frames = {name: np.empty(shape, np.uint8) for name, shape in reply.shapes.items()}
            result = Chunk(frames, *astuple(reply)[1:])
        for array in result.frames.values() if isinstance(result, Chunk) else [result.data]:
            if pipe.readinto(array.ravel().data) < array.nbytes:  # type: ignore[attr-defined]
                raise EOFError
        self._silent_seconds = None
        return result

    def _watch(self) -> None:
        # Counting wake-ups, not elapsed time, keeps a suspended run from looking stuck when it resumes.
        while not self._closed.wait(1):
            if (silent := self._silent_seconds) is not None:
                self._silent_seconds = silent + 1
                if silent + 1 >= STALL_SECONDS:
                    self._process.kill()

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()


def _start_decoder(shared_files: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """A stuck decoder would never notice that this process was killed. Linux can end it when a pipe closes."""
    if sys.platform != "linux":
        return start_python(_WORKER, shared_files)
    import fcntl

    theirs, ours = os.pipe()
    try:
        process = start_python(_WORKER, [theirs, *shared_files])
        with suppress(OSError):
            fcntl.fcntl(theirs, fcntl.F_SETOWN, process.pid)
            fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    weakref.finalize(process, os.close, ours)
    return process


def start_python(module: str, shared_files: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Runs the `main` of a module. Unlike `multiprocessing`, this never imports the user's script again."""
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM.format(module), *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=shared_files,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would start a thread for every core
    )
