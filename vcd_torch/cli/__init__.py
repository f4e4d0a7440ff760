"""The `vcd` command: a thin layer over the public functions."""

import sys

from vcd_torch.errors import VcdError


def main() -> None:
    from vcd_torch.cli.app import app
    from vcd_torch.cli.options import with_ray_address
    from vcd_torch.cli.terminal import say

    try:
        app(with_ray_address(sys.argv[1:]), prog_name="vcd")
    except VcdError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
