import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.metrics import average_precision, count_detections, pair_curve, segment_curve, vcsl_overlap


def box(query, ref, score=1.0, pair="qr"):
    return Copy(*pair, *query, *ref, score)


def segment_ap(truth, predictions):
    return average_precision(segment_curve(truth, predictions))


TRUE = box((10, 20), (30, 40))


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        ([], 0),
        ([TRUE], 1),
        ([TRUE, TRUE], 1),
        ([box((10, 15), (30, 35), 0.9), box((15, 20), (35, 40), 0.8)], 1),
        ([box((10, 15), (30, 35))], 0.5),
        ([box((10, 20), (30, 70))], 0.5),  # the root of 1 x 1/4
        ([box((10, 20), (0, 10)), box((0, 10), (30, 40))], 0),  # each is right in one video only
        ([box((20, 25), (40, 45))], 0),
        ([box((15, 15), (35, 35))], 0),
        ([box((0, 10), (0, 10), 3, "qx"), box((0, 10), (0, 10), 2, "qy"), TRUE], 1 / 3),
        ([TRUE, box((0, 10), (0, 10), 0.5, "qx")], 1),
        ([TRUE, box((0, 10), (0, 10), 1.0, "qx")], 0.5),
    ],
)
def test_segment_ap_of_worked_cases(predictions, expected):
    assert segment_ap([TRUE], predictions) == pytest.approx(expected)


def test_pair_ap_ranks_pairs_by_their_best_segment():
    truth = [box((0, 1), (0, 1), pair=pair) for pair in ("qa", "qb", "qc")]
    scores = [(0.1, "qa"), (0.9, "qa"), (0.8, "qx"), (0.7, "qb")]
    predictions = [box((5, 6), (5, 6), score, pair) for score, pair in scores]
    assert average_precision(pair_curve(truth, predictions)) == pytest.approx((1 + 2 / 3) / 3)


def test_pair_scores_below_zero_tie():
    predictions = [TRUE._replace(score=-1), box((0, 1), (0, 1), -2, "qx")]
    assert average_precision(pair_curve([TRUE], predictions)) == 0.5


def test_vcsl_multiplies_the_axes_and_averages_over_pairs():
    truth = [TRUE, box((0, 5), (0, 5), pair="qm")]
    predictions = [box((15, 25), (30, 50)), box((0, 5), (0, 5), pair="qx")]
    precision, recall = (1 / 2 * 1 / 2 + 0) / 2, (1 / 2 * 1 + 0) / 2
    assert vcsl_overlap(truth, predictions) == pytest.approx((precision, recall, 1 / 6))
    assert vcsl_overlap(truth, []) == (None, 0, 0)


def test_detections_of_a_worked_case():
    truth = [TRUE, box((30, 40), (0, 10))]
    predictions = [box((9, 14), (29, 34), 0.2), box((12, 18), (33, 38), 0.9), box((30, 40), (50, 60))]
    counts = count_detections(truth, predictions)
    assert (counts.recall, counts.precision, counts.false_alarms) == (1 / 2, 2 / 3, 1)
    assert (counts.location_accuracy, counts.boundary_error) == (8 / 20, 3)


def test_nothing_to_measure_is_none():
    counts = count_detections([], [])
    assert [counts.precision, counts.recall, counts.location_accuracy, counts.boundary_error] == [None] * 4


spans = st.tuples(st.integers(0, 8), st.integers(1, 8)).map(lambda span: (span[0], sum(span)))
boxes = st.lists(
    st.builds(box, spans, spans, st.sampled_from([0.2, 0.5, 0.9]), st.sampled_from(["qr", "qs"])),
    min_size=3,
    max_size=8,
)


def seconds(copies, axis):
    return {(copy.pair, second) for copy in copies for second in range(*copy.spans[axis])}


def meet(a, b):
    return all(seconds([a], axis) & seconds([b], axis) for axis in (0, 1))


@given(boxes, boxes)
def test_segment_ap_equals_counting_seconds(truth, predictions):
    expected = reached = 0
    for cut in sorted({guess.score for guess in predictions}, reverse=True):
        kept = [guess for guess in predictions if guess.score >= cut]
        touched = [copy for copy in truth if any(meet(copy, guess) for guess in kept)]
        shared = math.prod(len(seconds(kept, axis) & seconds(touched, axis)) for axis in (0, 1))
        precision, recall = (
            math.sqrt(shared / len(seconds(whole, 0)) / len(seconds(whole, 1))) for whole in (kept, truth)
        )
        expected, reached = expected + precision * (recall - reached), recall
    assert segment_ap(truth, predictions) == pytest.approx(expected)
    assert segment_ap(truth[::-1], predictions[::-1]) == pytest.approx(expected)


@given(boxes, boxes)
def test_vcsl_equals_counting_seconds(truth, predictions):
    def cover(mine, others, axis):
        inside = [seconds([one], axis) & seconds([b for b in others if meet(one, b)], axis) for one in mine]
        return sum(map(len, inside)) / sum(len(seconds([one], axis)) for one in mine)

    def mean_cover(copies, others):
        groups = [[copy for copy in copies if copy.pair == pair] for pair in {copy.pair for copy in copies}]
        return sum(cover(group, others, 0) * cover(group, others, 1) for group in groups) / len(groups)

    expected = mean_cover(predictions, truth), mean_cover(truth, predictions)
    assert vcsl_overlap(truth, predictions)[:2] == pytest.approx(expected)


def test_twenty_thousand_scattered_predictions_of_one_pair():
    count = 20_000
    predictions = [box((2 * n, 2 * n + 1), (2 * n, 2 * n + 1), n * 7919 % count) for n in range(count)]
    assert segment_ap([box((0, 2 * count), (0, 2 * count))], predictions) == pytest.approx(0.5)
