import pytest
import torch

from tests.methods.minhash import plain
from tests.methods.minhash.plain import as_sets
from vcd_torch.methods.minhash import bitsets, signatures


def test_signatures_by_hand(device):
    words = plain.features([[9, 2, 2, 5], [7, 40, 1], [], [3, 8]], None, 64, 4)["words"].to(device)
    assert signatures.word_set(words, 64).tolist() == [1, 2, 3, 5, 7, 8, 9, 40]
    frames = signatures.frame_signatures(words, 64, 2)
    assert frames.tolist() == [[2, 5], [1, 7], [64, 64], [3, 8]]
    ranges = bitsets.Ranges(torch.tensor([0, 1, 2], device=device), torch.tensor([2, 3, 2], device=device))
    signed = signatures.window_signatures(bitsets.pack(frames, 64), ranges, 3)
    assert as_sets(signed) == [{1, 2, 5}, {1, 3, 7}, {3, 8}]

    def similarities(*query):
        return signatures.minhash_similarities(torch.tensor(query, device=device), signed, 3).tolist()

    assert similarities(1, 2, 3) == pytest.approx([2 / 3, 2 / 3, 1 / 3])
    assert similarities(3) == pytest.approx([0, 1 / 3, 1 / 2])


def test_adaptive_thresholds_by_hand(device):
    # An overlap of 0.8 is 40 words of a union of 110, 80 of 120, and 80 of 220.
    thresholds = signatures.adaptive_thresholds(100, torch.tensor([50, 100, 200], device=device), 0.8)
    assert thresholds.tolist() == pytest.approx([40 / 110, 80 / 120, 80 / 220])
