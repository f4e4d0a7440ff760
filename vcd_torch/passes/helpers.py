"""Further processes for a long pass.

Lanes share one interpreter lock, which many small tensor operations fight over, and one GPU. A helper has its own of
each, but takes seconds to import torch: it is started once the pass proves long, and joins in when it is ready.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue

import torch

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime
from vcd_torch.passes.tasks import Finished, Task
from vcd_torch.passes.worker import Worker, decode, encode, read_finished, read_input, write_input
from vcd_torch.sources.inputs import Input
from vcd_torch.video.decoding.messages import private_output
from vcd_torch.video.decoding.process import start_python

# Each process must have this many CPU seconds of tensor work ahead of it, to earn back its start.
WORTH_A_PROCESS = 8.0
_CLOSING_SECONDS = 0.5


class Helpers:
    def __init__(
        self, task: Task, assign: Callable[[Path], str], runtime: Runtime, device: torch.device, lanes: int
    ) -> None:
        """`assign` writes the assignment, given a scratch folder."""
        self._task, self._assign, self._assignment = task, assign, ""
        self._possible = _possible_helpers(runtime, device, lanes) if task.value_type else []
        self._started: list[_Helper] = []
        self._free: SimpleQueue[_Helper] = SimpleQueue()
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._began, self._finished_here = time.process_time(), 0

    def finish(self, source: Input) -> Finished | None:
        """`None` if no helper is free or the helper fails: the calling lane then does the work itself."""
        with suppress(Empty):
            if source.held is None and (reply := (helper := self._free.get_nowait()).ask(source)):
                self._free.put(helper)
                return read_finished(reply, self._task)
        self._finished_here += 1
        return None

    def review(self, remaining: int) -> None:
        """Start as many helpers as the remaining inputs are worth."""
        spent = time.process_time() - self._began
        ahead = remaining * spent / max(self._finished_here, 1) if spent > 1 else 0
        wanted = min(int(ahead / WORTH_A_PROCESS) - 1, remaining // 4)
        for runtime in self._possible[len(self._started) : max(wanted, 0)]:
            try:
                if self._scratch is None:
                    self._scratch = tempfile.TemporaryDirectory(prefix="vcd-")
                    self._assignment = self._assign(Path(self._scratch.name))
                self._started.append(_Helper(self._assignment, runtime, self._free))
            except (OSError, VcdError):  # no room for them: the lanes go on alone
                self._possible = []
                return

    def close(self) -> None:
        for helper in self._started:
            helper.close()
        if self._scratch:
            self._scratch.cleanup()


def _possible_helpers(runtime: Runtime, device: torch.device, lanes: int) -> list[Runtime]:
    """One for each further core, or for each further GPU with its share of the lanes."""
    if device.type == "cpu":
        return [replace(runtime, device="cpu", workers=1)] * (lanes - 1)
    gpus = range(torch.cuda.device_count()) if runtime.device == "auto" else []
    others = [gpu for gpu in gpus if gpu != device.index][: lanes - 1]
    return [replace(runtime, device=f"cuda:{gpu}", workers=lanes // (len(others) + 1)) for gpu in others]


class _Helper:
    """Requests and replies are lines that begin with a number. An empty reply is a failure."""

    def __init__(self, assignment: str, runtime: Runtime, free: SimpleQueue["_Helper"]) -> None:
        self._process = start_python(__name__)
        self._numbers, self._lock = count(), threading.Lock()
        self._awaited: dict[int, Future[str]] | None = {}  # None once the process is gone
        self._is_ready = False
        self._listener = threading.Thread(target=self._listen, args=(assignment, runtime, free), daemon=True)
        self._listener.start()

    def ask(self, source: Input) -> str:
        reply: Future[str] = Future()
        with self._lock:
            if self._awaited is None:
                return ""
            self._awaited[number := next(self._numbers)] = reply
            with suppress(OSError, ValueError):
                self._send(f"{number} {write_input(source)}")
        return reply.result()

    def close(self) -> None:
        """Given a moment, it ends its own decoders, whose time then counts towards this process."""
        assert self._process.stdin
        if self._is_ready:
            with suppress(OSError), self._lock:
                self._process.stdin.close()
            self._listener.join(_CLOSING_SECONDS)
        self._process.kill()
        self._listener.join()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def _listen(self, assignment: str, runtime: Runtime, free: SimpleQueue["_Helper"]) -> None:
        assert self._process.stdout and self._awaited is not None
        with suppress(OSError), self._process:
            self._send(f"{encode(runtime)}\n{assignment}")
            if self._process.stdout.readline():
                self._is_ready = True
                for _ in range(runtime.workers or 1):
                    free.put(self)
            for line in self._process.stdout:
                if line.endswith(b"\n"):
                    number, _, reply = line.decode().rstrip().partition(" ")
                    self._awaited.pop(int(number)).set_result(reply)
            with self._lock:
                unanswered, self._awaited = self._awaited, None
            for awaited in unanswered.values():
                awaited.set_result("")


def main() -> None:
    """The program of a helper."""
    output, lock = private_output(), threading.Lock()

    def send(line: str) -> None:
        with lock:
            output.write(f"{line}\n".encode())
            output.flush()

    def reply(number: str, done: Future[Finished]) -> None:
        send(f"{number} {'' if done.exception() else encode(done.result())}")

    runtime = decode(sys.stdin.readline(), Runtime)
    worker = Worker.assigned(sys.stdin.readline(), runtime)
    send("ready")
    for line in sys.stdin:
        number, _, request = line.partition(" ")
        worker.submit(read_input(request)).add_done_callback(partial(reply, number))
    worker.close()
    os._exit(0)  # unloading torch would only keep the parent waiting
