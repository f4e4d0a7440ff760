"""The `vcd` command: a thin layer over the public functions."""

import sys

from vcd_torch.errors import VcdError


def main() -> None:
    from vcd_torch.cli.commands import app
    from vcd_torch.cli.terminal import say

    try:
        app(prog_name="vcd")
    except VcdError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
