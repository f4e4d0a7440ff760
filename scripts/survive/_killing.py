"""What the checks that kill a process share."""

import signal
from collections.abc import Callable
from multiprocessing import get_context


def run_in_fork(work: Callable[[], object], kill_after: float | None) -> tuple[int, bool]:
    """A fork spends no kill on starting Python. Gives its process id and whether it was killed; it must not fail."""
    (process := get_context("fork").Process(target=work)).start()
    process.join(kill_after)
    process.kill()
    process.join()
    require(process.exitcode in (0, -signal.SIGKILL), f"a run ended with the status {process.exitcode}")
    return process.pid, process.exitcode != 0


def require(holds: object, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")
