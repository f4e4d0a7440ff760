"""The command `vcd train`."""

from pathlib import Path
from typing import Annotated

from vcd_torch.api import functions
from vcd_torch.cli import options as o
from vcd_torch.cli.output import finish
from vcd_torch.cli.terminal import TerminalProgress, say


def train(
    videos: o.Videos, output: Annotated[Path, o.option("--output -o", "FILE", "The codebook to write.")], setup: o.Setup
) -> None:
    """Learn a codebook from your own videos. Optional: each method comes with one."""
    with TerminalProgress() as progress:
        outcome = functions.train(videos, output, **setup.options(progress=progress))
    say(f"Wrote {output}. Use it with `vcd index --codebook {output}` on a new index.")
    finish(outcome)
