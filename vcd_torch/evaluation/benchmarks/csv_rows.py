"""Reads columns of ids and numbers from CSV files as spreadsheets and people save them."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vcd_torch.errors import VcdError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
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
    if not (found := _find_header(path, text)):
        raise VcdError(f"{path} has no header with the columns query_id and ref_id; it must be a CSV file in UTF-8")
    separator, header, skipped = found
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise VcdError(f"{path} has the column {twice[0]} twice; delete one")
    present = [name for name in wanted if name in header]
    rows = []
    for where, cells in _lines(path, text, separator, skipped):
        if len(cells) > len(header):
            raise VcdError(f"{where} has {len(cells)} cells, not {len(header)}; quote any that holds {separator!r}")
        if _column_name(cells[0]) != header[0] or list(map(_column_name, cells)) != header:  # joined files repeat it
            rows.append(_row(where, cells, header, present))
    return present, rows


def holds_bare_times(path: Path, text: str) -> bool:
    """Whether the file has rows of H:MM:SS and no header."""
    return not _find_header(path, text) and _first_timed_line(text) is not None


def read_bare_times(path: Path, text: str, columns: Sequence[str]) -> list[Row]:
    """The rows of a file without a header, from the first that holds times. Further columns are ignored."""
    skipped, line = _first_timed_line(text) or (0, text)
    separator = max(_SEPARATORS, key=line.count)
    return [_row(where, cells, columns, columns) for where, cells in _lines(path, text, separator, skipped)]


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


def _find_header(path: Path, text: str) -> tuple[str, list[str], int] | None:
    """The separator, the names of the columns, and the number of the header's line."""
    for number, line in enumerate(_head(text), 1):
        for separator in _SEPARATORS:
            for _, cells in _lines(path, line, separator, 0):
                if {"query_id", "ref_id"} <= set(header := list(map(_column_name, cells))):
                    return separator, header, number
    return None


def _first_timed_line(text: str) -> tuple[int, str] | None:
    # A title may hold one time of day.
    return next(((before, line) for before, line in enumerate(_head(text)) if len(_CLOCK.findall(line)) > 1), None)


def _head(text: str) -> list[str]:
    return text.split("\n", _TITLE_LINES)[:_TITLE_LINES]


def _column_name(cell: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return "_".join("ref" if word == "reference" else word for word in words)


def _lines(path: Path, text: str, separator: str, skipped: int) -> Iterator[tuple[str, list[str]]]:
    """The rows that are not empty, without the empty cells at their end."""
    file = io.StringIO(text)
    for _ in range(skipped):
        file.readline()
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield f"{path}, line {skipped + reader.line_num}", cells
    except csv.Error as error:
        raise VcdError(f"{path}, line {skipped + reader.line_num} is not CSV ({error}); check its quotes") from None


def _row(where: str, cells: Sequence[str], header: Sequence[str], wanted: Sequence[str]) -> Row:
    named = dict(zip(header, cells, strict=False))
    if empty := [name for name in wanted if not named.get(name)]:
        raise VcdError(f"{where} has no {empty[0]}; fill it in, or delete the line")
    return Row(where, {name: named[name] for name in wanted})
