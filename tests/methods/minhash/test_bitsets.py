from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.minhash import plain
from tests.methods.minhash.plain import as_sets
from vcd_torch.methods.minhash import bitsets


def as_bits(sets, words, device="cpu"):
    width = max(1, *map(len, sets))
    return bitsets.pack(torch.tensor([[*one, *[words] * (width - len(one))] for one in sets], device=device), words)


@given(st.lists(st.sets(st.integers(0, 99)), min_size=1, max_size=5), st.integers(1, 101))
def test_bitsets_behave_as_sets(sets, count):
    sets = [*sets, set(range(100)), {31, 32, 63, 64}]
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
