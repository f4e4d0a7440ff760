from collections import Counter
from itertools import pairwise

import pytest
import torch

from vcd_torch.methods.trajectory.extraction import Trajectories, behaviour_codes, code_histograms


def test_the_codes_are_the_quadrants_around_a_still_centre(device):
    moves = torch.tensor([[0.3, -0.3], [1, -1], [-1, -1], [-1, 1], [1, 1], [0.4, -0.4]], device=device)
    assert behaviour_codes(moves, 0.5).tolist() == [0, 1, 2, 3, 4, 1]


def test_the_papers_example_of_a_histogram(device):
    moves = torch.tensor([[[1.0, 1]], [[1, -1]], [[-1, 1]]], device=device)  # the codes 4, 1 and 3
    begins = torch.tensor([True, False, False], device=device)
    subshots = code_histograms(Trajectories(moves, torch.ones_like(begins)[:, None], begins), 0.5, first=10)
    assert subshots["histograms"].tolist() == [pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3])]
    assert subshots["frames"].tolist() == [[10, 13]]


def test_histograms_match_a_plain_loop(device):
    generator = torch.Generator().manual_seed(0)
    moves, observed = torch.randn(12, 6, 2, generator=generator), torch.rand(12, 6, generator=generator) < 0.6
    starts = [0, 5, 6]
    begins = torch.isin(torch.arange(12), torch.tensor(starts))
    subshots = code_histograms(Trajectories(moves.to(device), observed.to(device), begins.to(device)), 0.7)

    histograms, owners = [], []
    for owner, (start, end) in enumerate(pairwise([*starts, 12])):
        for slot in range(6):
            codes = [behaviour_codes(moves[t, slot], 0.7).item() for t in range(start, end) if observed[t, slot]]
            if codes:
                histograms.append(pytest.approx([Counter(codes)[code] / len(codes) for code in range(5)]))
                owners.append(owner)
    assert subshots["histograms"].tolist() == histograms
    assert subshots["owner"].tolist() == owners
