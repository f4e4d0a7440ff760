"""Where nothing moves, an index keeps one sharper frame, and a search decides on that frame alone.

Two slides look alike in a thumbnail, and there is no motion to tell them apart.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.settings import QUERY_RATE
from vcd_torch.methods.geometric.thumbnails import (
    SHARPER,
    THUMBNAIL_AREA,
    Reference,
    Texture,
    agreement,
    blur,
    thumbnail_shape,
)
from vcd_torch.methods.geometric.warps import Sampler

STILL_AREA = SHARPER**2 * THUMBNAIL_AREA
_SHORTEST, _LONG = 3, 8
# In grey levels, for the spot that differs most.
STILL_TOLERANCE, ABRUPT = 8.0, 24.0
_AGREES = 0.65
# A frame with detail in less than this share of it may be a mere logo or caption.
_SPARSE = 0.12
# In pixels: what resampling has cost the query by the time that it is laid on a stored still.
_SOFTENING = 0.7
# The share of the detail that differs at even odds, and the log odds where none does.
_EVEN_ODDS, _BEST_ODDS = 0.04, 4


class Still(NamedTuple):
    """A shot of a query window beside a stored still."""

    reference: Reference
    shot: range
    number: int
    warp: NDArray
    mask: NDArray | None = None
    """(h, w) uint8: the pixels that agree in the track which it is to bear out. Such a still is no match by itself."""
    odds: float = 0.0
    """In log odds, once it has been verified."""

    @property
    def is_match(self) -> bool:
        return self.odds > 0 and self.mask is None

    @property
    def span(self) -> tuple[float, float]:
        """The seconds for which the reference shows it."""
        return tuple(self.reference.still_spans[self.number].tolist())


def still_shape(aspect: float) -> tuple[int, int]:
    height, width = thumbnail_shape(aspect)
    return SHARPER * height, SHARPER * width


def largest_difference(frames: Tensor, others: Tensor) -> Tensor:
    """(N,) by how much the most changed spot of (N, H, W) frames differs."""
    return F.avg_pool2d((frames.float() - others).abs_(), 2, ceil_mode=True).amax((1, 2))


class StillKeeper:
    """Is shown the frames of a video in order, at the rate of its thumbnails.

    A stretch is kept if it is a shot of its own or a long one; a mere lull in a slow scene is not worth the space.
    """

    def __init__(self) -> None:
        self._stills: list[Tensor] = []
        self._spans: list[tuple[int, int]] = []
        self._anchor: Tensor | None = None
        self._since = self._seen = 0
        self._began_abruptly = True

    def add(self, frames: Tensor) -> None:
        """(N, H, W) at `still_shape`."""
        if self._anchor is None:
            self._anchor = frames[0]
        steps = largest_difference(frames, torch.cat([self._anchor[None], frames[:-1]])).tolist()
        for frame, step in zip(frames, steps, strict=True):
            # Small steps can add up, so a frame must also stay close to the first of its stretch.
            if step > STILL_TOLERANCE or largest_difference(frame[None], self._anchor) > STILL_TOLERANCE:
                self._close(step > ABRUPT, _SHORTEST)
                self._anchor, self._since, self._began_abruptly = frame, self._seen, step > ABRUPT
            self._seen += 1

    def finish(self) -> Tensors:
        """`stills` (S, H * W), and `still_spans` (S, 2): from which thumbnail up to which each is shown."""
        self._close(True, min(_SHORTEST, self._seen))
        empty = torch.empty(0, STILL_AREA, dtype=torch.uint8)
        return {
            "stills": torch.cat([empty, *self._stills]),
            "still_spans": torch.tensor(self._spans, dtype=torch.int32).view(-1, 2),
        }

    def _close(self, abruptly: bool, shortest: int) -> None:
        least = shortest if abruptly and self._began_abruptly else _LONG
        if self._anchor is not None and self._seen - self._since >= least and self._anchor.std() > 1:
            self._stills.append(self._anchor.round().byte().view(1, -1).cpu())
            self._spans.append((self._since, self._seen))


def still_shot(frames: NDArray, around: int) -> range | None:
    """The stretch of (N, h, w) frames around one in which nothing moves, if it is a shot of its own.

    A lull in a scene that then goes on is not: it may well be another moment that looks the same.
    """

    def reach(onward: NDArray) -> int | None:
        apart = np.empty(0)
        while len(apart) < len(onward) and np.count_nonzero(apart > STILL_TOLERANCE) < QUERY_RATE:
            more = onward[len(apart) : 4 * len(apart) + 2 * QUERY_RATE]
            apart = np.append(apart, abs(more - frames[around]).max((1, 2)))
        count = int(np.append(apart > STILL_TOLERANCE, True).argmax())
        if not len(beyond := apart[count : count + QUERY_RATE]):
            return count
        # It ends by a cut, which is all there at once as nothing that walks in is, or by a dissolve to something else.
        changes = abs(onward[count : count + 4] - frames[around]).mean((1, 2))
        cuts = beyond[0] > ABRUPT and changes[0] > 0.7 * changes[-1]
        dissolves = len(beyond) == QUERY_RATE and beyond[-3:].min() > 4 * ABRUPT and changes[-1] > STILL_TOLERANCE / 2
        return count if cuts or dissolves else None

    if (after := reach(frames[around:])) is None or (before := reach(frames[around::-1])) is None:
        return None
    shot = range(around + 1 - before, around + after)
    return shot if len(shot) >= min(QUERY_RATE, len(frames)) else None


def verify_stills(frames: Tensor, stills: Tensor, warps: Tensor, masks: Tensor, alone: Tensor) -> tuple[Tensor, Tensor]:
    """(T,) the log odds that (T, J, H, W) frames of one shot show a (T, h, w) still, and the refined (T, 3, 3) warps.

    Only what lies in the `masks` counts, which have the size of thumbnails. A shot that is (T,) `alone` in its video
    needs less detail.
    """
    shape = stills.shape[1], stills.shape[2]
    frames, stills, warps = frames.float().mean(1, keepdim=True), stills[:, None].float(), warps[:, None]
    stills = blur(stills, _SOFTENING) / blur(torch.ones_like(stills[0]), _SOFTENING)
    refined = register(frames, stills, warps, Sampler(warps, shape).visible(), torch.zeros_like(alone), 4)
    # Refining can lead astray where a frame has detail in one corner only, as a slide has.
    both = torch.cat([warps, refined], dim=1)
    sampler = Sampler(both, shape)
    texture = Texture(visible := sampler.visible())
    query = texture(sampler(frames[:, None].expand(-1, 2, -1, -1, -1))[:, :, 0])
    query, reference = (side.view(-1, 1, *shape) for side in (query, texture(stills)))
    same, energy = (part.view_as(visible) for part in agreement(query, reference, 1))
    detail = (energy > 0.1) * visible * F.interpolate(masks[:, None], shape)
    amount = detail.mean((2, 3))
    enough = amount > torch.where(alone[:, None] & (visible.mean((2, 3)) > 0.7), 0.01, _SPARSE)
    differing = 1 - enough * ((same > _AGREES) * detail).mean((2, 3)) / (amount + 1e-9)
    # Some warp lays one short word on almost any other, so the less there is to see, the less may differ.
    allowed = _EVEN_ODDS * torch.where(enough, amount / _SPARSE, 1).clamp(0.4, 1).square()
    odds, best = (_BEST_ODDS * (1 - differing / allowed)).max(1)
    return odds, both.take_along_dim(best[:, None, None, None], 1)[:, 0]
