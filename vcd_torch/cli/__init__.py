"""The `vcd` command: a thin layer over the public functions."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress

from vcd_torch.errors import VcdError

EXIT_USAGE = 2
# As in a shell, the status after a signal is this plus its number.
_EXIT_SIGNALLED = 128
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main() -> None:
    # Libraries may turn the interrupt into an error of their own, above all while they are being imported.
    stopped_by = 0

    def stop(number: int, _: object) -> None:
        nonlocal stopped_by
        if not stopped_by:
            stopped_by = number
            raise KeyboardInterrupt
        # The user will not wait for the work to be wound up, and the index does not need it. Other signals come
        # twice by themselves: `timeout` sends one to the command, and one to its group.
        if number == signal.SIGINT:
            os._exit(_EXIT_SIGNALLED + number)

    # A signal that is ignored, as under `nohup`, stays so.
    heeded = [number for number in _STOPS if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)]
    usual = {number: signal.signal(number, stop) for number in heeded}
    try:
        _run()
    except BaseException:
        if not stopped_by:
            raise
        with suppress(OSError):  # the terminal may be gone
            print("Interrupted.", file=sys.stderr)
        sys.exit(_EXIT_SIGNALLED + stopped_by)
    finally:
        for number, handler in () if stopped_by else usual.items():
            signal.signal(number, handler)


def _run() -> None:
    # Importing torch makes many lasting objects, which the collector would go through again and again, and at exit.
    gc.set_threshold(100_000)
    # Triton, which torchvision loads, would list all of its objects as leaks if they were not collected.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    from vcd_torch.cli.app import app, usage_advice
    from vcd_torch.cli.options import spelled_out
    from vcd_torch.cli.terminal import say

    try:
        app(spelled_out(sys.argv[1:]), prog_name="vcd")
    except SystemExit as stop:
        for line in usage_advice(sys.argv[1]) if stop.code == EXIT_USAGE and sys.argv[1:] else []:
            say(line)
        raise
    except VcdError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
    except MemoryError:
        say("error: out of memory; try fewer --workers")
        sys.exit(1)
