"""The evaluation that runs without a preset: any method, on whole copies, embedded copies and negatives."""

import time
from collections.abc import Mapping, Sequence

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.bench import Bench
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.metrics import count_detections, segment_curve
from vcd_torch.evaluation.planning import Footage, plan_embedded_copies, plan_negatives, plan_whole_copies
from vcd_torch.evaluation.plots import SHARE, Panel, save_plot
from vcd_torch.evaluation.rendering import Query
from vcd_torch.evaluation.scoring import score_copies
from vcd_torch.evaluation.tables import Cell, Table
from vcd_torch.index.library import Library
from vcd_torch.jobs.searching import search_files
from vcd_torch.results import Matches
from vcd_torch.sources.inputs import Input

_QUERIES_PER_EDIT = 4
_COPIES_PER_NEGATIVE = 4
_WHOLE_SECONDS, _EMBEDDED_SECONDS, _NEGATIVE_SECONDS = 15, (3, 30), 15
_SHORT_SECONDS = 10
_MEASURES = (
    *("queries", "copies", "found", "false_alarms", "recall", "precision"),
    *("location_accuracy", "boundary_error_seconds", "segment_ap"),
)

Predictions = Mapping[str, Sequence[Copy]]
"""By query id."""


def run(bench: Bench, edits: Sequence[str]) -> list[Table]:
    footage = bench.footage()
    kinds = _make_queries(bench, footage, edits)
    queries = [query for group in kinds.values() for query in group]
    predictions, cost = _search(bench, footage, queries)

    with_copies = [query for query in queries if query.truth]
    by_edit = {edit: [query for query in with_copies if query.edit == edit] for edit in edits}
    tables = [
        _breakdown("kind", "By kind of query", kinds | {"all": queries}, predictions),
        _breakdown("edit", "By edit, without the negatives", by_edit, predictions),
        cost,
    ]
    for table in _details(kinds, predictions):
        table.write_csv(bench.folder)
    _plot(bench, tables[1], queries, predictions)
    return tables


def _make_queries(bench: Bench, footage: Footage, edits: Sequence[str]) -> dict[str, list[Query]]:
    count = bench.queries or _QUERIES_PER_EDIT
    whole = plan_whole_copies(footage, edits, count // 2, _WHOLE_SECONDS, bench.seed)
    embedded = plan_embedded_copies(footage, edits, count - count // 2, bench.seed, seconds=_EMBEDDED_SECONDS)
    negative_count = max(1, count * len(edits) // _COPIES_PER_NEGATIVE)
    plans = [*whole, *embedded, *plan_negatives(footage, edits, negative_count, _NEGATIVE_SECONDS, bench.seed)]
    short, long = f"embedded, under {_SHORT_SECONDS} s", f"embedded, {_SHORT_SECONDS} s or more"
    kinds: dict[str, list[Query]] = {"whole": [], short: [], long: [], "negative": []}
    for number, query in enumerate(bench.render(plans)):
        copied = sum(copy.query_end - copy.query_start for copy in query.truth)
        kind = (
            "whole" if number < len(whole) else "negative" if not copied else short if copied < _SHORT_SECONDS else long
        )
        kinds[kind].append(query)
    return {kind: group for kind, group in kinds.items() if group}


def _search(bench: Bench, footage: Footage, queries: Sequence[Query]) -> tuple[Predictions, Table]:
    """Queries are read from their files, as `vcd search` would, so that the time is what a user would see."""
    forms = bench.forms()
    stored = forms.stored(footage.references)
    library = Library.in_memory((form.video, form.pieces[0]) for form in stored)
    began = time.perf_counter()
    matches = search_files(forms.job, [Input.of_file(query.path) for query in queries], library, Matches())
    elapsed = time.perf_counter() - began
    if problems := matches.skipped + matches.damaged:
        raise VcdError(f"the query {problems[0].path} is damaged ({problems[0].reason}); delete it and run again")
    predictions: dict[str, list[Copy]] = {str(query.path): [] for query in queries}
    for match in matches:
        predictions[match.query_id].append(Copy.of(match))

    minutes = sum(video.duration for video in footage.references) / 60
    query_seconds = sum(query.seconds for query in queries)
    rows: list[tuple[str, Cell]] = [
        ("references", len(footage.references)),
        ("reference_minutes", minutes),
        ("unrelated_videos", len(footage.unrelated)),
        ("query_minutes", query_seconds / 60),
        ("stored_mb_per_hour", sum(form.size_bytes for form in stored) / 1e6 / (minutes / 60)),
        ("search_times_real_time", query_seconds / elapsed),
    ]
    title = f"Size and speed of {forms.recipe.method} on {forms.job.method.device}"
    return predictions, Table("cost", title, ("measure", "value"), rows)


def _breakdown(name: str, title: str, groups: Mapping[str, Sequence[Query]], predictions: Predictions) -> Table:
    rows = [(label, *_measure(queries, predictions)) for label, queries in groups.items()]
    return Table(f"by-{name}", title, (name, *_MEASURES), rows)


def _measure(queries: Sequence[Query], predictions: Predictions) -> list[Cell]:
    copies = _copies(queries, predictions)
    values = vars(score_copies(*copies)) | {"queries": len(queries), "found": count_detections(*copies).found}
    return [values[name] for name in _MEASURES]


def _copies(queries: Sequence[Query], predictions: Predictions) -> tuple[list[Copy], list[Copy]]:
    """The true ones and the predicted ones."""
    truth = [copy for query in queries for copy in query.truth]
    return truth, [copy for query in queries for copy in predictions[str(query.path)]]


def _details(kinds: Mapping[str, Sequence[Query]], predictions: Predictions) -> list[Table]:
    truth, predicted = _copies([query for queries in kinds.values() for query in queries], predictions)
    rows = [
        (str(query.path), kind, query.edit, query.seconds, *_measure([query], predictions)[1:])
        for kind, queries in kinds.items()
        for query in queries
    ]
    return [
        Table("queries", "Queries", ("query_id", "kind", "edit", "seconds", *_MEASURES[1:]), rows),
        Table("truth", "Truth", Copy._fields[:-1], [copy[:-1] for copy in truth]),
        Table("predictions", "Predictions", Copy._fields, predicted),
    ]


def _plot(bench: Bench, by_edit: Table, queries: Sequence[Query], predictions: Predictions) -> None:
    series = {
        name.replace("_", " "): [
            (str(edit), None if value is None else float(value))
            for edit, value in zip(by_edit.column("edit"), by_edit.column(name), strict=True)
        ]
        for name in ("recall", "precision", "location_accuracy")
    }
    bars = Panel("Results by edit", "", "share", series, "bars", y_limits=(0, 1.3))  # with room for the legend
    save_plot(bench.folder / "by-edit.png", [bars], panel_inches=(max(4.5, 0.6 * len(by_edit.rows)), 4.5))
    curve = [(point.recall, point.precision) for point in segment_curve(*_copies(queries, predictions))]
    panel = Panel(
        "Copied seconds, as the score threshold falls", "recall", "precision", {"": curve}, "lines", SHARE, SHARE
    )
    save_plot(bench.folder / "precision-recall.png", [panel], panel_inches=(5.5, 4.5))
