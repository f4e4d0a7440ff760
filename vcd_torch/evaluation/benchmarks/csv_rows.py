"""Reads columns of ids and numbers from CSV files."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from vcd_torch.csv_text import SEPARATORS, Header, first_lines, likeliest_header, plain_names, rows_under
from vcd_torch.errors import VcdError

_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]


def read_text(path: Path) -> str:
    try:
        # File names need not be valid UTF-8, and `vcd search` writes them as they are.
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise VcdError(f"cannot read {path}: {error.strerror}; check the path") from None


def read_headed(path: Path, text: str, wanted: Collection[str]) -> tuple[list[str], list[Row]]:
    """Which of the wanted columns the file has, and its rows. The header is the line with query_id and ref_id."""
    header = likeliest_header(text, _names_ids)
    if "\0" in text or not _names_ids(header.cells):
        raise VcdError(f"{path} has no header with the columns query_id and ref_id; it must be a CSV file in UTF-8")
    known = dict(zip(plain_names(wanted), wanted, strict=True))
    columns = [known.get(name, "") for name in _column_names(header.cells)]
    if twice := [name for name in wanted if columns.count(name) > 1]:
        raise VcdError(f"{path} has the column {twice[0]} twice; delete one")
    present = [name for name in wanted if name in columns]
    return present, _rows(path, text, header, columns, present)


def holds_bare_times(text: str) -> bool:
    """Whether the file has rows of H:MM:SS and no header."""
    return not _names_ids(likeliest_header(text, _names_ids).cells) and _first_timed_line(text) is not None


def read_bare_times(path: Path, text: str, columns: Sequence[str]) -> list[Row]:
    """The rows of a file without a header, from the first that holds times. Further columns are ignored."""
    number, line = _first_timed_line(text) or (1, text)
    return _rows(path, text, Header([], max(SEPARATORS, key=line.count), number - 1), columns, columns)


def read_numbers(rows: Sequence[Row], columns: Sequence[str]) -> list[list[float]]:
    """Numbers with a decimal point or, throughout, a decimal comma; or times as H:MM:SS."""
    texts = [(row, row.cells[name]) for row in rows for name in columns]
    if commas := [(row, text) for row, text in texts if "," in text]:
        row, text = commas[0]
        if any("." in text for _, text in texts) or all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in commas):
            raise VcdError(
                f"{row.where}: the comma in {text!r} may mark decimals or thousands; write numbers as 1234.5"
            )
    return [[_number(row, name) for name in columns] for row in rows]


def _number(row: Row, name: str) -> float:
    text = row.cells[name].replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        return 3600 * float(clock[1]) + 60 * float(clock[2]) + float(clock[3])
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    expected = "a number" if name == "score" else "seconds or H:MM:SS"
    raise VcdError(f"{row.where}: {name} must be {expected}, not {row.cells[name]!r}")


def _column_names(cells: Sequence[str]) -> list[str]:
    return [name.replace("reference", "ref") for name in plain_names(cells)]


def _names_ids(cells: Sequence[str]) -> bool:
    return {"queryid", "refid"} <= set(_column_names(cells))


def _first_timed_line(text: str) -> tuple[int, str] | None:
    # A title may hold one time of day.
    return next(((number, line) for number, line in first_lines(text) if len(_CLOCK.findall(line)) > 1), None)


def _rows(path: Path, text: str, header: Header, columns: Sequence[str], wanted: Sequence[str]) -> list[Row]:
    rows = []
    try:
        for place, cells in rows_under(header, text, strict=False):
            named = dict(zip(columns, cells, strict=False))
            if empty := [name for name in wanted if not named.get(name)]:
                raise ValueError(f"{place} has no {empty[0]}; fill it in, or delete the line")
            rows.append(Row(f"{path}, {place}", {name: named[name] for name in wanted}))
    except ValueError as error:
        raise VcdError(f"{path}, {error}") from None
    return rows
