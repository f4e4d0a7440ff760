"""Writes results where and how the user asked, and ends the run with the right exit status."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch.api.index import Index
from vcd_torch.api.records import as_arrow, as_document, as_rows, as_video_rows, as_vsc_rows
from vcd_torch.api.reporting import Report, check_output
from vcd_torch.cli.options import option
from vcd_torch.cli.tables import as_tables, leak_note
from vcd_torch.cli.terminal import TerminalProgress, count, say, show
from vcd_torch.errors import VcdError, to_install
from vcd_torch.files import whole_or_absent
from vcd_torch.results import Duplicates, Matches, Outcome, Repeats, Video
from vcd_torch.results.review import path_of
from vcd_torch.results.rows import Rows, csv_lines


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    vsc = "vsc"
    parquet = "parquet"
    paths = "paths"
    leaks = "leaks"


def write_text(
    result: Matches | Duplicates,
    form: Format,
    summary: bool,
    to_terminal: bool = False,
    retouching: Mapping[int, list[str]] | None = None,
) -> str:
    if form is Format.table:
        return as_tables(result, summary, to_terminal, retouching)
    if form in (Format.paths, Format.leaks):
        if isinstance(result, Duplicates):
            ids = result.removable if form is Format.paths else result.leaks
        elif isinstance(result, Repeats):
            ids = [airing.video for group in result.groups for airing in group]
        else:
            ids = [match.query_id for match in result]
        return "".join(f"{_path(result.videos[name])}\n" for name in dict.fromkeys(ids))
    if form is Format.json:
        return json.dumps(as_document(result, summary), indent=1) + "\n"
    return "".join(csv_lines(as_vsc_rows(result), "'") if form is Format.vsc else csv_lines(as_rows(result, summary)))


def write_parquet(table: Rows, path: Path) -> None:
    import pyarrow.parquet

    with whole_or_absent(path) as partial, partial.open("wb") as file:
        pyarrow.parquet.write_table(as_arrow(table), file)


def _path(video: Video) -> str:
    if (path := path_of(video)).splitlines() != [path]:
        raise VcdError(f"the name {path} has a line break, and would be read as two; rename it, or use json")
    return path


EXIT_SKIPPED, EXIT_FOUND = 3, 4
_OUTPUT = "Output"
_FORMATS = (
    "table, csv, json, vsc, parquet, or paths: the queries with a copy, or the files that dedup says can go. "
    "With dedup --against, leaks lists every video that shares anything, whether or not it can go. "
    "The default is a table, or what --output's name implies."
)
_IMPLIED = {".csv": Format.csv, ".json": Format.json, ".parquet": Format.parquet}
# A table under one of these names would pass for what it is not.
_NOT_WRITTEN = (".html", ".htm", ".xlsx", ".xls", ".ods", ".tsv", ".jsonl", ".xml", ".pdf")


@dataclass
class Destination:
    """Checked when it is made, so that a mistake does not cost the whole search."""

    form: Annotated[Format | None, option("--format -f", "NAME", _FORMATS, _OUTPUT)] = None
    as_json: Annotated[bool, option("--json", None, "Short for --format json.", _OUTPUT)] = False
    path: Annotated[Path | None, option("--output -o", "FILE", "In place of standard output.", _OUTPUT)] = None
    summary: Annotated[bool, option("--summary", None, "One row for each pair of videos.", _OUTPUT)] = False
    report: Annotated[Path | None, option("--report", "FILE.html", "Also write a page with pictures.", _OUTPUT)] = None
    fail_on_copy: Annotated[bool, option("--fail-on-copy", None, "Exit with 4 if anything is found.", _OUTPUT)] = False

    per_video = False

    def __post_init__(self) -> None:
        for path in filter(None, (self.path, self.report)):
            check_output(path)
        if self.path and self.report and self.path.resolve() == self.report.resolve():
            raise typer.BadParameter("--output and --report name the same file")
        if self.as_json and self.form not in (None, Format.json):
            raise typer.BadParameter(f"--json contradicts --format {self.form}; give one of them")
        suffix = self.path.suffix.lower() if self.path else ""
        self.form = Format.json if self.as_json else self.form or _IMPLIED.get(suffix)
        if self.form is None and suffix in _NOT_WRITTEN:
            raise typer.BadParameter(
                f"--output writes no {suffix}; name a .csv, .json or .parquet file, or for a page use --report"
            )
        if self.form in (Format.vsc, Format.paths, Format.leaks) and self.summary:
            raise typer.BadParameter(f"the {self.form} format has no summary; use csv")
        if self.form is Format.parquet and not self.path:
            raise typer.BadParameter("the parquet format needs --output FILE")
        if self.form is Format.parquet and not find_spec("pyarrow"):
            raise VcdError(f"Parquet needs PyArrow; {to_install('parquet')}")

    def choose_per_video(self) -> None:
        if self.summary or self.form not in (None, Format.csv, Format.parquet):
            raise typer.BadParameter("--per-video writes csv or parquet, and has no --summary")
        self.per_video, self.form = True, self.form or Format.csv

    def deliver(self, result: Matches | Duplicates, index: Index | None = None) -> None:
        report = Report(result, index, with_page=bool(self.report))
        try:
            self._write(result, report)
        except (OSError, VcdError):
            with suppress(VcdError):  # the report may yet save the run's work
                self._write_report(report)
            raise
        # A table ends with this note.
        if (
            self.form not in (None, Format.table, Format.leaks)
            and isinstance(result, Duplicates)
            and (note := leak_note(result))
        ):
            say(note)
        self._write_report(report)
        finish(result, found=self.fail_on_copy and bool(result))

    def _write_report(self, report: Report) -> None:
        if self.report:
            with TerminalProgress() as progress:
                report.write(self.report, progress)
            say(f"Wrote the report to {self.report}.")

    def _per_video(self, result: Matches | Duplicates) -> Rows | None:
        return as_video_rows(result) if self.per_video and isinstance(result, Duplicates) else None

    def _text(self, result: Matches | Duplicates, report: Report, to_terminal: bool) -> str:
        if rows := self._per_video(result):
            return "".join(csv_lines(rows))
        form, retouching = self.form or Format.table, None
        if form is Format.table and not self.summary and not isinstance(result, Repeats):
            with TerminalProgress() as progress:
                retouching = report.retouching(progress)
        return write_text(result, form, self.summary, to_terminal, retouching)

    def _write(self, result: Matches | Duplicates, report: Report) -> None:
        form = self.form or Format.table
        # A file's name need not be valid text. Scripts need its very bytes, and all other readers need UTF-8.
        errors = "surrogateescape" if form in (Format.paths, Format.leaks) else "backslashreplace"
        if self.path is None:
            show(self._text(result, report, bool(sys.stdout and sys.stdout.isatty())), "", errors)
            return
        if form is Format.parquet:
            write_parquet(self._per_video(result) or as_rows(result, self.summary), self.path)
        else:
            with whole_or_absent(self.path) as partial:
                partial.write_text(self._text(result, report, False), "utf-8", errors, newline="")
        written = count(len(result), "match") if type(result) is Matches else "the result"
        say(f"Wrote {written} to {self.path}.")


def finish(outcome: Outcome, found: bool = False) -> None:
    if outcome.skipped:
        say(f"{count(len(outcome.skipped), 'file')} could not be read.")
    if found or outcome.skipped:
        raise typer.Exit(EXIT_FOUND if found else EXIT_SKIPPED)
