"""Measure the commands that run all the time."""

import sys
from pathlib import Path

sys.path[:1] = map(str, Path(__file__).absolute().parents[1:3])  # the tests lend their servers
import subcommands  # noqa: E402

subcommands.run(Path(__file__).parent, __doc__)
