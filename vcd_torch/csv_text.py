"""Finds the header and rows of CSV as spreadsheets and people save it: any separator, titles, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

SEPARATORS = ",;\t|"
_TITLE_LINES, _LONGEST_HEADER = 30, 10_000


class Header(NamedTuple):
    cells: list[str]
    separator: str
    line: int
    """The rows begin after this many lines."""


def plain_names(cells: Iterable[str]) -> list[str]:
    """Without letter case, spaces and punctuation."""
    return [re.sub(r"[\W_]", "", cell).lower() for cell in cells]


def first_lines(text: str) -> Iterator[tuple[int, str]]:
    """Those among which the table must begin, with their numbers."""
    lines = enumerate(io.StringIO(text), 1)
    return islice(((number, line) for number, line in lines if line.strip(f" \n{SEPARATORS}")), _TITLE_LINES)


def likeliest_header(text: str, likeness: Callable[[list[str]], Any]) -> Header:
    """The first line, and way to split it, whose cells have the highest likeness."""
    headers = (
        Header(cells, separator, number)
        for number, line in first_lines(text)
        for separator in SEPARATORS
        for cells in csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True)
    )
    return max(headers, key=lambda header: likeness(header.cells), default=Header([], ",", 0))


def rows_under(header: Header, lines: Iterable[str], *, strict: bool) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each row, less the empty cells at its end. Raises `ValueError`, which names the line.

    A header without cells allows any number of them. `strict` refuses text after a closing quote, or a lack of one.
    """
    reader = csv.reader(
        islice(lines, header.line, None), delimiter=header.separator, skipinitialspace=True, strict=strict
    )
    titles, place = list(map(str.lower, _trimmed(header.cells))), f"line {header.line + 1}"
    try:
        for cells in map(_trimmed, reader):
            if len(cells) > len(header.cells) > 0:
                raise ValueError(
                    f"{place} has more cells than the header ({len(cells)}, not {len(header.cells)}); "
                    f"put quotes round any that holds {header.separator!r}"
                )
            if cells and list(map(str.lower, cells)) != titles:  # joined files repeat the header
                yield place, cells
            place = f"line {header.line + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(
            f"{place} has a stray quote ({error}); close it, or double one that is part of a name"
        ) from None


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
