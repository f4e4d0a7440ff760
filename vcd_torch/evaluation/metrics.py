"""Measures of predicted copies against true ones. A measure is `None` where it would divide by zero."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, median
from typing import NamedTuple

from vcd_torch.evaluation.copies import Copy, Pair, Span

_AXES = QUERY, REFERENCE = 0, 1


class CurvePoint(NamedTuple):
    """What is reached by keeping the predictions that score at least `score`."""

    score: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Detections:
    """Counts by the papers' criterion: a prediction is correct if it overlaps a true copy, in both videos."""

    copies: int
    found: int
    predictions: int
    correct: int
    location_accuracy: float | None
    """The share of all copied query time that correct predictions cover."""
    boundary_error: float | None
    """Seconds. The median, over the copies found, of the worst of the four ends of the best-scoring prediction."""

    @property
    def precision(self) -> float | None:
        return _share(self.correct, self.predictions)

    @property
    def recall(self) -> float | None:
        return _share(self.found, self.copies)

    @property
    def false_alarms(self) -> int:
        return self.predictions - self.correct


def count_detections(truth: Sequence[Copy], predictions: Sequence[Copy]) -> Detections:
    true, predicted = by_pair(truth), by_pair(predictions)
    errors, located = [], 0.0
    for copy in truth:
        if hits := [guess for guess in predicted.get(copy.pair, []) if guess.overlaps(copy)]:
            best = max(hits, key=lambda guess: guess.score)
            errors.append(
                max(abs(a - b) for axis in _AXES for a, b in zip(best.spans[axis], copy.spans[axis], strict=True))
            )
            located += _shared_length([copy], hits, QUERY)
    correct = sum(any(map(guess.overlaps, true.get(guess.pair, []))) for guess in predictions)
    accuracy = _share(located, sum(copy.query_end - copy.query_start for copy in truth))
    return Detections(len(truth), len(errors), len(predictions), correct, accuracy, median(errors) if errors else None)


def segment_curve(truth: Sequence[Copy], predictions: Sequence[Copy]) -> list[CurvePoint]:
    """Precision and recall over copied seconds as VSC 2022 defines them, at each score from the highest down."""
    true = by_pair(truth)
    wanted = math.prod(sum(_length(copies, axis) for copies in true.values()) for axis in _AXES)
    admitted: dict[Pair, list[Copy]] = {}
    touched: dict[Pair, set[Copy]] = {}
    right, claimed = (_Tally(), _Tally()), (_Tally(), _Tally())
    curve = []
    for score, tied in groupby(sorted(predictions, key=lambda guess: -guess.score), key=lambda guess: guess.score):
        for pair, guesses in by_pair(tied).items():
            admitted.setdefault(pair, []).extend(guesses)
            touched.setdefault(pair, set()).update(
                copy for copy in true.get(pair, []) if any(map(copy.overlaps, guesses))
            )
            for axis in _AXES:
                claimed[axis].set(pair, _length(admitted[pair], axis))
                right[axis].set(pair, _shared_length(admitted[pair], touched[pair], axis))
        shared = right[QUERY].total * right[REFERENCE].total
        precision, recall = _share(shared, claimed[QUERY].total * claimed[REFERENCE].total), _share(shared, wanted)
        curve.append(CurvePoint(score, math.sqrt(precision or 0), math.sqrt(recall or 0)))
    return curve


def pair_curve(truth: Sequence[Copy], predictions: Sequence[Copy]) -> list[CurvePoint]:
    """Precision and recall over pairs of videos, each ranked by its best score or by 0."""
    true = {copy.pair for copy in truth}
    ranked = sorted(
        (
            (max(0.0, *(guess.score for guess in guesses)), pair in true)
            for pair, guesses in by_pair(predictions).items()
        ),
        reverse=True,
    )
    curve, seen, right = [], 0, 0
    for score, tied in groupby(ranked, key=lambda entry: entry[0]):
        verdicts = [is_true for _, is_true in tied]
        seen, right = seen + len(verdicts), right + sum(verdicts)
        curve.append(CurvePoint(score, right / seen, _share(right, len(true)) or 0.0))
    return curve


def average_precision(curve: Sequence[CurvePoint]) -> float:
    """Without interpolation."""
    recalls = [0.0, *(point.recall for point in curve)]
    return math.fsum(point.precision * (point.recall - before) for point, before in zip(curve, recalls, strict=False))


def vcsl_overlap(truth: Sequence[Copy], predictions: Sequence[Copy]) -> tuple[float | None, float | None, float]:
    """VCSL's precision, recall and F. Scores play no part."""
    true, predicted = by_pair(truth), by_pair(predictions)
    precision, recall = _mean_cover(predicted, true), _mean_cover(true, predicted)
    return precision, recall, 2 * precision * recall / (precision + recall) if precision and recall else 0.0


def by_pair(copies: Iterable[Copy]) -> dict[Pair, list[Copy]]:
    groups: dict[Pair, list[Copy]] = {}
    for copy in copies:
        groups.setdefault(copy.pair, []).append(copy)
    return groups


class _Tally:
    """A sum over pairs whose terms are replaced one at a time."""

    def __init__(self) -> None:
        self.total = 0.0
        self._terms: dict[Pair, float] = {}

    def set(self, pair: Pair, term: float) -> None:
        self.total += term - self._terms.get(pair, 0.0)
        self._terms[pair] = term


def _mean_cover(boxes: Mapping[Pair, list[Copy]], others: Mapping[Pair, list[Copy]]) -> float | None:
    def cover(pair: Pair, axis: int) -> float:
        inside = sum(_shared_length([box], filter(box.overlaps, others.get(pair, [])), axis) for box in boxes[pair])
        return _share(inside, sum(_length([box], axis) for box in boxes[pair])) or 0.0

    return fmean(cover(pair, QUERY) * cover(pair, REFERENCE) for pair in boxes) if boxes else None


def _union(copies: Iterable[Copy], axis: int) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(copy.spans[axis] for copy in copies):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _length(copies: Iterable[Copy], axis: int) -> float:
    return sum(end - start for start, end in _union(copies, axis))


def _shared_length(some: Iterable[Copy], others: Iterable[Copy], axis: int) -> float:
    theirs = _union(others, axis)
    return sum(max(0.0, min(a[1], b[1]) - max(a[0], b[0])) for a in _union(some, axis) for b in theirs)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
