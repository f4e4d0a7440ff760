import pytest

from vcd_torch import VcdError
from vcd_torch.evaluation.queries.planning import Footage, plan_embedded_copies, plan_negatives, plan_whole_copies
from vcd_torch.results import Video

LENGTHS = {"seconds": (3, 120), "margin": (3, 8)}
MINUTES = Footage([Video(f"r{n}", 40 + 7.3 * n, 64, 36) for n in range(5)], [Video("u", 5, 64, 36)])


def test_plans_follow_the_seed_and_not_the_other_edits():
    plans = plan_embedded_copies(MINUTES, ["flip"], 4, seed=1, **LENGTHS)
    assert plans == plan_embedded_copies(MINUTES, ["noise", "flip"], 4, seed=1, **LENGTHS)[1::2]
    assert plans != plan_embedded_copies(MINUTES, ["flip"], 4, seed=2, **LENGTHS)


def test_embedded_copies_cover_the_lengths_and_stay_inside_their_references():
    durations = {video.id: video.duration for video in MINUTES.references}
    truths = [plan.truth("q") for plan in plan_embedded_copies(MINUTES, ["none"], 40, 0, **LENGTHS)]
    for number, truth in enumerate(truths):
        length = truth[-1].query_end - truth[0].query_start
        assert 3 * 40 ** (number / 40) - 0.02 <= length <= 3 * 40 ** ((number + 1) / 40) + 0.02
        assert all(0 <= copy.ref_start < copy.ref_end <= durations[copy.ref_id] + 1e-9 for copy in truth)
    assert len(truths[0]) == 1 < len(truths[-1])


def test_whole_copies_share_their_excerpt_between_edits():
    slow, fast = plan_whole_copies(MINUTES, ["half-speed", "double-speed"], 1, 30, 0)
    assert (slow.seconds, fast.seconds) == (60, 15)
    assert slow.truth("q")[0].spans[1] == fast.truth("q")[0].spans[1]


def test_negatives_copy_nothing_and_need_unrelated_footage():
    [plan] = plan_negatives(MINUTES, ["none"], 1, 12, 0)
    assert (plan.seconds, plan.truth("q")) == (12, [])
    with pytest.raises(VcdError, match="--unrelated"):
        plan_negatives(MINUTES._replace(unrelated=[]), ["none"], 1, 12, 0)
