"""The best stretch along each of many lines of a pairwise matrix, without a loop over positions."""

import torch
from torch import Tensor


def best_stretches(
    gains: Tensor,
    links: Tensor | None = None,
    may_start: Tensor | None = None,
    may_stop: Tensor | None = None,
    at_ends: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of (L, T) gains: the largest sum of consecutive ones, and its first and last position, each (L,).

    `links[:, t]` counts as well where a stretch holds both t - 1 and t, and `at_ends` where it starts and where it
    stops. The masks say where it may do so.
    """
    closing = (gains if links is None else gains + links).double().cumsum(1)
    opening = gains - closing
    if at_ends is not None:
        opening, closing = opening + at_ends[0], closing + at_ends[1]
    if may_start is not None:
        opening = opening.masked_fill(~may_start, -torch.inf)
    if may_stop is not None:
        closing = closing.masked_fill(~may_stop, -torch.inf)
    best_opening, starts = opening.cummax(1)
    totals, stops = (closing + best_opening).max(1)
    return totals, starts.gather(1, stops[:, None])[:, 0], stops
