"""Chiu and Wang's experiments: accuracy under six edits (their Fig. 5), and the cost of a search (Fig. 6)."""

import time
from collections.abc import Sequence
from itertools import product
from statistics import fmean, median
from typing import Any, NamedTuple, cast

from vcd_torch.config import Config
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.fingerprints import Fingerprint
from vcd_torch.evaluation.experiments.plots import SHARE, Panel, save_plot
from vcd_torch.evaluation.experiments.trials import Trial, detections_in, under_edit
from vcd_torch.evaluation.queries.edits import CHIU_WANG_EDITS
from vcd_torch.evaluation.queries.planning import plan_whole_copies
from vcd_torch.evaluation.queries.rendering import Query
from vcd_torch.evaluation.tables import Table
from vcd_torch.methods.minhash.method import MinHash

QUERIES, SECONDS = 31, 30
BASELINE = "HZ"
VARIANTS = {
    "CF": {"varied_length": False, "adaptive_threshold": False},
    "CF+VL": {"varied_length": True, "adaptive_threshold": False},
    "CF+AT": {"varied_length": False, "adaptive_threshold": True},
    "CF+VL+AT": {"varied_length": True, "adaptive_threshold": True},
}
HASHES = ((10, 4), (20, 4), (30, 5), (40, 5), (50, 6), (60, 6), (70, 7), (80, 7), (90, 7), (100, 8))
THRESHOLDS = (0.5, 0.6, 0.7, 0.8)
SNIPPETS = (5, 10, 20, 40, 60)
COST_EDIT, COST_THRESHOLD = "brightness", 0.7
# Nearly all points lie in the top right corner, and need room there.
_ACCURACY_AXIS = (-0.02, 1.1)


class Result(NamedTuple):
    """Of one setting under one edit."""

    precision: float | None
    recall: float | None
    candidate_ratio: float | None = None
    milliseconds: float | None = None


class Setting(NamedTuple):
    variant: str
    k: int
    g: int
    threshold: float

    @property
    def search(self) -> dict[str, Any]:
        return VARIANTS[self.variant] | {"window_hashes": self.k, "frame_hashes": self.g, "threshold": self.threshold}


class Searches:
    """The references and the edited queries, described once and searched under any settings."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._fingerprints = bench, bench.fingerprints()
        footage = bench.footage(needs_unrelated=False)
        edits = (*CHIU_WANG_EDITS, COST_EDIT)
        queries = bench.render(plan_whole_copies(footage, edits, bench.queries or QUERIES, SECONDS, bench.seed))
        self._references, self._snapshot = footage.references, self._fingerprints.snapshot(footage.references)
        self._by_edit: dict[str, list[tuple[Query, Fingerprint]]] = {edit: [] for edit in edits}
        for query, fingerprint in zip(
            queries, self._fingerprints.queries([query.path for query in queries]), strict=True
        ):
            self._by_edit[query.edit].append((query, fingerprint))

    def minhash(self, edit: str, **search: Any) -> Result:
        method = cast(MinHash, self._fingerprints.method(**search))
        method.target(self._snapshot)  # as in the paper, the times leave out loading the references
        trials, ratios, seconds = [], [], []
        for query, fingerprint in self._by_edit[edit]:
            began = time.perf_counter()
            found, ratio = method.search_in_stages(fingerprint.pieces, self._snapshot)
            seconds.append(time.perf_counter() - began)
            ratios.append(ratio)
            trials.append(Trial.of(query, fingerprint, found, self._snapshot))
        counts = detections_in(trials)
        return Result(counts.precision, counts.recall, fmean(ratios), 1000 * median(seconds))

    def hoad_zobel(self) -> dict[str, Result]:
        """By edit. As in the paper it has no threshold: a query keeps as many results as it has true copies."""
        fingerprints = self._bench.fingerprints(Config(method="hoad-zobel"))
        snapshot, method = fingerprints.snapshot(self._references), fingerprints.method(min_score=0)
        queries = [query for edit in CHIU_WANG_EDITS for query, _ in self._by_edit[edit]]
        trials = [
            Trial.of(query, fingerprint, method.search(fingerprint.pieces, snapshot)[: len(query.truth)], snapshot)
            for query, fingerprint in zip(queries, fingerprints.queries([query.path for query in queries]), strict=True)
        ]
        counts = {edit: detections_in(under_edit(trials, edit)) for edit in CHIU_WANG_EDITS}
        return {edit: Result(count.precision, count.recall) for edit, count in counts.items()}


Grid = dict[Setting, dict[str, Result]]
"""By setting and by edit."""


def run(bench: Bench) -> list[Table]:
    searches = Searches(bench)
    baseline = searches.hoad_zobel()
    settings = [Setting(name, *pair, threshold) for name, pair, threshold in product(VARIANTS, HASHES, THRESHOLDS)]
    bench.progress.started("Sweeping settings", len(settings))
    grid: Grid = {}
    for setting in settings:
        edits = (*CHIU_WANG_EDITS, COST_EDIT) if setting.threshold == COST_THRESHOLD else CHIU_WANG_EDITS
        grid[setting] = {edit: searches.minhash(edit, **setting.search) for edit in edits}
        bench.progress.finished_file()

    rows = [(*setting, edit, *result) for setting, results in grid.items() for edit, result in results.items()]
    Table("grid", "Every setting", (*Setting._fields, "edit", *Result._fields), rows).write_csv(bench.folder)
    save_plot(bench.folder / "chiu-wang-accuracy.png", [_accuracy_panel(grid, baseline, edit) for edit in baseline])
    save_plot(bench.folder / "chiu-wang-cost.png", _cost_panels(grid))
    return [_accuracy_table(searches, baseline), _spread_table(grid), _cost_table(grid), _snippet_table(searches)]


def _over_settings(grid: Grid, variant: str, edit: str) -> list[Result]:
    return [results[edit] for setting, results in grid.items() if setting.variant == variant]


def _accuracy_panel(grid: Grid, baseline: dict[str, Result], edit: str) -> Panel:
    results = {name: _over_settings(grid, name, edit) for name in VARIANTS}
    series = {
        name: [(result.recall or 0.0, result.precision) for result in points]
        for name, points in (results | {BASELINE: [baseline[edit]]}).items()
    }
    return Panel(edit, "recall", "precision", series, "points", _ACCURACY_AXIS, _ACCURACY_AXIS)


def _cost_panels(grid: Grid) -> list[Panel]:
    def series(measure: str) -> dict[str, list[tuple[float, float]]]:
        return {
            name: [(k, getattr(grid[Setting(name, k, g, COST_THRESHOLD)][COST_EDIT], measure)) for k, g in HASHES]
            for name in VARIANTS
        }

    return [
        Panel("Candidates", "k", "candidate ratio", series("candidate_ratio"), y_limits=SHARE),
        Panel("Time", "k", "median milliseconds a query", series("milliseconds")),
    ]


def _accuracy_table(searches: Searches, baseline: dict[str, Result]) -> Table:
    rows = []
    for edit in CHIU_WANG_EDITS:
        rows.append((edit, BASELINE, *baseline[edit][:3]))
        rows += [(edit, name, *searches.minhash(edit, **switches)[:3]) for name, switches in VARIANTS.items()]
    return Table("accuracy", "Accuracy at the configured settings", ("edit", "method", *Result._fields[:3]), rows)


def _spread_table(grid: Grid) -> Table:
    rows = []
    for edit, name in product(CHIU_WANG_EDITS, VARIANTS):
        precisions, recalls, ratios, _ = zip(*_over_settings(grid, name, edit), strict=True)
        rows.append((edit, name, *_least_and_mean(precisions), *_least_and_mean(recalls), fmean(ratios)))
    columns = ("least_precision", "mean_precision", "least_recall", "mean_recall", "mean_candidate_ratio")
    return Table("spread", "Over all (k, g) and thresholds (Fig. 5)", ("edit", "method", *columns), rows)


def _cost_table(grid: Grid) -> Table:
    rows = [
        (setting.variant, setting.k, setting.g, *results[COST_EDIT][1:])
        for setting, results in grid.items()
        if COST_EDIT in results
    ]
    title = f"Cost under {COST_EDIT} at a threshold of {COST_THRESHOLD} (Fig. 6)"
    return Table("cost", title, ("method", "k", "g", *Result._fields[1:]), rows)


def _snippet_table(searches: Searches) -> Table:
    rows = []
    for snippet in SNIPPETS:
        results = [searches.minhash(edit, **VARIANTS["CF+VL+AT"], snippet=snippet) for edit in CHIU_WANG_EDITS]
        _, recalls, ratios, _ = zip(*results, strict=True)
        rows.append((snippet, *_least_and_mean(recalls), fmean(ratios)))
    columns = ("e", "least_recall", "mean_recall", "mean_candidate_ratio")
    return Table("snippet", "CF+VL+AT over the six edits, by snippet length", columns, rows)


def _least_and_mean(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    defined = [value for value in values if value is not None]
    return (min(defined), fmean(defined)) if defined else (None, None)
