"""Section 3.1: follows Harris corners until their tracks die, and then starts a new sub-shot with new corners."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.features.corners import harris_corners
from vcd_torch.features.tracking import build_pyramid, track
from vcd_torch.methods.trajectory.spans import Spans


@dataclass(frozen=True)
class Trajectories:
    """T steps of P slots. Within a sub-shot, one slot is one trajectory."""

    moves: Tensor
    """(T, P, 2) in pixels, to the right and down."""
    observed: Tensor
    """(T, P) whether the slot's point was followed through this step, to a new picture."""
    begins: Tensor
    """(T,) whether a sub-shot begins with this step."""


def follow_corners(spans: Spans, count: int, survival: float) -> Trajectories:
    """A sub-shot ends with its span, or with the step that leaves no more than the share `survival` of its tracks.

    All spans take their k-th step together, so the loop is as long as the longest span, not as the batch.
    """
    pictures, device = spans.pictures, spans.pictures.device
    # Longest first, so that the spans still running are always the leading ones.
    by_length = sorted(((end - start, start) for start, end in pairwise(spans.cuts)), reverse=True)
    starts = upload([start for _, start in by_length], device)
    moves = torch.zeros(len(pictures) - 1, count, 2, device=device)
    followed = torch.zeros(len(moves), count, dtype=torch.bool, device=device)
    begins = torch.zeros(len(moves), dtype=torch.bool, device=device)

    before = build_pyramid(pictures.index_select(0, starts))
    points, alive = moves[starts], followed[starts]
    too_few = torch.zeros(len(starts), device=device)
    for k in range(by_length[0][0]):
        running = sum(length > k for length, _ in by_length)
        steps, points, alive, too_few = starts[:running] + k, points[:running], alive[:running], too_few[:running]
        before = [level[:running] for level in before]
        over = alive.sum(1) <= too_few
        if not pictures.is_cpu:
            # Corners for every span cost a GPU less than stopping to learn which spans need them.
            corners, real = harris_corners(before[0], count)
            points, alive = corners.where(over[:, None, None], points), real.where(over[:, None], alive)
            too_few, begins[steps] = (survival * alive.sum(1)).where(over, too_few), over
        elif len(ended := over.nonzero()[:, 0]):
            points[ended], alive[ended] = harris_corners(before[0].index_select(0, ended), count)
            too_few[ended] = survival * alive[ended].sum(1)
            begins[steps[ended]] = True
        after = build_pyramid(pictures.index_select(0, steps + 1))
        moved, found = track(before, after, points)
        alive &= found
        moved = moved.where(alive[..., None], points)
        moves[steps], followed[steps] = moved - points, alive
        before, points = after, moved
    return Trajectories(moves, followed & ~spans.repeated[:, None], begins)
