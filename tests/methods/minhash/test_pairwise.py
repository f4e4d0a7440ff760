from random import Random

import pytest

from tests.methods.minhash import plain
from vcd_torch.methods.minhash.pairwise import QueryHistograms, number_repeats


def pairwise_matrix(query, frames, device):
    ours, theirs = (plain.features(one, None, 8, 6)["words"].to(device) for one in (query, frames))
    return QueryHistograms(ours.cpu(), 8, device).jaccard(number_repeats(theirs, 8), (theirs < 8).sum(1).float())


def test_jaccard_by_hand(device):
    matrix = pairwise_matrix([[1, 1, 2], []], [[1, 2, 2, 3], [1, 1, 2], []], device)
    assert matrix.flatten().tolist() == pytest.approx([2 / 5, 0, 1, 0, 0, 0])


def test_jaccard_is_that_of_a_plain_loop(device):
    random = Random(0)
    query, frames = ([random.choices(range(8), k=random.randint(0, 6)) for _ in range(n)] for n in (7, 20))
    expected = [plain.jaccard(ours, theirs) for theirs in frames for ours in query]
    assert pairwise_matrix(query, frames, device).flatten().tolist() == pytest.approx(expected)
