"""The one command that moves videos."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch.api import moving
from vcd_torch.cli.options import option
from vcd_torch.cli.output import EXIT_SKIPPED
from vcd_torch.cli.terminal import TerminalProgress, count, say, show


def move(
    decisions: Annotated[
        Path | None,
        typer.Argument(metavar="DECISIONS", help="The file that a report saved, or the JSON of dedup."),
    ] = None,
    *,
    to: Annotated[str, option("--to", "DIR", "The folder in which the files lie aside.")],
    undo: Annotated[bool, option("--undo", None, "Put the files back; without DECISIONS, all in DIR.")] = False,
) -> None:
    """Move removable duplicates aside, each under its own path. Nothing is deleted or overwritten."""
    if decisions is None and not undo:
        raise typer.BadParameter("give the decisions that a report saved, or the output of dedup --json")
    with TerminalProgress() as progress:
        moves = moving.move(decisions, to, undo=undo, progress=progress)
    files, undo_all = count(len(moves.moved), "file"), f"vcd move --to {shlex.quote(to)} --undo"
    parts = {
        f"Put {files} back" if undo else f"Moved {files} aside": True,
        f"{len(moves.already):,} had been moved before": moves.already and not undo,
        f"{len(moves.skipped):,} could not be moved": moves.skipped,
    }
    show("; ".join(words for words, holds in parts.items() if holds) + ".")
    if undo and (others := moves.aside - len(moves.skipped)) > 0:
        say(f"For the {count(others, 'other file')} that the folder holds, run: {undo_all}")
    elif not undo and moves.moved:
        say(f"To put {'it' if len(moves.moved) == 1 else 'them'} back, run: {undo_all}")
    if moves.skipped:
        raise typer.Exit(EXIT_SKIPPED)
