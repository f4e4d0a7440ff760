"""Results as plain records, from which each format is written."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from vcd_torch.errors import VcdError
from vcd_torch.results import Duplicates, Match, Matches, PairSummary, Repeats, summarise
from vcd_torch.results.per_video import VideoRow
from vcd_torch.results.rows import MATCH_FIELDS, VSC_FIELDS, Rows, match_rows, plain

if TYPE_CHECKING:
    import pyarrow


class _Finding(NamedTuple):
    relation: str
    video: str
    other: str
    removable: bool
    start: float
    end: float
    detail: str


class _Airing(NamedTuple):
    group: int
    video: str
    start: float
    end: float


def as_rows(result: Matches | Duplicates, summary: bool) -> Rows:
    if summary:
        return Rows(get_type_hints(PairSummary), [plain(list(pair)) for pair in summarise(result.matches)])
    if isinstance(result, Duplicates):
        findings = Rows(get_type_hints(_Finding), [plain(list(finding)) for finding in _findings(result)])
        return _with_labels(findings, "other", "other_labels", result)
    if isinstance(result, Repeats):
        airings = [[number, *airing] for number, group in enumerate(result.groups, 1) for airing in group]
        return Rows(get_type_hints(_Airing), plain(airings))
    return _with_labels(match_rows(result), "ref_id", "ref_labels", result)


def as_video_rows(result: Duplicates) -> Rows:
    rows = Rows(get_type_hints(VideoRow), [list(row) for row in result.per_video()])
    return _with_labels(_with_labels(rows, "video", "labels", result), "other", "other_labels", result)


def _with_labels(table: Rows, ids: str, name: str, result: Matches | Duplicates) -> Rows:
    """As JSON in a last column, for the videos that the column `ids` names."""
    if not result.labelled:
        return table
    at = list(table.columns).index(ids)
    rows = [[*row, json.dumps(result.labels.get(row[at], {}), ensure_ascii=False)] for row in table.rows]
    return Rows(table.columns | {name: str}, rows)


def as_vsc_rows(result: Matches | Duplicates) -> Rows:
    """Ids are file stems, which must tell all of a side's videos apart: a scorer cannot know which was meant."""
    queries, references = ({getattr(match, side) for match in result.matches} for side in VSC_FIELDS[:2])
    for ids in (queries | (result.videos.keys() - references), references):
        owners: dict[str, str] = {}
        for path in sorted(ids):
            if (other := owners.setdefault(Path(path).stem, path)) != path:
                raise VcdError(f"{other} and {path} would have the same id in the vsc format; rename one, or use csv")
    rows = [
        [Path(match.query_id).stem, Path(match.ref_id).stem, *(getattr(match, name) for name in VSC_FIELDS[2:])]
        for match in result.matches
    ]
    return Rows({name: get_type_hints(Match)[name] for name in VSC_FIELDS}, plain(rows))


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
    last: dict[str, Any] = {}
    if summary:
        found = {"pairs": summarise(result.matches)}
    elif isinstance(result, Duplicates):
        kinds = ("groups", "contained", "derived", "shared")
        found = {kind: [asdict(entry) for entry in getattr(result, kind)] for kind in kinds}
        found |= {"leaks": result.leaks, "sound_compared": True}
        last = {
            "removable": result.removable,
            "files": {name: vars(own.file) for name, own in result.holdings.items()},
            "sound": [asdict(part) for part in result.sound],
            "scenes": [asdict(scene) for scene in result.scenes],
        }
    else:
        found = {"matches": [{name: getattr(match, name) for name in MATCH_FIELDS} for match in result]}
        if isinstance(result, Repeats):
            found = {"groups": [{"group": at, "airings": own} for at, own in enumerate(result.groups, 1)]} | found
    problems = {kind: [vars(problem) for problem in getattr(result, kind)] for kind in ("skipped", "damaged")}
    labels = {"labels": result.labels} if result.labelled else {}
    return plain(found | problems | last) | labels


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
    for kind in ("shared", "sound"):
        for number, part in enumerate(getattr(result, kind), 1):
            for video, start, end in part.appearances:
                yield _Finding(kind, video, "", False, start, end, f"{part.kind} {number}")
    for scene in result.scenes:
        yield _Finding("scene", scene.video, scene.source, False, scene.start, scene.end, scene.detail)
