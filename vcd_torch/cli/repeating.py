"""The command that finds what recurs in recordings."""

import typer

from vcd_torch.api import functions
from vcd_torch.cli import options as o
from vcd_torch.cli.output import Destination, Format
from vcd_torch.cli.terminal import TerminalProgress


def repeats(
    videos: o.Videos, destination: Destination, filtering: o.Filtering, setup: o.Setup, codebook: o.Codebook = None
) -> None:
    """Find what is shown more than once in long recordings, such as adverts, intros and replays."""
    if destination.form is Format.leaks:
        raise typer.BadParameter("--format leaks is for dedup; paths lists the recordings in which anything recurs")
    with TerminalProgress() as progress:
        options = setup.options(codebook=codebook, progress=progress)
        result = functions.repeats(videos, **filtering.filters(), **options)
    destination.deliver(result)
