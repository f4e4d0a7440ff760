"""The pairwise matrix of a stretch of the query and a stretch of a reference, and the evidence along its lines."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import Warp, look_through, visible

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
    shared_change: Tensor
    """The product of the two videos' changes over the step."""
    query_change: Tensor
    ref_change: Tensor
    """The energy of each change."""


class Comparison:
    def __init__(self, pair: Pair, pictures: range, thumbnails: range, warp: Warp, mask: Tensor | None = None) -> None:
        """`mask` (h, w) weighs the reference's pixels, on top of leaving out those that the query does not show."""
        self.pair, self.pictures, self.thumbnails, self.warp, self.mask = pair, pictures, thumbnails, warp, mask
        device = pair.pictures.device
        matrices = warp.at(torch.arange(pictures.start, pictures.stop, device=device))
        self.weight = visible(warp.matrices, pair.shape).amin(0) * (1 if mask is None else mask)
        self.area = self.weight.sum().clamp_min(1)
        texture = Texture(self.weight)
        warped = shrink(look_through(pair.pictures[pictures.start : pictures.stop], matrices, pair.shape), pair.shape)
        stored = pair.thumbnails[thumbnails.start : thumbnails.stop].to(device).float()
        # Scaled so that a product of two rows is a mean over the pixels.
        self.query, self.reference = (texture(side).flatten(1) * self.area.rsqrt() for side in (warped, stored))
        self.products = self.query @ self.reference.T
        self.query_products = self.query @ self.query.T
        self.query_energy, self.ref_energy = self.query_products.diagonal(), self.reference.square().sum(1)
        self.likeness = likeness(self.products, self.query_energy[:, None], self.ref_energy)
        self.ref_change = F.pad(self.reference.diff(dim=0).square().sum(1), (1, 0))

    def read(self, pictures: Tensor, thumbnails: Tensor) -> Readings:
        """At (L, T) picture and thumbnail numbers, which may lie outside of the compared stretches."""
        rows, columns = pictures - self.pictures.start, thumbnails - self.thumbnails.start
        count, width = self.products.shape
        inside = (rows >= 0) & (rows < count) & (columns >= 0) & (columns < width)
        rows, columns = rows.clamp(0, count - 1), columns.clamp(0, width - 1)
        earlier_rows, earlier_columns = (torch.cat([at[:, :1], at[:, :-1]], dim=1) for at in (rows, columns))
        now, before = rows * width, earlier_rows * width
        product = self.products.take
        shared = (
            product(now + columns)
            - product(now + earlier_columns)
            - product(before + columns)
            + product(before + earlier_columns)
        )
        energy = self.query_energy.contiguous().take
        query_change = energy(rows) + energy(earlier_rows) - 2 * self.query_products.take(rows * count + earlier_rows)
        return Readings(
            inside, self.likeness.take(now + columns), shared, query_change.clamp_min(0), self.ref_change.take(columns)
        )


def likeness(product: Tensor, energy: Tensor, other_energy: Tensor) -> Tensor:
    return (product + BLANK) * (energy + BLANK).rsqrt() * (other_energy + BLANK).rsqrt()
