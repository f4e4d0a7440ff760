"""Lays the pictures of a streaming query onto those of a reference, to the frame and to the pixel."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Pair
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.methods.geometric.warps import Warp, is_plausible, pixel_centres, project, whole_frame_near
from vcd_torch.results import Match

# Pictures a second: each of the reference's is compared with the best of the query's around it.
REFERENCE_RATE, QUERY_RATE = 6, 30
_REACH = 4
_MOTION_STEPS = (-3, -2, -1, 1, 2, 3)


class Laid(NamedTuple):
    pictures: Tensor
    """(N, 3, H, W) the query's, in the reference's frame."""
    motion: Tensor
    """(N, 1, H, W) how much they change around each moment."""
    originals: Tensor
    """(N, 3, h, w) the same pictures in the query's own frame."""
    shown: list[range]
    """The query's pictures that each stands for."""
    matrix: Tensor
    """(3, 3) from the reference's frame to the query's."""


class Tape:
    """Holds the query's pictures around the place that the reference has reached."""

    def __init__(self, blocks: Iterator[Tensor]) -> None:
        self._blocks, self._first = blocks, 0
        self._held = next(blocks)

    def lay(self, pictures: Tensor, first: int, match: Match) -> Laid:
        """Onto (N, 3, H, W) pictures of the reference, from number `first` on, along the line of the match."""
        device, count, shape = pictures.device, len(pictures), pictures.shape[2:]
        pace = _pace(match)
        slope, reach = pace * QUERY_RATE / REFERENCE_RATE, round(_REACH * max(1, pace))
        start = query_time(match, first / REFERENCE_RATE) * QUERY_RATE
        held = self._wind(math.floor(start) - 2 * reach, math.ceil(start + slope * count) + 2 * reach)
        start -= self._first

        def around(numbers: Tensor, steps: Sequence[int]) -> Tensor:
            return (numbers[:, None] + torch.tensor(steps, device=device)).clamp(0, len(held) - 1)

        near = around((start + slope * torch.arange(count, device=device)).round().long(), range(-reach, reach + 1))
        wanted = _normalised(pictures[:, 0, ::3, ::3])

        def pick(matrix: Tensor) -> tuple[float, Tensor, Tensor]:
            alike, at = (wanted @ _normalised(seen_through(held[:, 0], matrix, shape, 3)).T).gather(1, near).max(1)
            return float(alike.sum()), near.gather(1, at[:, None])[:, 0], matrix

        # Frames are paired before the warp is refined, or a pan would pass a wrong moment off as a shift.
        given = torch.tensor(match.transform, device=device).view(3, 3)
        guesses = [pick(matrix) for matrix in (given, whole_frame_near(given, least_change=0)) if matrix is not None]
        _, best, matrix = guess = max(guesses, key=lambda guess: guess[0])
        if inside := [at for at in range(count) if match.ref_start <= (first + at) / REFERENCE_RATE < match.ref_end]:
            small = shrink(pictures[:, 0], (shape[0] // 3 + 2, shape[1] // 3 + 2))
            pair = Pair(held[:, 0][best].repeat_interleave(2, 0), small)  # twice each, so that time has no say
            refined, _, _ = register(pair, Run(0, 2, inside[0], inside[-1]), Warp(matrix[None]), None, 3)
            if is_plausible(refined.typical):
                _, best, matrix = max(guess, pick(refined.typical), key=lambda guess: guess[0])

        chosen, nearby = held.index_select(0, best), held[:, 0][around(best, _MOTION_STEPS)]
        motion = torch.maximum(nearby, chosen[:, :1]).amax(1) - torch.minimum(nearby, chosen[:, :1]).amin(1)
        step = math.ceil(slope)
        shown = [range(max(0, at - step), at + step + 1) for at in (self._first + best).tolist()]
        return Laid(
            seen_through(chosen, matrix, shape), seen_through(motion[:, None], matrix, shape), chosen, shown, matrix
        )

    def run_out(self) -> None:
        for _ in self._blocks:
            pass

    def _wind(self, low: int, high: int) -> Tensor:
        """As many of these pictures as there are, and at least one."""
        while True:
            passed = min(max(0, low - self._first), len(self._held) - 1)
            self._held, self._first = self._held[passed:], self._first + passed
            if self._first + len(self._held) > high or (block := next(self._blocks, None)) is None:
                return self._held[: max(1, high + 1 - self._first)]
            self._held = torch.cat([self._held, block])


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


def seen_through(planes: Tensor, matrix: Tensor, shape: Sequence[int], step: int = 1) -> Tensor:
    """(..., h, w) planes of the query at each `step`th pixel of the reference."""
    grid = project(matrix, pixel_centres(*shape, matrix.device)).view(1, *shape, 2)[:, ::step, ::step]
    channels = planes.float().reshape(1, -1, *planes.shape[-2:])
    laid = F.grid_sample(channels, grid, padding_mode="border", align_corners=False)
    return laid.view(*planes.shape[:-2], *laid.shape[2:])


def _normalised(pictures: Tensor) -> Tensor:
    rows = pictures.flatten(1)
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)
