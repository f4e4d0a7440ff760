import pytest

from vcd_torch.methods.totals import least_total, score_of


def test_scores_and_totals_by_hand():
    assert [score_of(total, 4) for total in (0, 4, 12)] == [0, 0.5, 0.75]
    assert [least_total(score, 4) for score in (0, 0.5, 0.75)] == pytest.approx([0, 4, 12])
    assert least_total(1, 4) > 1e9
