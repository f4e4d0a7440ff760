"""The pairwise matrix of a stretch of the query and a stretch of a reference, and what it reads along a line."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import Lens, Warp

# Two textures with less energy than this are both blank, and so alike.
BLANK = 0.01


@dataclass(frozen=True)
class Pair:
    """A window of the query and one reference."""

    pictures: Tensor
    """(N, H, W) uint8"""
    thumbnails: Tensor
    """(M, h, w) uint8, mapped from disk: take a slice before moving it."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.thumbnails.shape[1], self.thumbnails.shape[2]


class Readings(NamedTuple):
    """Along L lines, at T consecutive thumbnails: each (L, T). A step leads from the thumbnail before to this one."""

    inside: Tensor
    likeness: Tensor
    """The correlation of the two pictures."""
    best_likeness: Tensor
    """Of the query's picture with any thumbnail."""
    ref_energy: Tensor
    shared_change: Tensor
    """The product of the two videos' changes over the step."""
    query_change: Tensor
    ref_change: Tensor
    """The energy of each change."""


class Comparison:
    def __init__(self, pair: Pair, pictures: range, thumbnails: range, warp: Warp, mask: Tensor | None = None) -> None:
        """`mask` (h, w) weighs the reference's pixels, on top of leaving out those that the query does not show."""
        self.pair, self.pictures, self.thumbnails, self.warp, self.mask = pair, pictures, thumbnails, warp, mask
        self.device = pair.pictures.device
        lens = Lens(warp.at(torch.arange(pictures.start, pictures.stop, device=self.device)), pair.shape)
        self.visible = (Lens(warp.matrices, pair.shape) if warp.moves else lens).visible().amin(0)
        weight = self.visible if mask is None else self.visible * mask
        self.area = weight.sum().clamp_min(1)
        self.warped = shrink(lens(pair.pictures[pictures.start : pictures.stop]), pair.shape)
        self.stored = pair.thumbnails[thumbnails.start : thumbnails.stop].to(self.device).float()
        texture = Texture(weight)
        # Scaled so that the product of two rows is a mean over the pixels.
        self.query, self.reference = (
            texture(side).flatten(1) * self.area.rsqrt() for side in (self.warped, self.stored)
        )
        self._products, self._query_products = self.query @ self.reference.T, self.query @ self.query.T
        self._query_energy, self._ref_energy = self._query_products.diagonal().clone(), self.reference.square().sum(1)
        self._ref_change = F.pad(self.reference.diff(dim=0).square().sum(1), (1, 0))
        self.likeness = likeness(self._products, self._query_energy[:, None], self._ref_energy)
        self._best_likeness = self.likeness.amax(1)
        misfit = F.pad(1.03 - self.likeness, (0, 0, 1, 1), value=torch.inf)
        shift = torch.where(misfit[2:] < misfit[:-2], 1, -1) * (
            torch.minimum(misfit[2:], misfit[:-2]) < 0.7 * misfit[1:-1]
        )
        self._best_rows = shift + torch.arange(len(pictures), device=self.device)[:, None]

    def locate(self, pictures: Tensor, thumbnails: Tensor, exact: bool = False) -> tuple[Tensor, Tensor]:
        """Rows and columns of the matrix.

        A picture next to the nearest is taken where it is clearly more alike, as happens at cuts and in fast motion,
        unless `exact` is set.
        """
        rows = (pictures.round().long() - self.pictures.start).clamp(0, len(self.pictures) - 1)
        columns = (thumbnails - self.thumbnails.start).clamp(0, len(self.thumbnails) - 1)
        return rows if exact else self._best_rows.take(rows * len(self.thumbnails) + columns), columns

    def read(self, pictures: Tensor, thumbnails: Tensor, exact: bool = False) -> Readings:
        """At (L, T) picture and thumbnail numbers, which may lie outside of the compared stretches."""
        rows, columns = self.locate(pictures, thumbnails, exact)
        inside = (pictures > self.pictures.start - 1) & (pictures < self.pictures.stop)
        inside &= thumbnails - self.thumbnails.start == columns
        earlier_rows, earlier_columns = (torch.cat([at[:, :1], at[:, :-1]], dim=1) for at in (rows, columns))
        count, width = self._products.shape
        now, before = rows * width, earlier_rows * width
        product, energy = self._products.take, self._query_energy.take
        shared = product(now + columns) - product(now + earlier_columns)
        shared += product(before + earlier_columns) - product(before + columns)
        change = energy(rows) + energy(earlier_rows) - 2 * self._query_products.take(rows * count + earlier_rows)
        return Readings(
            inside,
            self.likeness.take(now + columns),
            self._best_likeness.take(rows),
            self._ref_energy.take(columns),
            shared,
            change.clamp_min(0),
            self._ref_change.take(columns),
        )

    @cached_property
    def cuts(self) -> Tensor:
        """(2, N + 1) how clearly the query cuts just before each picture: 0 for not at all, 1 at its two ends.

        The first row measures a jump against the motion before it, the second against that after it.
        """
        jumps = 1 - likeness(self._query_products.diagonal(1), self._query_energy[1:], self._query_energy[:-1])
        jumps = F.pad(jumps, (1, 1))
        # Long enough to hold two jumps of a video that repeats each frame.
        usual = F.pad(jumps, (8, 8)).unfold(0, 8, 1).topk(2).values[:, 1]
        cuts = (jumps - 1.25 * torch.stack([usual[:-9], usual[9:]]) - 0.03).clamp_min(0)
        cuts[:, 0], cuts[:, -1] = self.pictures.start == 0, self.pictures.stop == len(self.pair.pictures)
        return cuts


def likeness(product: Tensor, energy: Tensor, other_energy: Tensor) -> Tensor:
    return (product + BLANK) * (energy + BLANK).rsqrt() * (other_energy + BLANK).rsqrt()
