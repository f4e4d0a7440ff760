"""Notices where nothing moves, and keeps one sharper picture of each such stretch.

Two slides look alike in a thumbnail, and there is no motion to tell them apart.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric.thumbnails import THUMBNAIL_AREA, thumbnail_shape

_SHARPER = 3
STILL_AREA = _SHARPER**2 * THUMBNAIL_AREA
_SHORTEST, _LONG = 3, 8
# In grey levels, for the spot that differs most.
STILL_TOLERANCE, ABRUPT = 8.0, 24.0


def still_shape(aspect: float) -> tuple[int, int]:
    height, width = thumbnail_shape(aspect)
    return _SHARPER * height, _SHARPER * width


def largest_difference(pictures: Tensor, others: Tensor) -> Tensor:
    """(N,) by how much the most changed spot of (N, H, W) pictures differs."""
    return F.avg_pool2d((pictures.float() - others).abs_(), 2, ceil_mode=True).amax((1, 2))


class StillKeeper:
    """Is shown the pictures of a video in order, at the rate of its thumbnails.

    A stretch is kept if it is a shot of its own or a long one; a mere lull in a slow scene is not worth the space.
    """

    def __init__(self) -> None:
        self._stills: list[Tensor] = []
        self._spans: list[tuple[int, int]] = []
        self._anchor: Tensor | None = None
        self._since = self._seen = 0
        self._began_abruptly = True

    def add(self, pictures: Tensor) -> None:
        """(N, H, W) at `still_shape`."""
        if self._anchor is None:
            self._anchor = pictures[0]
        steps = largest_difference(pictures, torch.cat([self._anchor[None], pictures[:-1]])).tolist()
        for picture, step in zip(pictures, steps, strict=True):
            # Small steps can add up, so a picture must also stay close to the first of its stretch.
            if step > STILL_TOLERANCE or largest_difference(picture[None], self._anchor) > STILL_TOLERANCE:
                self._close(step > ABRUPT, _SHORTEST)
                self._anchor, self._since, self._began_abruptly = picture, self._seen, step > ABRUPT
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
