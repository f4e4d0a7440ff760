"""Cuts a query into overlapping windows, so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric.settings import QUERY_RATE
from vcd_torch.methods.geometric.thumbnails import SHAPE, shrink
from vcd_torch.methods.geometric.warps import pixel_centres

WINDOW_SECONDS, OVERLAP_SECONDS = 128, 6
FRAME_SHAPE = (72, 128)
"""That of all frames in a batch: upright ones are transposed, and others stretched."""
CLEAR_CUT = 2.5
# Long enough to hold two jumps of a video that repeats each frame.
_USUAL_MOTION = 8

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in cells of `Window.coarse`."""
Span = tuple[float, float, Box]
"""From and to which frame, and where in it."""


@dataclass(eq=False)
class Window:
    start: float
    """In seconds of the query. All other times in a window count from here."""
    before: float
    """Where the window before ended."""
    aspect: float
    frames: Tensor
    """(N, H, W) uint8, at `QUERY_RATE` and in `FRAME_SHAPE`."""
    pieces: list[tuple[int, Tensors]]
    """Those of the fingerprint whose points are looked up in this window, each with the second at which it begins."""
    is_last: bool
    coarse: NDArray = field(init=False)
    """(N, h, w) int16: the frames at the size of thumbnails, on the host."""
    _cuts: dict[Box, NDArray] = field(default_factory=dict)

    @property
    def is_upright(self) -> bool:
        return self.aspect < 1

    @cached_property
    def length(self) -> int:
        return len(self.frames)

    def goes_on_from(self, end: float, frame: float) -> bool:
        """Whether nothing lies between a second of the window before and a frame of this one, but a held frame."""
        skipped = max(0.0, self.start - self.before)
        return self.start + frame / QUERY_RATE - skipped < end + 0.3

    def within(self, box: Box) -> NDArray:
        left, top, right, bottom = box
        return self.coarse[:, top:bottom, left:right]

    def cuts(self, box: Box) -> NDArray:
        """(2, N + 1) how clearly the box cuts just before each frame, from 0 to `CLEAR_CUT`, which its two ends have.

        The first row measures a jump against the motion after it, and the second against that before it.
        """
        if box not in self._cuts:
            jumps = np.ones(self.length + 1 + 2 * _USUAL_MOTION, np.float32)
            own = jumps[_USUAL_MOTION:-_USUAL_MOTION]
            own[1:-1] += abs(np.diff(self.within(box), axis=0)).mean((1, 2), np.float32)
            usual = np.sort(sliding_window_view(jumps, _USUAL_MOTION))[:, -2]
            cuts = np.log(own / np.array([usual[_USUAL_MOTION + 1 :], usual[: -_USUAL_MOTION - 1]])).clip(0, CLEAR_CUT)
            cuts[:, [0, -1]] = CLEAR_CUT
            self._cuts[box] = cuts
        return self._cuts[box]


def box_of(warp: NDArray) -> Box:
    """The cells of the query that a warp lays the reference on; at least one."""
    (a, b, x), (c, d, y), _ = warp.tolist()
    (left, right), (top, bottom) = _cells(x, abs(a) + abs(b), SHAPE[1]), _cells(y, abs(c) + abs(d), SHAPE[0])
    return left, top, right, bottom


def _cells(centre: float, reach: float, size: int) -> tuple[int, int]:
    low = min(max(round((centre - reach + 1) * size / 2), 0), size - 1)
    return low, min(max(round((centre + reach + 1) * size / 2), low + 1), size)


def cells_of(warp: NDArray) -> NDArray:
    """(2, h, w) the x and y, in cells of the query, at which a warp lays each pixel of a thumbnail."""
    mapped = warp[:, :2] @ pixel_centres(*SHAPE, CPU).numpy().T + warp[:, 2:]
    return ((mapped[:2] / np.maximum(mapped[2], 0.05) + 1) * [[SHAPE[1] / 2], [SHAPE[0] / 2]]).reshape(2, *SHAPE)


@lru_cache(4096)  # each round asks again for every seed
def same_place(one: Box, other: Box) -> bool:
    """False for two copies side by side, and for one inside the other."""
    width, height = (min(one[at + 2], other[at + 2]) - max(one[at], other[at]) for at in (0, 1))
    larger = max((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    return width > 0 and width * height > 0.45 * larger


def lies_in(frame: int, box: Box, spans: Iterable[Span]) -> bool:
    return any(start < frame < end and same_place(other, box) for start, end, other in spans)


def windows(pieces: Iterable[Tensors]) -> Iterator[Window]:
    """Over the pieces of a query's fingerprint. A window also ends where the pieces pass over a frame that is held."""
    frames: list[Tensor] = []
    held: list[tuple[int, Tensors]] = []
    start = end = aspect = before = 0.0
    for piece in pieces:
        ((until, shape),), own = piece["extent"].tolist(), piece["pictures"]
        begins = round(until - len(own) / QUERY_RATE)
        if held and (begins > end + 1 or end - start >= WINDOW_SECONDS):
            yield (window := Window(start, before, aspect, torch.cat(frames), held, is_last=False))
            frames = [] if begins > end + 1 else [window.frames[-OVERLAP_SECONDS * QUERY_RATE :].clone()]
            start, before, held = begins - OVERLAP_SECONDS * len(frames), end, []
        end, aspect, own = until, shape, own.mT if shape < 1 else own
        frames.append(own if own.shape[1:] == FRAME_SHAPE else shrink(own, FRAME_SHAPE).round_().byte())
        held.append((begins, {name: part for name, part in piece.items() if name != "pictures"}))
    if held:
        yield Window(start, before, aspect, torch.cat(frames), held, is_last=True)
