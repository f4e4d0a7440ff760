"""Stored points that look like points of the query vote for a reference and a stretch of its time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.index.postings import WIDEST, Nearby
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric import keys
from vcd_torch.methods.geometric.describing import QUERY_VIEW, STORED_VIEW
from vcd_torch.methods.geometric.settings import POINT_RATE

LEAST_STRENGTH = 2.5
_MOST_DIFFERING_SIGNS = 11
_POSTINGS_IN_AN_HOUR = 200_000
_EXACT_POSTINGS = 15 * _POSTINGS_IN_AN_HOUR
_VOTES_PER_GROUP = 48
_STRONG_GROUP = 8.0


def cast_votes(points: Tensors, library: Library, postings: int, widest: int = WIDEST) -> Tensors:
    """One vote (M, ...) for each pair of like points. `points` is as `query_points` gives it."""
    probe, hit = _look_up(points["keys"].flatten(), library, postings, widest)
    variant = probe // points["keys"].shape[2]
    point, mirrored = variant // 2, variant % 2
    # A point that matches all over one reference says little about the time.
    _, owner, repeats = (hit["video"] << 32 | variant).unique(return_inverse=True, return_counts=True)
    ref_dark, ref_level, ref_angle = keys.unpack_shape(hit["key"])
    dark, level, angle = keys.unpack_shape(points["shape"][point])
    reshaped = points["reshaped"][point]
    return {
        "video": hit["video"],
        "mirrored": mirrored,
        "negative": dark ^ ref_dark,
        "reshaped": reshaped,
        "cell": hit["key"] >> keys.CELL_SHIFT,
        "weight": torch.exp(-(hit["distance"] / _MOST_DIFFERING_SIGNS).square()) * repeats[owner] ** -0.25,
        "ref_time": hit["row"] / POINT_RATE,
        "ref_position": hit["position"] / 127.5 - 1,
        "query_time": points["time"][point],
        "query_position": 2 * points["position"][point] - 1,
        "turn": angle - torch.where(mirrored > 0, math.pi - ref_angle, ref_angle),
        "scale": 2 ** ((level - ref_level) / 2) * (STORED_VIEW.area / QUERY_VIEW.area) ** ((1 - reshaped) / 2),
    }


def group_votes(votes: Tensors, query_seconds: float, ref_seconds: float, weak_groups: int) -> Tensors:
    """The best votes (G, K, ...) of the most promising pairs of stretches that long. Empty places have no weight.

    Every strong group is kept, however many references show the same thing, and `weak_groups` more.
    """
    name = votes["video"] << 20 | (votes["ref_time"] / ref_seconds).long()
    name = name << 8 | (votes["query_time"] / query_seconds).long()
    name = name << 3 | votes["mirrored"] << 2 | votes["negative"] << 1 | votes["reshaped"]
    names, group = name.unique(return_inverse=True)
    # Each cell counts once in a group, or a still logo would vote again in every frame.
    order = votes["weight"].argsort(descending=True, stable=True)
    cells, by_cell = (group << 20 | votes["cell"])[order].sort(stable=True)
    order = order[by_cell[F.pad(cells.diff() != 0, (1, 0), value=True)].sort().values]
    totals = torch.zeros(len(names), device=group.device).index_add_(0, group[order], votes["weight"][order])

    count = int(torch.minimum((totals >= _STRONG_GROUP).sum() + weak_groups, (totals >= LEAST_STRENGTH).sum()))
    chosen = totals.sort(descending=True, stable=True).indices[:count]
    members, by_group = group[order].sort(stable=True)
    places = torch.searchsorted(members, chosen)[:, None] + torch.arange(_VOTES_PER_GROUP, device=group.device)
    present = places < torch.searchsorted(members, chosen, right=True)[:, None]
    picked = order[by_group[places.where(present, places[:, :1])]]
    return {name: column[picked] for name, column in votes.items()} | {"weight": votes["weight"][picked] * present}


def _look_up(wanted: Tensor, library: Library, postings: int, widest: int = WIDEST) -> tuple[Tensor, Tensors]:
    """(M,) numbers of the (P,) wanted keys, and the postings that are close to them."""
    # Chance likenesses multiply with the library, so each tenfold beyond an hour must match one more sign.
    most = _MOST_DIFFERING_SIGNS - min(4, round(math.log10(max(1, library.postings / _POSTINGS_IN_AN_HOUR))))
    # In order of key, neighbouring lookups touch the same pages.
    wanted, order = wanted.sort()
    # A small library is read exactly, so that its results do not depend on how it happens to be split into shards.
    limit = widest if library.postings <= _EXACT_POSTINGS else postings
    nearby = Nearby(wanted, limit, lambda sought, stored: keys.code_distance(sought, stored) <= most, widest)
    hits = library.lookup(*keys.cell_range(wanted), nearby)
    probe, columns = order[hits.probe], hits.columns | {"video": hits.video, "row": hits.row}
    columns["distance"] = keys.code_distance(wanted[hits.probe], columns["key"])
    # Later steps break ties by order.
    x, y = columns["position"].long().unbind(1)
    fixed = (probe << 36 | columns["row"].long() << 16 | x << 8 | y).argsort(stable=True)
    return probe[fixed], {name: column[fixed] for name, column in columns.items()}
