"""Looks up the points of queries, and proposes a line wherever a few of the votes agree."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.postings import Cells, Within
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.sound import keys
from vcd_torch.methods.sound.points import QUERY_POINTS, Points, find_points, patches
from vcd_torch.methods.sound.spectrogram import BLOCK

SLOWEST, FASTEST = 0.48, 2.1
MOST_SHIFT = 25
"""Bands, up or down."""

# A patch is described as it was before each of these.
_SPEEDS = (1.0, 1.3, 0.8, 1.8, 0.57)
# For a library of up to so many postings: the signs that name a cell, the cells that are read for a point, and the
# signs in which a vote may differ. Then by how much each changes when the library doubles.
_SMALL_LIBRARY, _LOOKUP, _FOR_A_DOUBLING = 1 << 15, (12, 12, 15), (0.65, 1, -0.3)
_MOST_READ = 128
# Votes are grouped by stretches of the query of this many columns, and lie on a line within this many.
_STRETCH, _TOLERANCE = 8 * BLOCK, 2.5
_NEIGHBOURS = 8
# A stretch has so many lines of each kind, besides strong ones, and so many in one reference.
_WEAK_LINES, _STRONG, _LINES_A_VIDEO = 5, 40.0, 4


class Votes(NamedTuple):
    """Pairs of a query's point and a stored one that is like it. All (V,)."""

    column: Tensor
    video: Tensor
    row: Tensor
    """The column of the reference."""
    shift: Tensor
    """The bands by which the query is higher."""
    weight: Tensor

    def take(self, at: Tensor) -> "Votes":
        return Votes(*(part[at] for part in self))

    @property
    def group(self) -> Tensor:
        """One for each stretch and reference, with room for a column in its lower bits."""
        return (self.column // _STRETCH << 23 | self.video) << 31


def propose_lines(smooth: Tensor, snapshot: Snapshot, codebook: Tensors) -> tuple[Votes, Tensor]:
    """A vote that each line goes through, and its speed, for (T, BANDS) without the first and the last block."""
    votes = _votes(smooth, snapshot, codebook)
    kinds = [_strongest(*lines) for lines in (_unchanged_lines(votes), _lines_at_any_speed(votes))]
    return Votes(*map(torch.cat, zip(*(own for own, _ in kinds), strict=True))), torch.cat([own for _, own in kinds])


def _votes(smooth: Tensor, snapshot: Snapshot, codebook: Tensors) -> Votes:
    found = find_points(smooth[None], QUERY_POINTS)
    is_wanted = found.valid & (found.column >= BLOCK) & (found.column < len(smooth) - BLOCK)
    points = Points(*(part[is_wanted][None] for part in found))
    descriptors = torch.cat([keys.project(patches(smooth[None], points, speed)[0], codebook) for speed in _SPEEDS])
    sought = keys.encode(descriptors, points.band[0].repeat(len(_SPEEDS)))
    doublings = math.log2(max(snapshot.postings / _SMALL_LIBRARY, 1))
    cell_signs, count, farthest = (round(at + by * doublings) for at, by in zip(_LOOKUP, _FOR_A_DOUBLING, strict=True))
    probes, order = keys.probes(descriptors, sought, cell_signs, count).flatten().sort()
    accept = Within(keys.sign_distance, farthest)
    hits = snapshot.nearby(Cells(probes, keys.SIGNS + keys.BAND_BITS - cell_signs, _MOST_READ, accept))
    point, key = order[hits.probe] // count % max(1, points.band.shape[1]), hits.columns["key"]
    weight = farthest + 1.0 - keys.sign_distance(probes[hits.probe], key)
    votes = Votes(
        points.column[0, point], hits.video, hits.row.long(), points.band[0, point] - keys.band_of(key), weight
    )
    kept = (votes.shift.abs() <= MOST_SHIFT).nonzero()[:, 0]
    kept = kept[weight[kept].argsort(descending=True, stable=True)]
    # A pair that was found at several speeds counts once.
    return votes.take(kept[_ranks((key ^ point << 40 ^ hits.video << 20 ^ hits.row)[kept]) == 0])


def _unchanged_lines(votes: Votes) -> tuple[Votes, Tensor]:
    """Most copies keep speed and pitch, and on such a line fewer votes mean something. Each weighs its support."""
    votes = votes.take((votes.shift.abs() <= 1).nonzero()[:, 0])
    diagonal, order = (votes.group + votes.row - votes.column).sort()
    votes = votes.take(order)
    totals = F.pad((votes.weight / (1 + votes.shift.abs())).double().cumsum(0), (1, 0))
    low, high = (torch.searchsorted(diagonal, diagonal + by) for by in (-int(_TOLERANCE), int(_TOLERANCE) + 1))
    support = (totals[high] - totals[low]).float()
    return votes._replace(shift=torch.zeros_like(votes.shift), weight=support), torch.ones_like(support)


def _lines_at_any_speed(votes: Votes) -> tuple[Votes, Tensor]:
    """Each of a vote's neighbours suggests a speed, and those that then lie on the line support it."""

    def around(values: Tensor, at: Tensor) -> Tensor:
        return F.pad(values, (_NEIGHBOURS, _NEIGHBOURS + 1)).unfold(0, 2 * _NEIGHBOURS + 1, 1)[at]

    place, order = (votes.group + votes.row).sort(stable=True)
    votes, is_near = votes.take(order), place.diff() < _STRETCH
    at = (F.pad(is_near, (1, 0)) | F.pad(is_near, (0, 1)))[: len(place)].nonzero()[:, 0]
    rows, columns, shifts = ((around(part, at) - part[at, None]).float() for part in (place, votes.column, votes.shift))
    speeds = rows / columns
    weights = around(votes.weight, at) * ((shifts.abs() <= 1) & (speeds > SLOWEST) & (speeds < FASTEST))
    kept = weights.any(1).nonzero()[:, 0]
    at, rows, columns, shifts, speeds, weights = (part[kept] for part in (at, rows, columns, shifts, speeds, weights))

    agrees = (speeds.nan_to_num(0, 0, 0)[:, :, None] * columns[:, None]).sub_(rows[:, None]).abs_().le_(_TOLERANCE)
    best = ((agrees @ weights[:, :, None])[..., 0] * (weights > 0)).argmax(1)
    weights *= agrees[torch.arange(len(at), device=at.device), best]
    support = weights.sum(1) + votes.weight[at]
    shift = votes.shift[at] + ((weights * shifts).sum(1) / support).round().long()
    speed = (weights * rows * columns).sum(1) / (weights * columns.square()).sum(1)
    return votes.take(at)._replace(shift=shift, weight=support), speed


def _strongest(lines: Votes, speed: Tensor) -> tuple[Votes, Tensor]:
    group, diagonal = lines.group, (lines.row - lines.column) // (BLOCK // 2)
    chosen = lines.weight.argsort(descending=True, stable=True)
    chosen = chosen[_ranks((group + diagonal)[chosen]) == 0]
    chosen = chosen[_ranks(group[chosen]) < _LINES_A_VIDEO]
    chosen = chosen[(_ranks(lines.column[chosen] // _STRETCH) < _WEAK_LINES) | (lines.weight[chosen] >= _STRONG)]
    return lines.take(chosen), speed[chosen]


def _ranks(groups: Tensor) -> Tensor:
    """(N,) how many earlier items are of the same group."""
    ordered, order = groups.sort(stable=True)
    places = torch.arange(len(groups), device=groups.device)
    return torch.empty_like(order).scatter_(0, order, places - torch.searchsorted(ordered, ordered))
