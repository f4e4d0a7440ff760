"""Sections 3.1 and 3.2: follows Harris corners through sub-shots, and turns each trajectory into a histogram.

The stream is first cut where it changes most, into spans that can all be tracked at once. Step t leads from frame t to
frame t + 1. A cut depends only on the frames around it, so a copy is cut where its source is, wherever the copy begins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.features.insets import find_insets
from vcd_torch.features.tracking import build_pyramid, harris_corners, track
from vcd_torch.index.shard import Tensors

# Frames are compared at a quarter of their size, where noise has averaged out.
_SHRINK = 4
# Two moving sums over this many steps. They cancel the beat that 15, 20, 24 or 25 frames a second leave at 30.
_SMOOTHING = 6
# A frame that was repeated before encoding still changes a little.
_REPEAT = 0.25
CODES = 5
_INSET_SECONDS, _CLEAR_INSET = 2, 2.2


@dataclass(frozen=True)
class Spans:
    frames: Tensor
    """(T + 1, H, W): the last one is also the first of the next batch."""
    repeated: Tensor
    """(T,) the steps that show nothing new."""
    first: int
    """The number of the first frame in its video."""
    cuts: list[int]
    """From 0 to T: span i holds the steps from `cuts[i]` up to `cuts[i + 1]`."""


def enlarged_inset(frames: Tensor, rate: int) -> Tensor | None:
    """The clearest inset of (N, H, W) frames at their own size, if any is clear."""
    if len(frames) < (span := _INSET_SECONDS * rate):
        return None
    boxes, clarity = find_insets(frames.unfold(0, span, span // 2)[..., :: max(1, rate // 2)].movedim(3, 1))
    if clarity.max() < _CLEAR_INSET:
        return None
    height, width = frames.shape[1:]
    left, top, right, bottom = (
        round(edge * side) for edge, side in zip(boxes[clarity.argmax()].tolist(), (width, height) * 2, strict=True)
    )
    inside = frames[None, :, top + 1 : bottom - 1, left + 1 : right - 1]
    return F.interpolate(inside.float(), (height, width), mode="bilinear")[0].round_().byte()


def is_inset(piece: Tensors) -> bool:
    """Fingerprints that were saved by releases before 0.5 have none."""
    return bool(piece.get("inset", False))


def changes(frames: Tensor) -> Tensor:
    """(N - 1,) the mean absolute difference between consecutive (N, H, W) uint8 frames."""
    sums = frames
    for dim in (1, 2):
        # Adding slices of integers takes a fraction of the time and memory that pooling a float copy would.
        first, *others = sums.unfold(dim, _SHRINK, _SHRINK).unbind(-1)
        sums = sum(others, first.short())
    return sums.diff(dim=0).abs_().float().mean((1, 2)) / _SHRINK**2


def repeats(change: Tensor) -> Tensor:
    """(T,) whether a step only shows a frame again, as when a video has fewer than are sampled."""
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
        # Whether one of the last steps is a peak depends on frames yet to come.
        certain = steps if batch is None else max(0, steps - reach)
        cuts = [0]
        for step, is_peak in enumerate(peaks(change, radius)[past : past + certain].tolist(), 1):
            if is_peak or step - cuts[-1] == longest or step == steps:
                cuts.append(step)
        if last := cuts[-1]:
            yield Spans(held[: last + 1], repeats(change)[past : past + last], first, cuts)
            held, first = held[last:], first + last
            change, past = change[max(0, past + last - reach) :], min(reach, past + last)


@dataclass(frozen=True)
class Trajectories:
    """T steps of P slots. Within a sub-shot, one slot is one trajectory."""

    moves: Tensor
    """(T, P, 2) in pixels, to the right and down."""
    observed: Tensor
    """(T, P) whether the slot's point was followed through this step, to a new frame."""
    begins: Tensor
    """(T,) whether a sub-shot begins with this step."""


def follow_corners(spans: Spans, count: int, survival: float) -> Trajectories:
    """A sub-shot ends with its span, or with the step that leaves no more than the share `survival` of its tracks.

    All spans take their k-th step together, so the loop is as long as the longest span, not as the batch.
    """
    frames, device = spans.frames, spans.frames.device
    # Longest first, so that the spans still running are always the leading ones.
    by_length = sorted(((end - start, start) for start, end in pairwise(spans.cuts)), reverse=True)
    starts = upload([start for _, start in by_length], device)
    moves = torch.zeros(len(frames) - 1, count, 2, device=device)
    followed = torch.zeros(len(moves), count, dtype=torch.bool, device=device)
    begins = torch.zeros(len(moves), dtype=torch.bool, device=device)

    before = build_pyramid(frames.index_select(0, starts))
    points, alive = moves[starts], followed[starts]
    too_few = torch.zeros(len(starts), device=device)
    for k in range(by_length[0][0]):
        running = sum(length > k for length, _ in by_length)
        steps, points, alive, too_few = starts[:running] + k, points[:running], alive[:running], too_few[:running]
        before = [level[:running] for level in before]
        over = alive.sum(1) <= too_few
        if not frames.is_cpu:
            # Corners for every span cost a GPU less than stopping to learn which spans need them.
            corners, real = harris_corners(before[0], count)
            points, alive = corners.where(over[:, None, None], points), real.where(over[:, None], alive)
            too_few, begins[steps] = (survival * alive.sum(1)).where(over, too_few), over
        elif len(ended := over.nonzero()[:, 0]):
            points[ended], alive[ended] = harris_corners(before[0].index_select(0, ended), count)
            too_few[ended] = survival * alive[ended].sum(1)
            begins[steps[ended]] = True
        after = build_pyramid(frames.index_select(0, steps + 1))
        moved, found = track(before, after, points)
        alive &= found
        moved = moved.where(alive[..., None], points)
        moves[steps], followed[steps] = moved - points, alive
        before, points = after, moved
    return Trajectories(moves, followed & ~spans.repeated[:, None], begins)


def behaviour_codes(moves: Tensor, still_radius: float) -> Tensor:
    """Fig. 2, for (..., 2) moves: 0 within the radius, else the quadrant, from 1 at the upper right anticlockwise."""
    left, down = moves[..., 0] < 0, moves[..., 1] > 0
    return (1 + 2 * down + (left ^ down)) * (moves.square().sum(-1) > still_radius**2)


def code_histograms(trajectories: Trajectories, still_radius: float, first: int = 0) -> Tensors:
    """Eq. 1, for S sub-shots whose steps count from `first`. A corner that was lost at once has no histogram.

    Returns `frames` (S, 2), the first frame of each sub-shot and of the next; `histograms` (M, 5); and `owner` (M,),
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
