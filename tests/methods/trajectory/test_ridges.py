import pytest
import torch

from vcd_torch.methods.trajectory.ridges import Ridge, line_gains, strongest_ridges
from vcd_torch.methods.trajectory.similarity import Shelf


def test_gains_along_a_line_by_hand(device):
    def tensor(values):
        return torch.tensor(values, device=device)

    shelf = Shelf(tensor([[0, 12], [12, 36], [36, 42], [42, 54]]), tensor(0), tensor([True, True, True, False]))
    frames = tensor([[0, 12], [12, 30], [36, 42], [42, 54], [54, 60]])
    matrix = torch.eye(5, 4, device=device) * 0.8
    gains = line_gains(matrix, frames, tensor([True, True, True, False, True]), shelf, tensor([0]))[0].tolist()
    floor = 0.1 + 0.5 * 0.8 / 4
    whole, three_quarters_shared, half_as_long, both_still = 0.8 - floor, 0.6 - floor, (0.8 - floor) / 2, 0.02 * 0.3
    assert gains[:4] == pytest.approx([whole, three_quarters_shared, half_as_long, both_still])
    assert gains[4] < -128


def test_parts_of_a_line_are_joined_and_weaker_rivals_dropped():
    parts = [Ridge(9, 0, 100, 0, 50), Ridge(1, 0, 101, 40, 80)]
    rival, other_reference, later, weak = (
        Ridge(5, 0, 300, 10, 40),
        Ridge(4, 1, 7, 0, 50),
        Ridge(3, 0, 100, 200, 250),
        Ridge(1, 2, 0, 0, 9),
    )
    kept = strongest_ridges([weak, later, other_reference, rival, *parts], 2)
    assert kept == [Ridge(9, 0, 100, 0, 80), other_reference, later]
