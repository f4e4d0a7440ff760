"""Reads ahead in a thread, which is given up if it hangs: a thread cannot be killed, but it need not be waited for."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue

from vcd_torch.trials import Unfit
from vcd_torch.video.frames import Chunk

STALL_POLLS, POLL_SECONDS = 300, 0.1
_AHEAD = 4

Read = Callable[[Callable[[], None]], Iterator[Chunk]]
"""Is given a function to call at every sign of life."""


class Stalled(Unfit):
    """The thread is stuck, and may hold locks of the driver."""


def watched(read: Read, stopped: Callable[[], bool] = lambda: False) -> Generator[Chunk, None, None]:
    """The chunks of `read`, or its error."""
    handed: Queue[Chunk | Exception | None] = Queue(_AHEAD)
    unwanted = threading.Event()
    silent = 0  # in polls, not seconds, so that a suspended run does not look stuck when it resumes

    def alive() -> None:
        nonlocal silent
        silent = 0
        if unwanted.is_set() or stopped():
            raise Unfit("the run was stopped")

    def hand(item: Chunk | Exception | None) -> None:
        while not unwanted.is_set():
            with suppress(Full):
                return handed.put(item, timeout=POLL_SECONDS)
        return None

    def run() -> None:
        try:
            for chunk in read(alive):
                hand(chunk)
                alive()
            hand(None)
        except Exception as error:
            hand(error)

    (thread := threading.Thread(target=run, name="vcd-gpu-decoder", daemon=True)).start()
    try:
        while True:
            try:
                item = handed.get(timeout=POLL_SECONDS)
            except Empty:
                if (silent := silent + 1) >= STALL_POLLS:
                    raise Stalled(f"it stalled for {STALL_POLLS * POLL_SECONDS:.0f} s") from None
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        unwanted.set()
        thread.join(10 * POLL_SECONDS)  # Python must not exit under a thread that is inside the driver
