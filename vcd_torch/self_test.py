"""A hardware path is used only after it has matched the plain path on a small input, once in each process."""

import subprocess
import sys
import threading
from collections.abc import Callable, Hashable

_REHEARSAL_SECONDS = 60


class Unfit(Exception):
    """Why a path cannot be used, in words for `vcd info`."""


class SelfTest[Subject: Hashable]:
    """Decorates a function that raises unless the path works on its subject, such as a device."""

    def __init__(self, attempt: Callable[[Subject], None]) -> None:
        self._attempt, self._lock = attempt, threading.Lock()
        self._faults: dict[Subject, str | None] = {}

    def fault(self, subject: Subject) -> str | None:
        """`None` if the path works."""
        with self._lock:
            if subject not in self._faults:
                try:
                    self._attempt(subject)
                    self._faults[subject] = None
                except Exception as error:
                    self.fail(subject, error)
            return self._faults[subject]

    def fail(self, subject: Subject, error: Exception) -> None:
        """Also for a path that passed, and has broken since."""
        text = str(error).strip().partition("\n")[0]
        self._faults[subject] = text if isinstance(error, Unfit) else f"{type(error).__name__}: {text}"


def rehearse(program: str, *arguments: object) -> None:
    """Runs Python code in a subprocess, for libraries that answer an unknown GPU by aborting their process."""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; {program}"]
    try:
        done = subprocess.run([*command, *map(str, arguments)], capture_output=True, timeout=_REHEARSAL_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unfit(f"it did not answer within {_REHEARSAL_SECONDS} s") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unfit(f"it failed in a process of its own ({last or f'status {done.returncode}'})")
