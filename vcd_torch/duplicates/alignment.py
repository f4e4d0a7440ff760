"""Aligns a streaming query with a reference, to the frame and to the pixel."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.methods.geometric.warps import Sampler, is_plausible, pixel_centres, project, whole_frame_near
from vcd_torch.results import Match, Video

# Frames a second: each of the reference's is compared with the best of the query's around it.
REFERENCE_RATE, QUERY_RATE = 6, 30
_REACH, _REGISTERED = 4, 8
_LOOSE_ENDS = 0.2
# A match whose warp is this close to that of frame on frame, and fits worse, needs no refining.
_CLOSE = 0.02
# In seconds.
_LEAST_DRIFT, _LONG_ENOUGH_FOR_A_PACE = 0.15, 120
_MOTION_STEPS = (-3, -2, -1, 1, 2, 3)


class Aligned(NamedTuple):
    frames: Tensor
    """(N, 3, H, W) the query's, warped onto the reference's."""
    motion: Tensor
    """(N, 1, H, W) how much they change around each moment."""
    originals: Tensor
    """(N, 3, h, w) the same before warping."""
    shown: list[range]
    """The query's frames that each stands for."""
    matrix: Tensor
    """(3, 3) the homography from the reference to the query."""


class FrameBuffer:
    """Holds the query's frames around the place that the reference has reached."""

    def __init__(self, blocks: Iterator[Tensor]) -> None:
        self._blocks, self._first = blocks, 0
        self._held = next(blocks)

    def align(self, frames: Tensor, first: int, match: Match) -> Aligned:
        """With (N, 3, H, W) frames of the reference, from number `first` on, along the line of the match."""
        device, count, shape = frames.device, len(frames), frames.shape[2:]
        pace = _pace(match)
        slope, reach = pace * QUERY_RATE / REFERENCE_RATE, round(_REACH * max(1, pace))
        start = query_time(match, first / REFERENCE_RATE) * QUERY_RATE
        held = self._advance(math.floor(start) - 2 * reach, math.ceil(start + slope * count) + 2 * reach)
        start -= self._first

        def around(numbers: Tensor, steps: Sequence[int]) -> Tensor:
            return (numbers[:, None] + torch.tensor(steps, device=device)).clamp(0, len(held) - 1)

        near = around((start + slope * torch.arange(count, device=device)).round().long(), range(-reach, reach + 1))
        wanted, luma = _normalised(frames[:, 0, ::3, ::3]), held[:, 0].float()

        def pick(matrix: Tensor) -> tuple[float, Tensor, Tensor]:
            alike, at = (wanted @ _normalised(warped(luma, matrix, shape, 3)).T).gather(1, near).max(1)
            return float(alike.sum()), near.gather(1, at[:, None])[:, 0], matrix

        # Frames are paired before the warp is refined, or a pan would pass a wrong moment off as a shift.
        given = np.reshape(match.transform, (3, 3))
        guesses = [pick(frames.new_tensor(matrix)) for matrix in (given, whole_frame_near(given)) if matrix is not None]
        _, best, matrix = guess = max(guesses, key=lambda guess: guess[0])
        inside = [at for at in range(count) if match.ref_start <= (first + at) / REFERENCE_RATE < match.ref_end]
        if inside and not (guess is guesses[-1] and len(guesses) > 1 and np.allclose(given, matrix.cpu(), atol=_CLOSE)):
            refined = _refined(matrix, frames[inside, 0], luma[best[inside]])
            _, best, matrix = max(guess, pick(refined), key=lambda guess: guess[0])

        chosen, nearby = held.index_select(0, best), held[:, 0][around(best, _MOTION_STEPS)]
        motion = torch.maximum(nearby, chosen[:, :1]).amax(1) - torch.minimum(nearby, chosen[:, :1]).amin(1)
        step = math.ceil(slope)
        shown = [range(max(0, at - step), at + step + 1) for at in (self._first + best).tolist()]
        return Aligned(warped(chosen, matrix, shape), warped(motion[:, None], matrix, shape), chosen, shown, matrix)

    def run_out(self) -> None:
        for _ in self._blocks:
            pass

    def _advance(self, low: int, high: int) -> Tensor:
        """As many of these frames as there are, and at least one."""
        while True:
            passed = min(max(0, low - self._first), len(self._held) - 1)
            self._held, self._first = self._held[passed:], self._first + passed
            if self._first + len(self._held) > high or (block := next(self._blocks, None)) is None:
                return self._held[: max(1, high + 1 - self._first)]
            self._held = torch.cat([self._held, block])


def _refined(matrix: Tensor, frames: Tensor, others: Tensor) -> Tensor:
    """The (3, 3) homography that better maps the reference's (N, H, W) frames onto the query's (N, h, w)."""
    shape, step = (frames.shape[1] // 3 + 2, frames.shape[2] // 3 + 2), -(-len(frames) // _REGISTERED)
    small, others = shrink(frames[None, ::step], shape), others[None, ::step]
    warps = matrix.expand(*small.shape[:2], 3, 3)
    rigid = torch.zeros(1, dtype=torch.bool, device=matrix.device)
    refined = register(others, small, warps, Sampler(warps[:, :1], shape).visible(), rigid, 3)[0, 0]
    return refined if is_plausible(refined.cpu().numpy()) else matrix


def in_step(matches: Sequence[Match]) -> list[Match]:
    """The longest matches that play forwards and follow one another in both videos, in order of time."""
    chain: list[Match] = []
    for match in sorted(matches, key=lambda match: match.ref_start - match.ref_end):
        if not match.reversed and all(_precedes(match, other) or _precedes(other, match) for other in chain):
            chain.append(match)
    return sorted(chain, key=lambda match: match.ref_start)


def _precedes(one: Match, other: Match) -> bool:
    return one.ref_end < other.ref_start + 0.5 and one.query_end < other.query_start + 0.5


def end_to_end(match: Match, reference: Video, query: Video) -> Match:
    """Where little moves, a match's ends are loose. If both videos last as long, that is no change of speed."""
    ends = match.ref_start, match.query_start, reference.duration - match.ref_end, query.duration - match.query_end
    is_whole = max(ends) < _LOOSE_ENDS * reference.duration and abs(reference.duration - query.duration) < _LEAST_DRIFT
    if not (is_whole and is_retimed(match)):
        return match
    end = min(reference.duration, query.duration)
    return replace(
        match,
        ref_start=0.0,
        query_start=0.0,
        ref_end=end,
        query_end=end,
        speed=1.0,
        ref_coverage=1.0,
        query_coverage=1.0,
    )


def is_retimed(match: Match) -> bool:
    """Whether the two drift apart by more than the ends of a match may be off."""
    return abs(_pace(match) - 1) > max(0.005, _LEAST_DRIFT / max(match.ref_end - match.ref_start, 1e-3))


def offset(match: Match) -> float:
    """By how many seconds the query is later than the reference, in the middle of the match."""
    return (match.query_start + match.query_end - match.ref_start - match.ref_end) / 2


def time_maps(matches: Sequence[Match], retimed: bool) -> list[Callable[[float], float]]:
    """From the reference's time to the query's. An editor that changes the speed may leave the sound as it was."""
    borders = [(one.ref_end + other.ref_start) / 2 for one, other in pairwise(matches)]

    def along(time: float) -> float:
        match = matches[bisect_right(borders, time)]
        if retimed or match.ref_end - match.ref_start > _LONG_ENOUGH_FOR_A_PACE:
            return query_time(match, time)
        return time + offset(match)

    return [along, lambda time: time] if retimed else [along]


def query_time(match: Match, ref_time: float) -> float:
    return match.query_start + _pace(match) * (ref_time - match.ref_start)


def _pace(match: Match) -> float:
    """Seconds of the query to one of the reference, from end to end."""
    return (match.query_end - match.query_start) / max(match.ref_end - match.ref_start, 1e-3)


def shared_pixels(matrix: Tensor, shape: Sequence[int], rim: int) -> Tensor:
    """(H, W) the pixels that the other frame shows too, with `rim` pixels to spare; a negative rim adds to them."""
    inside = (project(matrix, pixel_centres(*shape, matrix.device)).abs().amax(1).view(1, *shape) < 1).float()
    share = F.avg_pool2d(inside, 1 + 2 * abs(rim), 1, abs(rim))[0]
    return share > (0.999 if rim > 0 else 0)


def warped(planes: Tensor, matrix: Tensor, shape: Sequence[int], step: int = 1) -> Tensor:
    """(..., h, w) planes of the query at each `step`th pixel of the reference."""
    if (moved := _rearranged(planes, matrix)) is not None and moved.shape[-2:] == tuple(shape):
        return moved[..., ::step, ::step].float().contiguous()
    centres = pixel_centres(*shape, matrix.device).view(*shape, 2)[::step, ::step]
    grid = project(matrix, centres.flatten(0, 1)).view(1, *centres.shape)
    channels = planes.float().reshape(1, -1, *planes.shape[-2:])
    samples = F.grid_sample(channels, grid, padding_mode="border", align_corners=False)
    return samples.view(*planes.shape[:-2], *samples.shape[2:])


def _rearranged(planes: Tensor, matrix: Tensor) -> Tensor | None:
    """For a warp that lays frame on frame, and so only mirrors or turns it."""
    (a, b, x), (c, d, y), last = matrix.tolist()
    if [x, y, *last] != [0, 0, 0, 0, 1] or [abs(a), abs(b), abs(c), abs(d)] not in ([1, 0, 0, 1], [0, 1, 1, 0]):
        return None
    flipped = [axis for axis, sign in ((-1, a + b), (-2, c + d)) if sign < 0]
    planes = planes.flip(flipped) if flipped else planes
    return planes.mT if b else planes


def _normalised(frames: Tensor) -> Tensor:
    rows = frames.flatten(1)
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)
