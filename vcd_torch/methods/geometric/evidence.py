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


def change_evidence(shared: Tensor, query_change: Tensor, ref_change: Tensor) -> Tensor:
    """Up to 3 where both change alike, down to about -1 where they change differently, near 0 where one is still."""
    correlation = shared * (query_change * ref_change + 1e-10).rsqrt()
    motion = torch.minimum(query_change, ref_change)
    return (-torch.log((1.03 - correlation).clamp_min(0.03)) - _CHANCE) * motion / (motion + _NOISE)


def step_evidence(readings: Readings) -> Tensor:
    """(L, T) for the step that leads to each thumbnail."""
    evidence = change_evidence(readings.shared_change, readings.query_change, readings.ref_change)
    # Across a cut, half of the change agrees even if only one side of it is the same.
    alike = readings.inside & (readings.likeness > LEAST_LIKENESS)
    evidence = evidence.where(F.pad(alike[:, 1:] & alike[:, :-1], (1, 0)), evidence.clamp_max(0))
    is_paused = readings.ref_change > 30 * (readings.query_change + _NOISE / 2)
    return evidence - 1.5 * is_paused


def picture_evidence(readings: Readings, least_likeness: float) -> Tensor:
    """(L, T): a little for a likeness, so that a run carries on through still stretches, and much against its lack."""
    excess = readings.likeness - least_likeness
    # A thumbnail with little in it cannot tell much against a copy.
    own = torch.minimum(0.5 * excess, 6 * excess * (4 * readings.ref_energy).clamp(0.3, 1))
    # Where consecutive thumbnails differ much, a close likeness by itself pins down the moment.
    own += 5 * (readings.likeness - 0.8).clamp_min(0) * (readings.ref_change - 0.5).clamp(0, 1)
    # A picture that fits another thumbnail much better comes from another moment: a pause or a jump cut.
    regret = (torch.log((1.03 - readings.likeness) / (1.03 - readings.best_likeness)) - 0.35).clamp_min(0)
    return (own - 3 * regret).masked_fill(~readings.inside, -1e4)
