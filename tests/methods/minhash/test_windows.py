from random import Random

import pytest
import torch

from tests.methods.minhash import plain
from vcd_torch.methods.minhash import windows
from vcd_torch.methods.minhash.settings import SearchSettings
from vcd_torch.methods.minhash.target import target_of


def test_varied_lengths_by_hand(device):
    def lengths(query_pace, *moved):
        sums = torch.tensor(moved, dtype=torch.float64, device=device)
        snippets = torch.full((len(moved),), 10, device=device)
        return windows.varied_lengths(torch.full((60,), query_pace, device=device), sums, snippets, 2.0).tolist()

    assert lengths(0.1, 1.0, 1.5, 0.75) == [60, 40, 80]
    assert lengths(0.1, 9.0, 0.1) == [30, 120]
    assert lengths(0.1, 0.0) == lengths(0.0, 1.0) == [60]


def test_covered_frames_by_hand(device):
    starts, lengths = torch.tensor([[1, 2, 4, 9], [4, 1, 2, 1]], device=device)
    assert windows.covered_frames(starts, lengths).tolist() == [1, 2, 3, 4, 5, 9]
    assert windows.covered_frames(starts[:0], lengths[:0]).tolist() == []


@pytest.mark.parametrize("varied_length", [False, True])
@pytest.mark.parametrize("adaptive_threshold", [False, True])
@pytest.mark.parametrize(("count", "k", "g"), [(20, 10, 2), (20, 40, 4), (3, 30, 5)])
def test_candidates_are_those_of_a_plain_loop(device, monkeypatch, varied_length, adaptive_threshold, count, k, g):
    monkeypatch.setattr(windows, "BLOCK", 50)
    random = Random(k)
    settings = SearchSettings(k, g, 0.7, 0.6, varied_length, adaptive_threshold, snippet=4)
    videos = []
    for length in (120, 1, 9, 70):
        frames = [random.choices(range(150), k=random.randint(0, 6)) for _ in range(length)]
        # Sixty-fourths add up without rounding.
        videos.append((frames, [random.randint(0, 9) / 64 for _ in frames]))
    videos[0][0][90:], videos[0][1][60:70] = [[]] * 30, [0.0] * 10
    query = tuple(part[30 : 30 + count] for part in videos[3])

    target = target_of(plain.snapshot_of(*(plain.features(*video, 150, 6) for video in videos)), 150, g, device)
    form = plain.features(*query, 150, 6)
    expected = [length for video in videos for length in plain.candidate_lengths(*query, *video, settings)]
    assert windows.candidate_lengths(form, target, settings).tolist() == expected
    assert 0 < sum(map(bool, expected)) < 150
