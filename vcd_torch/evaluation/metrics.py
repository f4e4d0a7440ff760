"""Measures of predicted copies against true ones. A measure is `None` where it would divide by zero."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse, groupby, pairwise
from statistics import fmean, median
from typing import NamedTuple

from vcd_torch.evaluation.copies import Copy, Pair, Span

_AXES = QUERY, REFERENCE = 0, 1


class Timeline:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges: list[float] = []  # rising: the start and the end of each covered stretch in turn
        for span in sorted(spans):
            self.add(span)

    @property
    def length(self) -> float:
        return sum(end - start for start, end in zip(self._edges[::2], self._edges[1::2], strict=True))

    def add(self, span: Span) -> list[Span]:
        """Cover `span`, and return its parts that were not covered before."""
        fresh = self._parts(span, covered=False)
        start, end = span
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        # An end that falls into a covered stretch is no edge.
        self._edges[low:high] = [edge for edge, place in ((start, low), (end, high)) if place % 2 == 0]
        return fresh

    def length_within(self, span: Span) -> float:
        return sum(end - start for start, end in self._parts(span, covered=True))

    def _parts(self, span: Span, covered: bool) -> list[Span]:
        start, end = span
        low, high = bisect_right(self._edges, start), bisect_left(self._edges, end)
        parts = pairwise([start, *self._edges[low:high], end])
        return [part for edges_before, part in enumerate(parts, low) if edges_before % 2 == covered]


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
    true, predicted = _by_pair(truth), _by_pair(predictions)
    errors, located = [], 0.0
    for copy in truth:
        if hits := [guess for guess in predicted.get(copy.pair, []) if guess.overlaps(copy)]:
            best = max(hits, key=lambda guess: guess.score)
            errors.append(
                max(abs(a - b) for axis in _AXES for a, b in zip(best.spans[axis], copy.spans[axis], strict=True))
            )
            located += _covered_length(copy, hits, QUERY)
    correct = sum(any(map(guess.overlaps, true.get(guess.pair, []))) for guess in predictions)
    accuracy = _share(located, sum(copy.query_end - copy.query_start for copy in truth))
    return Detections(len(truth), len(errors), len(predictions), correct, accuracy, median(errors) if errors else None)


def segment_curve(truth: Sequence[Copy], predictions: Sequence[Copy]) -> list[CurvePoint]:
    """Precision and recall over copied seconds as VSC 2022 defines them, at each score from the highest down."""
    true = _by_pair(truth)
    wanted = math.prod(sum(_timeline(copies, axis).length for copies in true.values()) for axis in _AXES)
    untouched = defaultdict(list, true)
    in_query, in_reference = tallies = _Tally(), _Tally()
    curve = []
    for score, tied in groupby(sorted(predictions, key=lambda guess: -guess.score), key=lambda guess: guess.score):
        for guess in tied:
            # A true copy counts from when a prediction first overlaps it in both videos.
            touched = list(filter(guess.overlaps, untouched[guess.pair]))
            untouched[guess.pair] = list(filterfalse(guess.overlaps, untouched[guess.pair]))
            for axis, tally in zip(_AXES, tallies, strict=True):
                tally.add(guess.pair, guess.spans[axis], [copy.spans[axis] for copy in touched])
        shared = in_query.shared * in_reference.shared
        precision, recall = _share(shared, in_query.claimed * in_reference.claimed), _share(shared, wanted)
        curve.append(CurvePoint(score, math.sqrt(precision or 0), math.sqrt(recall or 0)))
    return curve


def pair_curve(truth: Sequence[Copy], predictions: Sequence[Copy]) -> list[CurvePoint]:
    """Precision and recall over pairs of videos, each ranked by its best score or by 0."""
    true = {copy.pair for copy in truth}
    ranked = sorted(
        (
            (max(0.0, *(guess.score for guess in guesses)), pair in true)
            for pair, guesses in _by_pair(predictions).items()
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
    true, predicted = _by_pair(truth), _by_pair(predictions)
    precision, recall = _mean_cover(predicted, true), _mean_cover(true, predicted)
    return precision, recall, 2 * precision * recall / (precision + recall) if precision and recall else 0.0


def _by_pair(copies: Iterable[Copy]) -> dict[Pair, list[Copy]]:
    groups: dict[Pair, list[Copy]] = {}
    for copy in copies:
        groups.setdefault(copy.pair, []).append(copy)
    return groups


class _Tally:
    """On one axis, over all pairs: the seconds that predictions claim, and how many of those true copies share."""

    def __init__(self) -> None:
        self.claimed = self.shared = 0.0
        self._timelines: dict[Pair, tuple[Timeline, Timeline]] = defaultdict(lambda: (Timeline(), Timeline()))

    def add(self, pair: Pair, predicted_span: Span, true_spans: Iterable[Span]) -> None:
        predicted, true = self._timelines[pair]
        for start, end in predicted.add(predicted_span):
            self.claimed += end - start
            self.shared += true.length_within((start, end))
        for span in true_spans:
            self.shared += sum(map(predicted.length_within, true.add(span)))


def _mean_cover(boxes: Mapping[Pair, list[Copy]], others: Mapping[Pair, list[Copy]]) -> float | None:
    def cover(pair: Pair, axis: int) -> float:
        inside = sum(_covered_length(box, filter(box.overlaps, others.get(pair, [])), axis) for box in boxes[pair])
        return _share(inside, sum(box.spans[axis][1] - box.spans[axis][0] for box in boxes[pair])) or 0.0

    return fmean(cover(pair, QUERY) * cover(pair, REFERENCE) for pair in boxes) if boxes else None


def _timeline(copies: Iterable[Copy], axis: int) -> Timeline:
    return Timeline(copy.spans[axis] for copy in copies)


def _covered_length(copy: Copy, others: Iterable[Copy], axis: int) -> float:
    return _timeline(others, axis).length_within(copy.spans[axis])


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
