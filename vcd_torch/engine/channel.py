"""Asks a subprocess of ours, which answers several questions at once. It imports no torch.

A question is a line: a number and text. An answer is the same number, a word for how it went, and JSON.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count

from vcd_torch.errors import VcdError
from vcd_torch.video.decoding.messages import private_output
from vcd_torch.video.decoding.process import start_python

Answer = Callable[[str], str]
"""Both are one line of ASCII."""
_MOST_QUESTIONS = 1 << 14


class Lost(Exception):
    """The other side died, hung, or failed in a way that says nothing of the work."""


class Channel:
    def __init__(self, module: str) -> None:
        """The module's `main` must call `serve`."""
        self._process = start_python(module)
        self._numbers, self._writing = count(), threading.Lock()
        self._awaited: dict[int, Future[str]] = {}
        self._has_answered = False
        self.ended: Future[str] = Future()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, question: str, seconds: int | None = None) -> str:
        """Raises the other side's `VcdError`, or `Lost`."""
        assert self._process.stdin
        answer = self._awaited[number := next(self._numbers)] = Future()
        with suppress(OSError, ValueError), self._writing:
            self._process.stdin.write(f"{number} {question}\n".encode())
            self._process.stdin.flush()
        # Counting wake-ups, not elapsed time, keeps a suspended run from looking stuck when it resumes.
        for waited in count(1):
            wait((answer, self.ended), 1, FIRST_COMPLETED)
            if answer.done():
                break
            if self.ended.done() or waited == seconds:
                raise Lost("its process ended" if self.ended.done() else f"no answer came in {seconds} s")
        return answer.result()

    def close(self, patience: float) -> None:
        """The end of its input tells it to leave. After `patience` seconds it is killed."""
        assert self._process.stdin
        if self._has_answered and self._writing.acquire(blocking=False):
            with suppress(OSError, subprocess.TimeoutExpired):
                self._process.stdin.close()
                self._process.wait(patience)
            self._writing.release()
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with suppress(OSError), self._process.stdout as lines:
            for line in filter(lambda line: line.endswith(b"\n"), lines):
                number, status, text = line.decode().rstrip().split(" ", 2)
                answer, self._has_answered = self._awaited.pop(int(number)), True
                if status == "done":
                    answer.set_result(text)
                else:
                    answer.set_exception((VcdError if status == "refused" else Lost)(json.loads(text)))
        self.ended.set_result("")


def serve(start: Callable[[str], Answer], stop: Callable[[], None]) -> None:
    """The other side of a channel. The first question goes to `start`, which gives what answers all later ones."""
    output, writing = private_output(), threading.Lock()

    def reply(line: str, answer: Answer) -> None:
        number, _, question = line.partition(" ")
        try:
            text = f"done {answer(question) or 'null'}"
        except VcdError as error:
            text = f"refused {json.dumps(str(error))}"
        except Exception as error:
            text = f"failed {json.dumps(gist(error))}"
        with writing:
            output.write(f"{number} {text}\n".encode())
            output.flush()

    try:
        started: list[Answer] = []
        reply(sys.stdin.readline(), lambda question: started.append(start(question)) or "")  # type: ignore[func-returns-value]
        # Questions are answered aside, so that the end of the input is seen at once, also when the caller was killed.
        threads = ThreadPoolExecutor(_MOST_QUESTIONS)
        for line in sys.stdin:
            threads.submit(reply, line, started[0])
    finally:
        stop()
        os._exit(0)  # unloading torch or Ray would only keep the caller waiting


def gist(error: BaseException) -> str:
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[-1] if lines else type(error).__name__
