"""Looks up the points of queries, and proposes a line wherever a few of the votes agree."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.postings import Cells
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.sound import keys
from vcd_torch.methods.sound.points import QUERY_POINTS, Points, find_points, patches
from vcd_torch.methods.sound.spectrogram import BLOCK

SLOWEST, FASTEST = 0.64, 1.65
MOST_SHIFT = 14
"""Bands, up or down."""

_SPEEDS = (1.0, 1.3, 0.8)
_SMALL_LIBRARY = 1 << 15
"""Postings, which the next three are meant for."""
_CELL_SIGNS, _PROBES, _FARTHEST = 12, 12, 15
_MOST_READ = 128
# Votes are grouped by stretches of the query of this many columns.
_STRETCH = 8 * BLOCK
_NEIGHBOURS, _NEAR_COLUMNS, _TOLERANCE = 8, 8 * BLOCK, 2.5
_WEAK_LINES, _STRONG, _LINES_A_VIDEO = 8, 40.0, 4


class Lines(NamedTuple):
    """Ways to lay a reference over a query, each through one pair of moments. All (L,)."""

    column: Tensor
    """Of the query."""
    video: Tensor
    row: Tensor
    """The column of the reference."""
    speed: Tensor
    shift: Tensor
    """The bands by which the query is higher."""


def propose_lines(smooth: Tensor, snapshot: Snapshot, codebook: Tensors) -> Lines:
    """For the (T, BANDS) spectrogram of queries end to end."""
    column, video, row, shift, weight = _votes(smooth, snapshot, codebook)
    # So a vote's neighbours are those of the same stretch for nearby moments of the same reference.
    group = column // _STRETCH * len(snapshot.videos) + video
    order = (group * (1 << 31) + row).argsort(stable=True)
    group, column, video, row, shift, weight = (part[order] for part in (group, column, video, row, shift, weight))

    def around(values: Tensor, at: Tensor) -> Tensor:
        return F.pad(values, (_NEIGHBOURS, _NEIGHBOURS + 1), value=-1).unfold(0, 2 * _NEIGHBOURS + 1, 1)[at]

    is_near = (group.diff() == 0) & (row.diff() < _NEAR_COLUMNS)
    at = (F.pad(is_near, (1, 0)) | F.pad(is_near, (0, 1)))[: len(row)].nonzero()[:, 0]
    rows, columns, shifts = ((around(part, at) - part[at, None]).float() for part in (row, column, shift))
    speeds = rows / columns
    fits = (around(group, at) == group[at, None]) & (shifts.abs() <= 1) & (speeds > SLOWEST) & (speeds < FASTEST)
    kept = fits.any(1).nonzero()[:, 0]
    at, rows, columns, shifts, speeds, fits = (part[kept] for part in (at, rows, columns, shifts, speeds, fits))

    # Each neighbour suggests a speed, and those that then lie on the line support it.
    weights = around(weight, at) * fits
    agrees = (speeds.nan_to_num(0, 0, 0)[:, :, None] * columns[:, None]).sub_(rows[:, None]).abs_().le_(_TOLERANCE)
    best = ((agrees @ weights[:, :, None])[..., 0] * fits).argmax(1)
    weights *= agrees[torch.arange(len(at), device=at.device), best]
    support = weights.sum(1) + weight[at]
    speed = (weights * rows * columns).sum(1) / (weights * columns.square()).sum(1)
    mean_shift = shift[at] + ((weights * shifts).sum(1) / support).round().long()

    chosen = support.argsort(descending=True, stable=True)
    diagonal = (row - column)[at] // _STRETCH
    chosen = chosen[_ranks((group[at] * (1 << 31) + diagonal)[chosen]) == 0]
    chosen = chosen[_ranks(group[at][chosen]) < _LINES_A_VIDEO]
    chosen = chosen[(_ranks(column[at][chosen] // _STRETCH) < _WEAK_LINES) | (support[chosen] >= _STRONG)]
    at = at[chosen]
    return Lines(column[at].double(), video[at], row[at], speed[chosen].double(), mean_shift[chosen])


def _votes(smooth: Tensor, snapshot: Snapshot, codebook: Tensors) -> tuple[Tensor, ...]:
    """The column, video, row, shift and weight of each pair of a query's point and a stored one that is like it."""
    found = find_points(smooth[None], QUERY_POINTS)
    is_wanted = found.valid & (found.column >= BLOCK) & (found.column < len(smooth) - BLOCK)
    points = Points(*(part[is_wanted][None] for part in found))
    descriptors = torch.cat([keys.project(patches(smooth[None], points, speed)[0], codebook) for speed in _SPEEDS])
    sought = keys.encode(descriptors, points.band[0].repeat(len(_SPEEDS)))
    # In a larger library cells are finer, more of them are read, and a vote needs a closer likeness.
    size = math.log2(max(snapshot.postings, _SMALL_LIBRARY) / _SMALL_LIBRARY)
    cell_signs, farthest = round(_CELL_SIGNS + 0.65 * size), _FARTHEST - 0.3 * size
    count = round(_PROBES + size)
    probes, order = keys.probes(descriptors, sought, cell_signs, count).flatten().sort()

    def accept(probe: Tensor, stored: Tensor) -> Tensor:
        return keys.sign_distance(probe, stored) <= int(farthest)

    hits = snapshot.nearby(Cells(probes, keys.SIGNS + keys.BAND_BITS - cell_signs, _MOST_READ, accept))
    point = order[hits.probe] // count % max(1, points.band.shape[1])
    shift = points.band[0, point] - keys.band_of(hits.columns["key"])
    weight = farthest + 1.0 - keys.sign_distance(probes[hits.probe], hits.columns["key"])
    # A pair that was found at several speeds counts once.
    kept = (shift.abs() <= MOST_SHIFT).nonzero()[:, 0]
    kept = kept[weight[kept].argsort(descending=True, stable=True)]
    kept = kept[_ranks((hits.columns["key"] ^ point << 32 ^ hits.video << 8 ^ hits.row)[kept]) == 0]
    return points.column[0, point[kept]], hits.video[kept], hits.row[kept].long(), shift[kept], weight[kept]


def _ranks(groups: Tensor) -> Tensor:
    """(N,) how many earlier items are of the same group."""
    ordered, order = groups.sort(stable=True)
    places = torch.arange(len(groups), device=groups.device)
    return torch.empty_like(order).scatter_(0, order, places - torch.searchsorted(ordered, ordered))
