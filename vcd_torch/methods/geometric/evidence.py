"""How much the readings along a line speak for a copy.

Pictures that look alike prove only that the scene is the same. What proves the moment is that both videos change in
the same way from one thumbnail to the next.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Readings

LEAST_LIKENESS = 0.3
# The energy of a change that coding noise alone can cause.
_NOISE = 0.004
_CHANCE = 0.5


def change_correlation(readings: Readings) -> Tensor:
    return readings.shared_change * (readings.query_change * readings.ref_change + 1e-10).rsqrt()


def step_evidence(readings: Readings) -> Tensor:
    """(L, T): positive where both change alike, negative where they change differently, near 0 where one is still."""
    motion = torch.minimum(readings.query_change, readings.ref_change)
    surprise = -torch.log((1.03 - change_correlation(readings)).clamp_min(0.03)) - _CHANCE
    # Across a cut, half of the change agrees even if only one side of it is the same.
    alike = readings.inside & (readings.likeness > LEAST_LIKENESS)
    counts = F.pad(alike[:, 1:] & alike[:, :-1], (1, 0))
    return torch.where(counts, surprise, surprise.clamp_max(0)) * motion / (motion + _NOISE)


def picture_evidence(readings: Readings) -> Tensor:
    """(L, T): a little for a likeness, so that a run carries on through still stretches, and much against its lack."""
    excess = readings.likeness - LEAST_LIKENESS
    return torch.minimum(0.5 * excess, 6 * excess).masked_fill(~readings.inside, -1e3)
