"""What a method asks of a video, and what it gets."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

# Containers round times to a millisecond, so a frame that starts this soon after a tick counts as shown at it.
TIME_TOLERANCE = 0.002
_WIDEST_ASPECT = 8.0


class View(msgspec.Struct, frozen=True):
    """A stream of small upright frames: frame k shows what is on screen at `k / rate + delay` seconds."""

    rate: float
    area: int
    """Pixels in a frame. The video's aspect is kept, so that a turned or cropped copy is not distorted."""
    colour: bool = False
    """Y, Cb and Cr planes in place of grey."""
    delay: float = 0.0
    """A last chunk that ends before its first tick has the last frame."""
    exact: bool = True
    """If not, the frame before may stand in for a brief one that no other depends on, which then needs no decoding.
    If no view is exact, chunks also pass over the middle of a frame that is held for long."""
    rough: bool = False
    """Whether it can do without deblocking, however large it is."""

    def size(self, aspect: float) -> tuple[int, int]:
        """Height and width of the frames of a video that is `aspect` times as wide as high."""
        aspect = min(max(aspect, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT)
        return max(1, round(math.sqrt(self.area / aspect))), max(1, round(math.sqrt(self.area * aspect)))

    def ticks_before(self, seconds: float) -> int:
        """How many of its frames show one of the video's that starts before `seconds`."""
        return max(0, math.ceil((seconds - self.delay - TIME_TOLERANCE) * self.rate))


Views = Mapping[str, View]
Stretch = tuple[int, int]
"""From and to, in whole seconds, so that every view ticks at its start."""


class Clip(NamedTuple):
    """The seconds of a file that count as a video of their own, whose time begins at `start`."""

    start: float
    end: float


@dataclass(frozen=True)
class Chunk:
    """The frames of every view from `start` to `end`, in seconds from the first frame shown."""

    frames: dict[str, Any]
    """By view: (N, H, W) grey or (N, 3, H, W) colour, as `Pixels` or as a uint8 tensor on a GPU. N is at least 1."""
    start: float
    end: float
    width: int
    height: int
    """The size at which the video is displayed."""
    damage: str | None = None
    """What went wrong in the file so far, where only parts of it could be read."""

    @property
    def aspect(self) -> float:
        return self.width / self.height


def joined_chunks(chunks: Iterable[Chunk], count: int) -> Iterator[Chunk]:
    """Longer chunks, each made of `count` consecutive ones."""
    remaining = iter(chunks)
    while group := list(islice(remaining, count)):
        frames = {name: _joined([chunk.frames[name] for chunk in group]) for name in group[0].frames}
        yield replace(group[-1], frames=frames, start=group[0].start)


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import torch

    return torch.cat(parts)
