"""Results on standard output; messages and progress bars on standard error."""

import io
import os
import sys
import time
import unicodedata
from datetime import timedelta
from pathlib import Path
from typing import IO

from rich import progress as bars
from rich.console import Console

from vcd_torch.engine.progress import Progress
from vcd_torch.results import Problem

LOG_EVERY_SECONDS = 60


class _Messages(Console):
    def on_broken_pipe(self) -> None:
        """Rich would end the run."""
        _discard(self.file)


_console = _Messages(stderr=True, markup=False, emoji=False, highlight=False)


def show(text: str, end: str = "\n", errors: str = "backslashreplace") -> None:
    """As UTF-8. A reader that has had enough, such as `head`, is no failure."""
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=errors)
        print(text, end=end, flush=True)
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None


def _discard(stream: IO[str]) -> None:
    """Also what waits in its buffer, over which Python would fail again at its exit."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def printable(text: str) -> str:
    """Escapes what a terminal would act on, or cannot show."""
    return "".join(char if char.isprintable() or _spaces_or_joins(char) else ascii(char)[1:-1] for char in text)


def _spaces_or_joins(char: str) -> bool:
    """macOS names screen recordings with a narrow space, and emoji and Persian are written with joiners."""
    return unicodedata.category(char) == "Zs" or char in "\u200c\u200d"


def say(message: str) -> None:
    _console.print(printable(message), soft_wrap=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class TerminalProgress(Progress):
    """A bar in a terminal and a line a minute in a log, and one line for each file that has a problem."""

    def __init__(self) -> None:
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[read]}"),
            bars.TimeRemainingColumn(),
            console=_console,
            transient=True,
            refresh_per_second=4,
            disable=not _console.is_terminal,
        )

    def __enter__(self) -> "TerminalProgress":
        self._bars.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def started(self, stage: str, files: int) -> None:
        self._task = self._bars.add_task(stage, total=files or None, read="")
        self._seconds = 0.0
        self._began = self._logged = time.monotonic()

    def advanced(self, seconds: float) -> None:
        self._seconds += seconds
        pace = self._seconds / max(time.monotonic() - self._began, 1e-3)
        self._bars.update(self._task, read=f"{clock(self._seconds)} of video, {pace:.0f}x real time")
        self._log()

    def finished_file(self) -> None:
        self._bars.advance(self._task)
        self._log()

    def skipped(self, problem: Problem) -> None:
        say(f"skipped {problem.path}: {problem.reason}")

    def damaged(self, problem: Problem) -> None:
        say(f"damaged {problem.path}: {problem.reason}; the rest was used")

    def _log(self) -> None:
        """Some CI systems end a job that stays silent."""
        if self._bars.disable and time.monotonic() - self._logged >= LOG_EVERY_SECONDS:
            self._logged, task = time.monotonic(), self._bars.tasks[-1]
            say(f"{task.description} {task.completed:.0f}/{task.total or '?'} {task.fields['read']}".rstrip())
