"""Check what the product survives. Each subcommand fails if it finds a fault."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])
import subcommands  # noqa: E402

subcommands.run(Path(__file__).parent, __doc__)
