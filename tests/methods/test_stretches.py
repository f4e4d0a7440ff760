import torch
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.methods.stretches import best_stretches

numbers = st.integers(-5, 5)


@given(st.lists(st.tuples(numbers, numbers, numbers, numbers), min_size=1, max_size=9))
def test_the_best_stretch_is_the_best_of_all(rows):
    gains, links, opening, closing = zip(*rows, strict=True)

    def total(first, last):
        return sum(gains[first : last + 1]) + sum(links[first + 1 : last + 1]) + opening[first] + closing[last]

    columns = torch.tensor(rows, dtype=torch.float32).T[:, None]
    best, first, last = best_stretches(columns[0], columns[1], at_ends=(columns[2], columns[3]))
    assert best == total(first, last) == max(total(a, b) for a in range(len(rows)) for b in range(a, len(rows)))


def test_masks_limit_the_ends(device):
    gains, at = torch.tensor([[9.0, -20, 1, 1, -20, 9]], device=device), torch.arange(6, device=device)[None]
    assert [int(value) for value in best_stretches(gains, may_start=at >= 1, may_stop=at <= 4)] == [2, 2, 3]
