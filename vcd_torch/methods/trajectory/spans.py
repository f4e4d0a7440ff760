"""Cuts a stream of pictures where they change most, into spans that can all be tracked at once.

Step t leads from picture t to picture t + 1. A cut depends only on the pictures around it, so a copy is cut where its
source is, wherever the copy begins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor

# Pictures are compared at a quarter of their size, where noise has averaged out.
_SHRINK = 4
# Two moving sums over this many steps. They cancel the beat that 15, 20, 24 or 25 frames a second leave at 30.
_SMOOTHING = 6
# A picture that was repeated before encoding still changes a little.
_REPEAT = 0.25


@dataclass(frozen=True)
class Spans:
    pictures: Tensor
    """(T + 1, H, W): the last one is also the first of the next batch."""
    repeated: Tensor
    """(T,) the steps that show nothing new."""
    first: int
    """The number of the first picture in its video."""
    cuts: list[int]
    """From 0 to T: span i holds the steps from `cuts[i]` up to `cuts[i + 1]`."""


def changes(pictures: Tensor) -> Tensor:
    """(N - 1,) the mean absolute difference between consecutive (N, H, W) uint8 pictures."""
    sums = pictures
    for dim in (1, 2):
        # Adding slices of integers takes a fraction of the time and memory that pooling a float copy would.
        first, *others = sums.unfold(dim, _SHRINK, _SHRINK).unbind(-1)
        sums = sum(others, first.short())
    return sums.diff(dim=0).abs_().float().mean((1, 2)) / _SHRINK**2


def repeats(change: Tensor) -> Tensor:
    """(T,) whether a step only shows a picture again, as when a video has fewer frames than are sampled."""
    padded = F.pad(change, (1, 1))
    return change <= _REPEAT * torch.minimum(padded[:-2], padded[2:])


def peaks(change: Tensor, radius: int) -> Tensor:
    """(T,) whether the smoothed change of a step exceeds that of the `radius` steps before, and is no less than that
    of those after."""
    if radius == 0 or len(change) == 0:
        return torch.zeros_like(change, dtype=torch.bool)
    smooth = F.pad(change.double(), (_SMOOTHING - 1, _SMOOTHING - 1))
    for _ in range(2):
        smooth = smooth.unfold(0, _SMOOTHING, 1).sum(1)
    around = F.pad(smooth, (radius, radius)).unfold(0, radius, 1).amax(1)
    return (smooth > around[: len(smooth)]) & (smooth >= around[radius + 1 :])


def cut_spans(batches: Iterable[Tensor], radius: int, longest: int) -> Iterator[Spans]:
    """Spans of (N, H, W) batches that end with a peak of change or after `longest` steps, whatever the batch size."""
    reach = radius + _SMOOTHING - 1
    held: Tensor | None = None
    # `change` covers the steps of `held`, after `past` earlier ones that are kept for comparison.
    first = past = 0
    for batch in chain(batches, [None]):
        if held is None:
            if batch is None:
                return
            held, change = batch, changes(batch)
        elif batch is not None:
            held = torch.cat([held, batch])
            change = torch.cat([change, changes(held[-len(batch) - 1 :])])
        steps = len(held) - 1
        # Whether one of the last steps is a peak depends on pictures yet to come.
        certain = steps if batch is None else max(0, steps - reach)
        cuts = [0]
        for step, is_peak in enumerate(peaks(change, radius)[past : past + certain].tolist(), 1):
            if is_peak or step - cuts[-1] == longest or step == steps:
                cuts.append(step)
        if last := cuts[-1]:
            yield Spans(held[: last + 1], repeats(change)[past : past + last], first, cuts)
            held, first = held[last:], first + last
            change, past = change[max(0, past + last - reach) :], min(reach, past + last)
