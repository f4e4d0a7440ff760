"""Results as plain records, from which each format is written."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from vcd_torch.errors import VcdError
from vcd_torch.results import Duplicates, Match, Matches, PairSummary, Region, summarise

if TYPE_CHECKING:
    import pyarrow

_VSC = ("query_id", "ref_id", "score", "query_start", "query_end", "ref_start", "ref_end")
_MATCH = (
    *_VSC,
    *("speed", "reversed", "mirrored", "rotation", "query_region", "ref_region"),
    *("query_coverage", "ref_coverage", "timing_determined"),
)


class Rows(NamedTuple):
    columns: dict[str, type]
    rows: list[list[Any]]


class _Finding(NamedTuple):
    relation: str
    video: str
    other: str
    removable: bool
    start: float
    end: float
    detail: str


def as_rows(result: Matches | Duplicates, summary: bool) -> Rows:
    if summary:
        return Rows(get_type_hints(PairSummary), [_plain(list(pair)) for pair in summarise(result.matches)])
    if isinstance(result, Duplicates):
        return Rows(get_type_hints(_Finding), [_plain(list(finding)) for finding in _findings(result)])
    kinds = get_type_hints(Match)
    columns = {
        column: float if kinds[name] is Region else kinds[name]
        for name in _MATCH
        for column in ([name.replace("region", side) for side in Region._fields] if kinds[name] is Region else [name])
    }
    values = ([getattr(match, name) for name in _MATCH] for match in result)
    return Rows(
        columns, [_plain([cell for v in row for cell in (v if isinstance(v, Region) else [v])]) for row in values]
    )


def as_vsc_rows(result: Matches | Duplicates) -> Rows:
    """Ids are file stems, which must tell all of a side's videos apart: a scorer cannot know which was meant."""
    queries, references = ({getattr(match, side) for match in result.matches} for side in _VSC[:2])
    for ids in (queries | (result.videos.keys() - references), references):
        owners: dict[str, str] = {}
        for path in sorted(ids):
            if (other := owners.setdefault(Path(path).stem, path)) != path:
                raise VcdError(f"{other} and {path} would have the same id in the vsc format; rename one, or use csv")
    rows = [
        [Path(match.query_id).stem, Path(match.ref_id).stem, *(getattr(match, name) for name in _VSC[2:])]
        for match in result.matches
    ]
    return Rows({name: get_type_hints(Match)[name] for name in _VSC}, _plain(rows))


def as_arrow(table: Rows) -> "pyarrow.Table":
    import pyarrow as pa

    def valid(cell: Any) -> Any:
        """Arrow refuses file names that are no valid text."""
        return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell

    kinds = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    columns = enumerate(table.columns.items())
    return pa.table(
        {name: pa.array([valid(row[at]) for row in table.rows], kinds[kind]) for at, (name, kind) in columns}
    )


def as_document(result: Matches | Duplicates, summary: bool) -> dict[str, Any]:
    found: dict[str, Any]
    last = {}
    if summary:
        found = {"pairs": summarise(result.matches)}
    elif isinstance(result, Duplicates):
        kinds = ("groups", "contained", "derived", "shared")
        found = {kind: [asdict(entry) for entry in getattr(result, kind)] for kind in kinds}
        found |= {"leaks": result.leaks, "sound_compared": True}
        last = {"removable": result.removable}
    else:
        found = {"matches": [{name: getattr(match, name) for name in _MATCH} for match in result]}
    problems = {kind: [vars(problem) for problem in getattr(result, kind)] for kind in ("skipped", "damaged")}
    return _plain(found | problems | last)


def _findings(result: Duplicates) -> Iterator[_Finding]:
    spans: dict[tuple[str, str], list[float]] = defaultdict(list)
    for match in result.matches:
        spans[match.query_id, match.ref_id] += match.ref_start, match.ref_end
    for group in result.groups:
        for kind, reasons in (("duplicate", group.reasons), ("version", group.versions)):
            for video, reason in reasons.items():
                ends = spans.get((video, group.keep), [0.0, result.videos[group.keep].duration])
                yield _Finding(kind, video, group.keep, kind == "duplicate", min(ends), max(ends), reason)
    for kind in ("contained", "derived"):
        for relation in getattr(result, kind):
            yield _Finding(kind, relation.video, relation.source, False, relation.start, relation.end, relation.detail)
    for number, part in enumerate(result.shared, 1):
        for video, start, end in part.appearances:
            yield _Finding("shared", video, "", False, start, end, f"{part.kind} {number}")


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return round(value, 4) + 0.0 if isinstance(value, float) else value
