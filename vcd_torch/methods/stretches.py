"""The best stretch along each of many lines of a pairwise matrix, without a loop over positions."""

import torch
from torch import Tensor


def best_stretches(
    gains: Tensor, links: Tensor | None = None, may_start: Tensor | None = None, may_stop: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of (L, T) gains: the largest sum of consecutive ones, and its first and last position, each (L,).

    `links[:, t]` counts as well where a stretch holds both t - 1 and t. The masks say where it may start and stop.
    """
    sums = (gains if links is None else gains + links).double().cumsum(1)
    opening = gains - sums
    if may_start is not None:
        opening = opening.masked_fill(~may_start, -torch.inf)
    if may_stop is not None:
        sums = sums.masked_fill(~may_stop, -torch.inf)
    best_opening, starts = opening.cummax(1)
    totals, stops = (sums + best_opening).max(1)
    return totals, starts.gather(1, stops[:, None])[:, 0], stops
