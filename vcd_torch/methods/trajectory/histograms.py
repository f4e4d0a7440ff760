"""Section 3.2: turns each trajectory into a histogram of five codes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.trajectory.subshots import Trajectories

CODES = 5


def behaviour_codes(moves: Tensor, still_radius: float) -> Tensor:
    """Fig. 2, for (..., 2) moves: 0 within the radius, else the quadrant, from 1 at the upper right anticlockwise."""
    left, down = moves[..., 0] < 0, moves[..., 1] > 0
    return (1 + 2 * down + (left ^ down)) * (moves.square().sum(-1) > still_radius**2)


def code_histograms(trajectories: Trajectories, still_radius: float, first: int = 0) -> Tensors:
    """Eq. 1, for S sub-shots whose steps count from `first`. A corner that was lost at once has no histogram.

    Returns `frames` (S, 2), the first picture of each sub-shot and of the next; `histograms` (M, 5); and `owner` (M,),
    the sub-shot of each histogram.
    """
    begins = trajectories.begins
    starts = begins.nonzero()[:, 0]
    codes = F.one_hot(behaviour_codes(trajectories.moves, still_radius), CODES) * trajectories.observed[..., None]
    counts = codes.new_zeros(len(starts), *codes.shape[1:]).index_add_(0, begins.cumsum(0) - 1, codes)
    owner, slot = counts.any(2).nonzero(as_tuple=True)
    counts = counts[owner, slot]
    frames = torch.stack([starts, F.pad(starts[1:], (0, 1), value=len(begins))], dim=1) + first
    return {"frames": frames, "histograms": counts / counts.sum(1, keepdim=True), "owner": owner}
