"""Wu et al.'s experiments: accuracy against K (their Fig. 4) and by edit (Fig. 5), and speed and storage (Table 1)."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import cast

import torch

from vcd_torch.config import Config, parse_settings
from vcd_torch.engine.engine import Engine
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.fingerprints import Fingerprint
from vcd_torch.evaluation.experiments.plots import SHARE, Panel, save_plot
from vcd_torch.evaluation.experiments.trials import Trial, detections_in, search_all, under_edit
from vcd_torch.evaluation.queries.edits import TRECVID_EDITS
from vcd_torch.evaluation.queries.planning import plan_embedded_copies, plan_negatives
from vcd_torch.evaluation.tables import Cell, Table
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.trajectory.dictionary import learn_dictionary
from vcd_torch.methods.trajectory.method import Trajectory
from vcd_torch.methods.trajectory.settings import TrainSettings
from vcd_torch.results import Outcome
from vcd_torch.sources.inputs import Input

COPIES_PER_EDIT = 10
COPY_SECONDS, MARGIN_SECONDS, NEGATIVE_SECONDS = (3, 120), (2, 5), 20
DICTIONARY_SIZES = (8, 16, 32, 64, 128, 256, 512)
LENGTH_CLASSES = (0, 6, 15, 40, 120)
_TRAINING_HISTOGRAMS = 100_000
TIMED_SECONDS = 300
_MEASURES = ("detection precision", "location accuracy", "mean accuracy of a query", "copies", "found", "false alarms")


def run(bench: Bench) -> list[Table]:
    footage, count = bench.footage(), bench.queries or COPIES_PER_EDIT
    plans = plan_embedded_copies(footage, TRECVID_EDITS, count, bench.seed, seconds=COPY_SECONDS, margin=MARGIN_SECONDS)
    # The paper has one negative for every two copies.
    plans += plan_negatives(footage, TRECVID_EDITS, len(plans) // 2, NEGATIVE_SECONDS, bench.seed)
    queries = bench.render(plans)
    paths = [query.path for query in queries]

    # Query forms are free of any dictionary, so the references too are tracked once for every K.
    fingerprints = bench.fingerprints()
    method = cast(Trajectory, fingerprints.method())
    references = list(fingerprints.queries([Path(video.id) for video in footage.references]))
    described = list(fingerprints.queries(paths))

    def search(method: Trajectory) -> list[Trial]:
        snapshot = Snapshot.in_memory(
            (fingerprint.video, method.store(fingerprint.pieces)) for fingerprint in references
        )
        return search_all(method, queries, described, snapshot)

    baseline = bench.fingerprints(Config(method="ordinal"))
    trials = {
        "trajectory": search(method),
        "ordinal": search_all(
            baseline.method(), queries, baseline.queries(paths), baseline.snapshot(footage.references)
        ),
    }
    by_size = {len(other.codebook["words"]): search(other) for other in _retrained(method, references, bench.config)}
    return [
        _by_dictionary_size(by_size, bench.folder),
        _by_edit(trials, bench.folder),
        _by_length(trials),
        _costs(method, fingerprints.engine, {"references": references, "queries": described}),
    ]


def _retrained(method: Trajectory, references: Sequence[Fingerprint], config: Config) -> Iterator[Trajectory]:
    """The method under each K that the footage can fill, with words from the references as in the paper."""
    if not (parts := [piece["histograms"] for fingerprint in references for piece in fingerprint.pieces]):
        return
    histograms = torch.cat(parts)
    histograms = histograms[:: 1 + len(histograms) // _TRAINING_HISTOGRAMS].contiguous()
    for words in DICTIONARY_SIZES:
        settings = parse_settings(TrainSettings, config.train | {"words": words}, "train")
        try:
            dictionary = learn_dictionary(histograms, settings)
        except VcdError:  # too little footage for this K, and so for any larger
            return
        yield Trajectory(method.describing, method.searching, dictionary, method.device)


def _measures(trials: Sequence[Trial]) -> list[Cell]:
    """Location accuracy is over all copied frames, so long copies weigh most. In the mean, all queries weigh alike."""
    counts = detections_in(trials)
    each = [detections_in([trial]).location_accuracy or 0.0 for trial in trials if trial.query.truth]
    mean = fmean(each) if each else None
    return [counts.precision, counts.location_accuracy, mean, counts.copies, counts.found, counts.false_alarms]


def _by_dictionary_size(trials: Mapping[int, list[Trial]], folder: Path) -> Table:
    counts = {words: detections_in(mine) for words, mine in trials.items()}
    series = {
        "detection precision": [(str(words), count.precision) for words, count in counts.items()],
        "location accuracy": [(str(words), count.location_accuracy) for words, count in counts.items()],
    }
    save_plot(
        folder / "wu-dictionary.png", [Panel("All edits", "K, the words in the dictionary", "", series, y_limits=SHARE)]
    )
    rows = [[words, *_measures(mine)] for words, mine in trials.items()]
    return Table("wu-dictionary", "Accuracy against K, over all edits (Fig. 4)", ["K", *_MEASURES], rows)


def _by_edit(trials: Mapping[str, list[Trial]], folder: Path) -> Table:
    groups = {(edit, name): under_edit(mine, edit) for edit in TRECVID_EDITS for name, mine in trials.items()}
    panels = []
    for title, measure in (("Detection precision", "precision"), ("Location accuracy", "location_accuracy")):
        series = {
            name: [(edit, getattr(detections_in(groups[edit, name]), measure)) for edit in TRECVID_EDITS]
            for name in trials
        }
        panels.append(Panel(title, "", "", series, "bars", y_limits=(0, 1.25)))
    save_plot(folder / "wu-edits.png", panels, panel_inches=(5.5, 4))
    groups |= {("all", name): mine for name, mine in trials.items()}
    rows = [[edit, name, *_measures(mine)] for (edit, name), mine in groups.items()]
    return Table("wu-edits", "Accuracy by edit, against the baseline (Fig. 5)", ["edit", "method", *_MEASURES], rows)


def _by_length(trials: Mapping[str, list[Trial]]) -> Table:
    rows: list[list[Cell]] = []
    for low, high in pairwise(LENGTH_CLASSES):
        for name, mine in trials.items():
            chosen = [trial for trial in mine if low < round(trial.query.copied_seconds, 3) <= high]
            rows.append([f"{low} to {high}", name, *_measures(chosen)])
    return Table("wu-lengths", "Accuracy by the length of the copy", ["seconds", "method", *_MEASURES], rows)


def _costs(method: Trajectory, engine: Engine, groups: Mapping[str, Sequence[Fingerprint]]) -> Table:
    rows: list[list[Cell]] = []
    for name, fingerprints in groups.items():
        hours = sum(fingerprint.video.duration for fingerprint in fingerprints) / 3600
        stored = [method.store(fingerprint.pieces) for fingerprint in fingerprints]
        subshots = sum(len(tensors["frames"]) for tensors in stored)
        megabytes = sum(tensor.nbytes for tensors in stored for tensor in tensors.values()) / 1e6
        rows.append(
            [name, len(fingerprints), hours, subshots, cpu_minutes_an_hour(engine, fingerprints), megabytes / hours]
        )
    columns = ["set", "videos", "hours", "sub-shots", "CPU minutes an hour", "MB an hour"]
    return Table("wu-costs", "Speed, with decoding, and storage (Table 1)", columns, rows)


def cpu_minutes_an_hour(engine: Engine, fingerprints: Sequence[Fingerprint]) -> float:
    """Describes a few minutes' worth of the videos anew, within this process, so that its clock counts the decoding."""
    step = math.ceil(sum(fingerprint.video.duration for fingerprint in fingerprints) / TIMED_SECONDS)
    files = [Input.of_file(fingerprint.video.id) for fingerprint in fingerprints[::step]]
    here = Engine(engine.index_config, engine.config, replace(engine.runtime, workers=0), engine.progress)
    began = time.process_time()
    described = here.map("Timing", here.method.extract, files, here.method.stored_views, Outcome())
    seconds = sum(video.duration for video, _ in described)
    return 60 * (time.process_time() - began) / seconds
