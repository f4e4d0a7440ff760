"""Sends results where the user asked, and ends the run with the right exit status."""

import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import typer

from vcd_torch.cli.formats import Format, check_stems, write_matches
from vcd_torch.cli.terminal import count, say
from vcd_torch.errors import VcdError
from vcd_torch.results import Matches, Outcome
from vcd_torch.video.discovery import VIDEO_SUFFIXES

EXIT_SKIPPED = 3


@dataclass
class Destination:
    """Checked when it is made, so that a mistake does not cost the whole search."""

    path: Path | None
    form: Format | None

    def __post_init__(self) -> None:
        if self.path is None:
            return
        if self.path.suffix.lower() in VIDEO_SUFFIXES or _holds_binary_data(self.path):
            raise VcdError(f"refusing to write results over {self.path}, which is no text file; choose another name")
        if self.path.is_dir() or not os.access(self.path if self.path.exists() else self.path.parent, os.W_OK):
            raise VcdError(f"cannot write {self.path}; give a file in a folder that exists and can be written")
        self.form = self.form or {".csv": Format.csv, ".json": Format.json}.get(self.path.suffix.lower())

    def write(self, result: Matches) -> None:
        if self.form is Format.vsc:
            check_stems(match.query_id for match in result)
            check_stems(match.ref_id for match in result)
        if self.path is None:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
            write_matches(result, self.form or Format.table, sys.stdout)
            return
        with self.path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            write_matches(result, self.form or Format.table, file)
        say(f"Wrote {count(len(result), 'match')} to {self.path}.")


def finish(outcome: Outcome) -> None:
    if outcome.skipped:
        say(f"{count(len(outcome.skipped), 'file')} could not be read.")
        raise typer.Exit(EXIT_SKIPPED)


def _holds_binary_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(4096)
