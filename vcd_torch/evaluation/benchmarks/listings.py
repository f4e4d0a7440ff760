"""Reads truth and predictions in the forms of VSC 2022, VCSL and VCDB, and the output of `vcd search`."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.benchmarks.csv_rows import (
    Row,
    holds_bare_times,
    read_bare_times,
    read_headed,
    read_numbers,
    read_text,
)
from vcd_torch.evaluation.copies import Copy, Pair

_IDS, _TIMES = Copy._fields[:2], Copy._fields[2:6]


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
