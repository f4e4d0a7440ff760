"""The `vcd` command: a thin layer over the public functions."""

import atexit
import gc
import os
import signal
import sys

from vcd_torch.errors import VcdError

EXIT_USAGE, EXIT_INTERRUPTED = 2, 130


def main() -> None:
    # Libraries may turn the interrupt into an error of their own, above all while they are being imported.
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if interrupted:  # the user will not wait for the work to be wound up, and the index does not need it
            os._exit(EXIT_INTERRUPTED)
        interrupted = True
        raise KeyboardInterrupt

    if listening := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        _run()
    except BaseException:
        if not interrupted:
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(EXIT_INTERRUPTED)
    finally:
        if listening and not interrupted:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _run() -> None:
    # Importing torch makes many lasting objects, which the collector would go through again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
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
