"""The evaluation that runs without a preset: any method, on whole copies, embedded copies and negatives."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.fingerprints import snapshot_of
from vcd_torch.evaluation.experiments.plots import SHARE, Panel, save_plot
from vcd_torch.evaluation.experiments.trials import Trial, detections_in, truth_and_predictions, under_edit
from vcd_torch.evaluation.metrics import segment_curve
from vcd_torch.evaluation.queries.planning import Footage, plan_embedded_copies, plan_negatives, plan_whole_copies
from vcd_torch.evaluation.queries.rendering import Query
from vcd_torch.evaluation.scores import score_copies
from vcd_torch.evaluation.tables import Cell, Table
from vcd_torch.jobs.searching import search_files
from vcd_torch.results import Matches
from vcd_torch.sources.inputs import Input

_QUERIES_PER_EDIT = 4
_COPIES_PER_NEGATIVE = 4
WHOLE_SECONDS, EMBEDDED_SECONDS, MARGIN_SECONDS, NEGATIVE_SECONDS = 15, (3, 30), (3, 8), 15
_SHORT_SECONDS = 10
_MEASURES = (
    *("copies", "found", "false_alarms", "recall", "precision"),
    *("location_accuracy", "boundary_error_seconds", "segment_ap"),
)


def run(bench: Bench, edits: Sequence[str]) -> list[Table]:
    footage = bench.footage()
    kinds = _make_queries(bench, footage, edits)
    by_path, cost = _search(bench, footage, [query for queries in kinds.values() for query in queries])
    by_kind = {kind: [by_path[str(query.path)] for query in queries] for kind, queries in kinds.items()}
    trials = [trial for group in by_kind.values() for trial in group]
    with_copies = [trial for trial in trials if trial.query.truth]
    by_edit = {edit: under_edit(with_copies, edit) for edit in edits}

    for table in _details(by_kind, trials):
        table.write_csv(bench.folder)
    _plot_edits(by_edit, bench.folder / "by-edit.png")
    _plot_curve(trials, bench.folder / "precision-recall.png")
    return [
        _breakdown("kind", "By kind of query", by_kind | {"all": trials}),
        _breakdown("edit", "By edit, without the negatives", by_edit),
        cost,
    ]


def _make_queries(bench: Bench, footage: Footage, edits: Sequence[str]) -> dict[str, list[Query]]:
    """By kind, without the kinds that have none."""
    count = bench.queries or _QUERIES_PER_EDIT
    whole = plan_whole_copies(footage, edits, count // 2, WHOLE_SECONDS, bench.seed)
    embedded = plan_embedded_copies(
        footage, edits, count - count // 2, bench.seed, seconds=EMBEDDED_SECONDS, margin=MARGIN_SECONDS
    )
    negative_count = max(1, count * len(edits) // _COPIES_PER_NEGATIVE)
    negatives = plan_negatives(footage, edits, negative_count, NEGATIVE_SECONDS, bench.seed)
    queries = bench.render([*whole, *embedded, *negatives])
    surrounded = queries[len(whole) : -len(negatives)]
    kinds = {
        "whole": queries[: len(whole)],
        f"embedded, under {_SHORT_SECONDS} s": [one for one in surrounded if one.copied_seconds < _SHORT_SECONDS],
        f"embedded, {_SHORT_SECONDS} s or more": [one for one in surrounded if one.copied_seconds >= _SHORT_SECONDS],
        "negative": queries[-len(negatives) :],
    }
    return {kind: group for kind, group in kinds.items() if group}


def _search(bench: Bench, footage: Footage, queries: Sequence[Query]) -> tuple[dict[str, Trial], Table]:
    """The trials by their query's path, and the table of costs.

    Queries are read from their files, as `vcd search` would, so that the time is what a user would see.
    """
    fingerprints = bench.fingerprints()
    stored = fingerprints.stored(footage.references)
    snapshot = snapshot_of(stored)
    began = time.perf_counter()
    matches = search_files(fingerprints.engine, [Input.of_file(query.path) for query in queries], snapshot, Matches())
    elapsed = time.perf_counter() - began
    if problems := matches.skipped + matches.damaged:
        raise VcdError(f"the query {problems[0].path} is damaged ({problems[0].reason}); delete it and run again")
    trials = {str(query.path): Trial(query, []) for query in queries}
    for match in matches:
        trials[match.query_id].predictions.append(Copy.of(match))

    minutes = sum(video.duration for video in footage.references) / 60
    query_seconds = sum(query.seconds for query in queries)
    rows: list[tuple[str, Cell]] = [
        ("references", len(footage.references)),
        ("reference_minutes", minutes),
        ("unrelated_videos", len(footage.unrelated)),
        ("query_minutes", query_seconds / 60),
        ("stored_mb_per_hour", sum(fingerprint.size_bytes for fingerprint in stored) / 1e6 / (minutes / 60)),
        ("search_times_real_time", query_seconds / elapsed),
    ]
    title = f"Size and speed of {fingerprints.index_config.method} on {fingerprints.engine.method.device}"
    return trials, Table("cost", title, ("measure", "value"), rows)


def _breakdown(name: str, title: str, groups: Mapping[str, Sequence[Trial]]) -> Table:
    rows = [(label, len(trials), *_measure(trials)) for label, trials in groups.items()]
    return Table(f"by-{name}", title, (name, "queries", *_MEASURES), rows)


def _measure(trials: Sequence[Trial]) -> list[Cell]:
    values = vars(score_copies(*truth_and_predictions(trials))) | {"found": detections_in(trials).found}
    return [values[name] for name in _MEASURES]


def _details(by_kind: Mapping[str, Sequence[Trial]], trials: Sequence[Trial]) -> list[Table]:
    truth, predictions = truth_and_predictions(trials)
    rows = [
        (str(trial.query.path), kind, trial.query.edit, trial.query.seconds, *_measure([trial]))
        for kind, group in by_kind.items()
        for trial in group
    ]
    return [
        Table("queries", "Queries", ("query_id", "kind", "edit", "seconds", *_MEASURES), rows),
        Table("truth", "Truth", Copy._fields[:-1], [copy[:-1] for copy in truth]),
        Table("predictions", "Predictions", Copy._fields, predictions),
    ]


def _plot_edits(by_edit: Mapping[str, Sequence[Trial]], path: Path) -> None:
    counts = {edit: detections_in(trials) for edit, trials in by_edit.items()}
    series = {
        name.replace("_", " "): [(edit, getattr(count, name)) for edit, count in counts.items()]
        for name in ("recall", "precision", "location_accuracy")
    }
    panel = Panel("Results by edit", "", "share", series, "bars", y_limits=(0, 1.3))  # with room for the legend
    save_plot(path, [panel], panel_inches=(max(4.5, 0.6 * len(by_edit)), 4.5))


def _plot_curve(trials: Sequence[Trial], path: Path) -> None:
    curve = [(point.recall, point.precision) for point in segment_curve(*truth_and_predictions(trials))]
    title = "Copied seconds, as the score threshold falls"
    save_plot(path, [Panel(title, "recall", "precision", {"": curve}, "lines", SHARE, SHARE)], panel_inches=(5.5, 4.5))
