"""Turns the frames of a GPU's decoder into chunks, shrinking several at a time on the device."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.self_test import Unfit
from vcd_torch.video.arrays import ValueRange
from vcd_torch.video.frames import Chunk, View, Views
from vcd_torch.video.sampling import Source, sample
from vcd_torch.video.shrinking import Shrinker

BATCH_VALUES = 1 << 24


class SurfaceSource(Source, Protocol):
    def pixels(self, frame: Any) -> tuple[Tensor, ValueRange]:
        """(C, H, W) upright grey or RGB, and its values of black and of white."""


def sample_surfaces(source: SurfaceSource, views: Views) -> Iterator[Chunk]:
    """As `sample`, with tensors for frames."""
    batches = _Batches(source)
    for chunk in sample(batches, views):
        shrunk = {view: batches.take(view) for view in set(views.values())}
        frames = {name: shrunk[view][upload(chunk.frames[name], shrunk[view].device)] for name, view in views.items()}
        yield replace(chunk, frames=frames)


class _Batches:
    """A source whose frames are places in what `take` gives next."""

    def __init__(self, source: SurfaceSource) -> None:
        self.width = self.height = 0
        self.damage: str | None = None
        self._source = source
        self._kind: tuple[torch.Size, ValueRange] | None = None
        self._views: dict[View, tuple[Shrinker, list[Tensor], list[Tensor]]] = {}
        """For each: the frames that wait, and the batches that are shrunk."""

    def spans(self) -> Iterator[tuple[Any, float]]:
        for span in self._source.spans():
            self.width, self.height = self._source.width, self._source.height
            yield span

    def shrink(self, frame: Any, view: View) -> Any:
        pixels, value_range = self._source.pixels(frame)
        self._kind = self._kind or (pixels.shape, value_range)
        if self._kind != (pixels.shape, value_range):
            raise Unfit("the frames change their size or range")
        if view not in self._views:
            self._views[view] = Shrinker(self.height, self.width, view, value_range, pixels.device), [], []
        _, waiting, shrunk = self._views[view]
        if len(waiting) * pixels.numel() >= BATCH_VALUES:
            self._shrink(view)
        waiting.append(pixels)
        return sum(map(len, shrunk)) + len(waiting) - 1

    def take(self, view: View) -> Tensor:
        """(N, h, w) uint8"""
        frames = torch.cat(shrunk := self._shrink(view))
        shrunk.clear()
        return frames

    def _shrink(self, view: View) -> list[Tensor]:
        shrinker, waiting, shrunk = self._views[view]
        shrunk.append(shrinker(torch.stack(waiting)))
        waiting.clear()
        return shrunk
