"""Reads truth and predictions in the forms of VSC 2022, VCSL and VCDB, and the output of `vcd search`."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from vcd_torch.csv_text import SEPARATORS, Header, first_lines, likeliest_header, plain_names, rows_under
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.copies import Copy, Pair

_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_IDS, _TIMES = Copy._fields[:2], Copy._fields[2:6]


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
        for place, cells in rows_under(header, io.StringIO(text), strict=False):
            named = dict(zip(columns, cells, strict=False))
            if empty := [name for name in wanted if not named.get(name)]:
                raise ValueError(f"{place} has no {empty[0]}; fill it in, or delete the line")
            rows.append(Row(f"{path}, {place}", {name: named[name] for name in wanted}))
    except ValueError as error:
        raise VcdError(f"{path}, {error}") from None
    return rows


@dataclass
class Listing:
    """What a file holds, with its ids as it spells them."""

    form: Literal["VSC", "VCSL", "VCDB"]
    copies: list[Copy]
    timed: bool = True
    """False for a list of pairs, whose copies have no length."""
    scored: bool = False
    pairs: list[Pair] = field(default_factory=list)
    """The keys of a VCSL file, including those without a box."""


def read_listing(path: Path, *, with_scores: bool) -> Listing:
    """The form is told by the content. A folder is VCDB's annotations."""
    if path.is_dir():
        if not (topics := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == ".txt")):
            raise VcdError(f"{path} holds no .txt files; give a file, or VCDB's folder of annotations")
        return Listing("VCDB", [copy for topic in topics for copy in _read_vcdb(topic, read_text(topic))])
    if not (text := read_text(path)).strip():
        raise VcdError(f"{path} is empty; even a file without copies needs its header, or {{}} in JSON")
    if text.lstrip().startswith("{") or path.suffix.lower() == ".json":
        return _read_json(path, text)
    if holds_bare_times(text):
        return Listing("VCDB", _read_vcdb(path, text))
    return _read_vsc(path, text, with_scores)


def read_pairs(path: Path) -> list[Pair]:
    return [_pair(row) for row in read_headed(path, read_text(path), _IDS)[1]]


def _read_vsc(path: Path, text: str, with_scores: bool) -> Listing:
    columns, rows = read_headed(path, text, Copy._fields if with_scores else Copy._fields[:-1])
    missing = [name for name in _TIMES if name not in columns]
    if 0 < len(missing) < len(_TIMES):
        raise VcdError(f"{path} has no column {missing[0]}; add it, or leave out all four times to score only pairs")
    copies = []
    for row, numbers in zip(rows, read_numbers(rows, columns[2:]), strict=True):
        values: dict[str, Any] = dict.fromkeys(missing, 0.0) | dict(zip(columns[2:], numbers, strict=True))
        copies.append(_checked(Copy(*_pair(row), **values), row.where))
    return Listing("VSC", copies, timed=not missing, scored="score" in columns)


def _read_vcdb(path: Path, text: str) -> list[Copy]:
    rows = read_bare_times(path, text, (*_IDS, *_TIMES))
    times = read_numbers(rows, _TIMES)
    return [_checked(Copy(*_pair(row), *numbers), row.where) for row, numbers in zip(rows, times, strict=True)]


def _read_json(path: Path, text: str) -> Listing:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)
        if not isinstance(document, dict):
            raise ValueError('expected an object such as {"QUERY-REFERENCE": [[3, 21, 15, 33]]}')
        return _read_matches(path, document["matches"]) if "matches" in document else _read_vcsl(path, document)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise VcdError(f"{path} is neither VCSL's JSON nor that of `vcd search`: {error}") from None


def _read_matches(path: Path, matches: object) -> Listing:
    copies = []
    for number, match in enumerate(msgspec.convert(matches, list[dict[str, Any]]), 1):
        where = f"{path}, match {number}"
        if missing := [name for name in Copy._fields if name not in match]:
            raise VcdError(f"{where} has no {missing[0]}; fill it in, or delete the match")
        copies.append(_checked(msgspec.convert([match[name] for name in Copy._fields], Copy), where))
    return Listing("VSC", copies, scored=True)


def _read_vcsl(path: Path, boxes_by_key: dict[str, object]) -> Listing:
    listing = Listing("VCSL", [])
    for key, boxes in boxes_by_key.items():
        query, hyphen, reference = key.partition("-")
        if not hyphen:
            raise VcdError(f"{path}: the key {key!r} must have the form QUERY-REFERENCE")
        listing.pairs.append((query, reference))
        try:
            corners = msgspec.convert(boxes, list[tuple[float, float, float, float]])
        except msgspec.ValidationError as error:
            raise VcdError(
                f"{path}: {key} must be a list of [query start, ref start, query end, ref end] in numbers ({error})"
            ) from None
        for query_start, ref_start, query_end, ref_end in corners:
            copy = Copy(query, reference, query_start, query_end, ref_start, ref_end)
            listing.copies.append(_checked(copy, f"{path}, {key}"))
    return listing


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(items)) < len(items):
        raise ValueError(f"the key {Counter(key for key, _ in items).most_common(1)[0][0]!r} occurs more than once")
    return unique


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no time or score")


def _pair(row: Row) -> Pair:
    return row.cells["query_id"], row.cells["ref_id"]


def _checked(copy: Copy, where: str) -> Copy:
    for video, (start, end) in zip(("query", "ref"), copy.spans, strict=True):
        if end < start:
            raise VcdError(
                f"{where}: {video}_end ({end:g}) lies before {video}_start ({start:g}); check the order of the columns"
            )
    return copy
