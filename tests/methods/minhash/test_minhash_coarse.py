from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.minhash import plain
from vcd_torch.methods.minhash import bitsets, signatures, windows
from vcd_torch.methods.minhash.cardinality import Cardinalities
from vcd_torch.methods.minhash.settings import SearchSettings
from vcd_torch.methods.minhash.target import target_of


def as_bits(sets, words, device="cpu"):
    width = max(1, *map(len, sets))
    return bitsets.pack(torch.tensor([[*one, *[words] * (width - len(one))] for one in sets], device=device), words)


def as_sets(bits):
    return [{word for word in range(32 * len(lanes)) if lanes[word // 32] >> word % 32 & 1} for lanes in bits.tolist()]


@given(st.lists(st.sets(st.integers(0, 99)), min_size=1, max_size=5), st.integers(1, 101))
def test_bitsets_behave_as_sets(sets, count):
    sets = [*sets, set(range(100)), {31, 32, 63}]
    bits = as_bits(sets, 100)
    assert as_sets(bits) == sets
    assert bitsets.sizes(bits).tolist() == list(map(len, sets))
    assert as_sets(bitsets.smallest(bits, count)) == [plain.smallest(one, count) for one in sets]


@pytest.mark.parametrize("shortest", [1, 5])
def test_unions_of_all_ranges(device, shortest):
    sets = [set(frame) for frame in plain.random_frames(Random(0), 19, 64, 3)]
    spans = [(start, length) for start in range(19) for length in range(shortest, 20 - start)]
    ranges = bitsets.Ranges(*torch.tensor(spans, device=device).T)
    assert as_sets(ranges.unions(as_bits(sets, 64, device))) == [set().union(*sets[a : a + n]) for a, n in spans]


def test_cardinalities_of_all_windows(device):
    random = Random(0)
    frames = [random.choices(range(200), k=random.randint(0, 4)) for _ in range(70)]
    spans = [(start, length) for start in range(70) for length in range(1, 71 - start)]
    expected = torch.tensor([len(set().union(*frames[a : a + n])) for a, n in spans], device=device)
    counter = Cardinalities(plain.features(frames, None, 200, 4)["words"].to(device), 200, 70)
    starts, lengths = torch.tensor(spans, device=device).T
    least, most = counter.bounds(starts, lengths)
    assert counter.exact(starts, lengths).tolist() == expected.tolist()
    assert ((least <= expected) & (expected <= most)).all()
    assert (most - least).float().mean() < 4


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

    target = target_of(plain.library_of(*(plain.features(*video, 150, 6) for video in videos)), 150, g, device)
    form = {name: tensor.to(device) for name, tensor in plain.features(*query, 150, 6).items()}
    expected = [length for video in videos for length in plain.candidate_lengths(*query, *video, settings)]
    assert windows.candidate_lengths(form, target, settings).tolist() == expected
    assert 0 < sum(map(bool, expected)) < 150
