"""A query together with what a search found for it."""

from collections.abc import Iterable
from typing import NamedTuple

from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.experiments.fingerprints import Fingerprint
from vcd_torch.evaluation.metrics import Detections, count_detections
from vcd_torch.evaluation.queries.rendering import Query
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.searching import name_matches
from vcd_torch.methods.base import Found, Method


class Trial(NamedTuple):
    query: Query
    predictions: list[Copy]

    @classmethod
    def of(cls, query: Query, fingerprint: Fingerprint, found: Found, snapshot: Snapshot) -> "Trial":
        """With the predictions as `vcd search` would report them."""
        return cls(query, [Copy.of(match) for match in name_matches(found, fingerprint.video, snapshot)])


def search_all(
    method: Method, queries: Iterable[Query], fingerprints: Iterable[Fingerprint], snapshot: Snapshot
) -> list[Trial]:
    return [
        Trial.of(query, fingerprint, method.search(fingerprint.pieces, snapshot), snapshot)
        for query, fingerprint in zip(queries, fingerprints, strict=True)
    ]


def truth_and_predictions(trials: Iterable[Trial]) -> tuple[list[Copy], list[Copy]]:
    truth: list[Copy] = []
    predictions: list[Copy] = []
    for trial in trials:
        truth += trial.query.truth
        predictions += trial.predictions
    return truth, predictions


def detections_in(trials: Iterable[Trial]) -> Detections:
    return count_detections(*truth_and_predictions(trials))


def under_edit(trials: Iterable[Trial], edit: str) -> list[Trial]:
    return [trial for trial in trials if trial.query.edit == edit]
