"""Writes matches as a table, CSV, JSON or the predictions file of the Video Similarity Challenge."""

import csv
import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.table import Table

from vcd_torch.cli.terminal import printable
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.tables import reads_as_formula
from vcd_torch.results import Match, Matches, Region

VSC_COLUMNS = ["query_id", "ref_id", "score", "query_start", "query_end", "ref_start", "ref_end"]
_EDIT_COLUMNS = ["speed", "reversed", "mirrored", "rotation"]
_REGIONS = ["query_region", "ref_region"]
_LAST_COLUMNS = ["query_coverage", "ref_coverage", "timing_determined"]
_REGION_COLUMNS = [f"{video}_{side}" for video in ("query", "ref") for side in Region._fields]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    vsc = "vsc"


def write_matches(result: Matches, form: Format, file: TextIO) -> None:
    {"table": _write_table, "csv": _write_csv, "json": _write_json, "vsc": _write_vsc}[form](result, file)


def check_stems(ids: Iterable[str]) -> None:
    """VSC ids are file stems, which must tell the files apart."""
    owners: dict[str, str] = {}
    for path in ids:
        if (other := owners.setdefault(Path(path).stem, path)) != path:
            raise VcdError(f"{other} and {path} would have the same id in the vsc format; rename one, or use csv")


def _record(match: Match) -> dict[str, Any]:
    def rounded(value: Any) -> Any:
        if isinstance(value, Region):
            return {side: rounded(share) for side, share in value._asdict().items()}
        return round(value, 4) + 0.0 if isinstance(value, float) else value

    return {name: rounded(getattr(match, name)) for name in (*VSC_COLUMNS, *_EDIT_COLUMNS, *_REGIONS, *_LAST_COLUMNS)}


def _write_json(result: Matches, file: TextIO) -> None:
    document = {
        "matches": [_record(match) for match in result],
        "skipped": [vars(problem) for problem in result.skipped],
        "damaged": [vars(problem) for problem in result.damaged],
    }
    print(json.dumps(document, indent=1), file=file)


def _write_csv(result: Matches, file: TextIO) -> None:
    rows = csv.writer(file, lineterminator="\n")
    rows.writerow([*VSC_COLUMNS, *_EDIT_COLUMNS, *_REGION_COLUMNS, *_LAST_COLUMNS])
    for match in result:
        cells: list[Any] = []
        for value in _record(match).values():
            if isinstance(value, str):
                # With ./ in front, a name is the same path and no formula.
                cells.append(f"./{value}" if reads_as_formula(value) else value)
            else:
                cells += value.values() if isinstance(value, dict) else [json.dumps(value)]
        rows.writerow(cells)


def _write_vsc(result: Matches, file: TextIO) -> None:
    rows = csv.writer(file, lineterminator="\n")
    rows.writerow(VSC_COLUMNS)
    for match in result:
        stems = [Path(path).stem for path in (match.query_id, match.ref_id)]
        ids = [f"'{stem}" if reads_as_formula(stem) else stem for stem in stems]
        rows.writerow([*ids, *map(_record(match).get, VSC_COLUMNS[2:])])


def _write_table(result: Matches, file: TextIO) -> None:
    if not result:
        print("No copies found.", file=file)
        return
    table = Table(box=None, pad_edge=False)
    for title in ("Query", "Time", "Reference", "Time", "Score", "Edits"):
        table.add_column(title, overflow="fold", no_wrap=title in ("Time", "Score"))
    for match in result:
        table.add_row(
            _short(match.query_id),
            f"{_time(match.query_start)}-{_time(match.query_end)}",
            _short(match.ref_id),
            f"{_time(match.ref_start)}-{_time(match.ref_end)}",
            f"{match.score:.2f}",
            ", ".join(match.edits()) or "none",
        )
    # Into a file or a pipe, each match stays on one line.
    Console(file=file, width=None if file.isatty() else 10_000, markup=False, emoji=False, highlight=False).print(table)


def _short(path: str) -> str:
    here = Path.cwd()
    return printable(str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path)


def _time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"
