"""Writes results as a table, CSV, JSON, Parquet, paths or the predictions file of the Video Similarity Challenge."""

import csv
import io
import json
import os
from enum import StrEnum
from pathlib import Path
from typing import Any

from vcd_torch.api.records import Rows, as_arrow, as_document, as_rows, as_vsc_rows
from vcd_torch.cli.tables import as_tables
from vcd_torch.errors import VcdError
from vcd_torch.files import reads_as_formula, whole_or_absent
from vcd_torch.results import Duplicates, Matches, Video


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    vsc = "vsc"
    parquet = "parquet"
    paths = "paths"
    leaks = "leaks"


def write_text(result: Matches | Duplicates, form: Format, summary: bool, to_terminal: bool = False) -> str:
    if form is Format.table:
        return as_tables(result, summary, to_terminal)
    if form in (Format.paths, Format.leaks):
        if isinstance(result, Duplicates):
            ids = result.removable if form is Format.paths else result.leaks
        else:
            ids = [match.query_id for match in result]
        return "".join(f"{_path(result.videos[name])}\n" for name in dict.fromkeys(ids))
    if form is Format.json:
        return json.dumps(as_document(result, summary), indent=1) + "\n"
    # With ./ in front, a name is the same path and no formula.
    return _csv(as_vsc_rows(result), "'") if form is Format.vsc else _csv(as_rows(result, summary), "./")


def write_parquet(result: Matches | Duplicates, summary: bool, path: Path) -> None:
    import pyarrow.parquet

    with whole_or_absent(path) as partial, partial.open("wb") as file:
        pyarrow.parquet.write_table(as_arrow(as_rows(result, summary)), file)


def _path(video: Video) -> str:
    """Scripts delete by it: so it is absolute, names a link and not its target, and is never an id from a manifest."""
    path = str(Path(video.id).absolute()) if os.path.realpath(video.id) == video.location else video.location
    if path.splitlines() != [path]:
        raise VcdError(f"the name {path} has a line break, and would be read as two; rename it, or use json")
    return path


def _csv(table: Rows, guard: str) -> str:
    def shown(cell: Any) -> str:
        return json.dumps(cell) if not isinstance(cell, str) else guard + cell if reads_as_formula(cell) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table.columns, *(map(shown, row) for row in table.rows)])
    return text.getvalue()
