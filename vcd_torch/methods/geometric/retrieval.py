"""Finds candidates for a batch of query windows: like points vote, and groups of votes agree on an affine map."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import download, upload
from vcd_torch.index.postings import Nearby, Within
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.geometric import keys
from vcd_torch.methods.geometric.extraction import QUERY_VIEW, REFRESH_SECONDS, STORED_VIEW, reshaped_aspect
from vcd_torch.methods.geometric.settings import POINT_RATE
from vcd_torch.methods.geometric.thumbnails import Tone

LEAST_STRENGTH = 1.6
# Most copies keep their tone and stay upright, as most chance agreements do not. Others must be stronger by this much.
_UNUSUAL = 1.1
# Many copies fill the frame, while chance rarely puts like points in the same place. Such a vote gains this much.
_IN_PLACE = 1.3
_MOST_DIFFERING_SIGNS = 11
_POSTINGS_IN_AN_HOUR = 200_000
# Up to here each shard is read as if it were the only one, so that results do not depend on how an index is split.
_SMALL_LIBRARY = 15 * _POSTINGS_IN_AN_HOUR
# Seconds of the query and of the reference: short ones for short copies, long ones to pool the votes of faint ones.
_STRETCHES = ((2, REFRESH_SECONDS), (8, 4 * REFRESH_SECONDS))
# These bound the work for a second of query, whatever the library holds.
_VOTES_A_PROBE, _GROUPS_A_STRETCH, _VOTES_A_GROUP = 16, 12, 32
_GROUPS_AT_ONCE = 1 << 14
MOST_WINDOWS = 1 << 8
"""What the name of a group has room for."""

Preference = Callable[[NDArray, NDArray], NDArray]
"""Given (G,) windows, in rising order, and references, by how much to multiply their votes; 0 rules a pair out."""


class Candidate(NamedTuple):
    """A moment of a query window that may show a moment of a reference."""

    video: int
    tone: Tone
    strength: float
    """The summed weight of the votes that agree, less what an unusual map costs."""
    time: float
    ref_time: float
    centre: tuple[float, float]
    """Of the agreeing points, in the query's frame."""
    warp: NDArray
    """(3, 3) from the reference's frame to the query's. Both frames span -1 to 1."""


def find_candidates(
    points: Tensors, aspects: Sequence[float], snapshot: Snapshot, postings: int, breadth: int, prefer: Preference
) -> list[list[Candidate]]:
    """For each window. `points` is as `query_points` gives it, with a column `window`; `breadth` scales all bounds."""
    found: list[list[Candidate]] = [[] for _ in aspects]
    votes = _cast_votes(points, snapshot, postings * breadth, _VOTES_A_PROBE * breadth)
    if not len(votes["weight"]):
        return found
    groups = _Groups(votes, points)
    # In a large library nearly all groups are single votes, and it pays to wait once more and leave those behind.
    totals = groups.totals(only_strong=snapshot.postings > _SMALL_LIBRARY)
    chosen, window, video = _choose(totals, _GROUPS_A_STRETCH * breadth, prefer)
    if not len(chosen):
        return found
    seen = np.array([(aspect, reshaped_aspect(aspect)) for aspect in aspects])[window]
    shapes = np.column_stack([seen, [snapshot.videos[ref].aspect for ref in video.tolist()]]).astype(np.float32)
    batches = (upload(column, votes["weight"].device).split(_GROUPS_AT_ONCE) for column in (chosen, shapes))
    (fits,) = download(torch.cat([_fit(groups.members(some), own) for some, own in zip(*batches, strict=True)]))
    kept = fits[:, 2] >= LEAST_STRENGTH
    warps = np.zeros((len(fits := fits[kept]), 3, 3))
    warps[:, :2], warps[:, 2, 2] = fits[:, 7:].reshape(-1, 2, 3), 1
    rows = zip(window[kept].tolist(), video[kept].tolist(), fits[:, :7].tolist(), warps, strict=True)
    for at, ref, (negative, drawn, strength, time, ref_time, x, y), warp in rows:
        found[at].append(Candidate(ref, Tone(negative > 0, drawn > 0), strength, time, ref_time, (x, y), warp))
    return found


def _cast_votes(points: Tensors, snapshot: Snapshot, postings: int, most: int) -> Tensors:
    """One vote (M, ...) for each pair of like points. Those for one reference are in order of their cells."""
    # Chance likenesses multiply with the library, so each tenfold beyond an hour must match one more sign.
    furthest = _MOST_DIFFERING_SIGNS - min(4, round(math.log10(max(1, snapshot.postings / _POSTINGS_IN_AN_HOUR))))
    wanted, probes = _distinct_probes(points)
    limit = round(postings * min(1, _SMALL_LIBRARY / max(snapshot.postings, 1)))
    if wanted.is_cuda and snapshot.postings <= _SMALL_LIBRARY:
        snapshot = snapshot.compacted()  # each shard would make the host wait twice
    hits = snapshot.nearby(Nearby(wanted, keys.CELL_SHIFT, limit, Within(keys.code_distance, furthest)))
    if "horizon" in points:
        point = probes[hits.probe] // points["keys"][0].numel()
        hits = hits.only((hits.video << 32 | hits.row) < points["horizon"][point])
    sought, key = wanted[hits.probe], hits.columns["key"]
    distance = keys.code_distance(sought, key).long()

    # A probe keeps its nearest postings. Equally near ones draw lots, by their content, which no order can change.
    slot = hits.probe * (furthest + 1) + distance
    counts = wanted.new_zeros(len(wanted), furthest + 1)
    counts.view(-1).index_add_(0, slot, torch.ones_like(slot))
    rank = counts.cumsum(1).take(slot)
    lot = ((sought >> 10 & 0xFFFFFF) * 40503 + (key & 0xFFFFF) * 9973 + hits.row * 7919) % 1009
    kept = ((rank - most) * 1009 < (1009 - lot) * counts.take(slot)).nonzero()[:, 0]

    variant = probes[hits.probe[kept]] // points["keys"].shape[2]
    rarity = rank[kept].clamp_max(_VOTES_A_PROBE) ** -0.25
    votes = {
        "point": variant >> 1,
        "mirrored": variant & 1,
        "video": hits.video[kept],
        "row": hits.row[kept],
        "key": key[kept],
        "position": hits.columns["position"][kept],
    }
    likeness = torch.exp(-(distance[kept] / _MOST_DIFFERING_SIGNS).square())
    return votes | {"weight": (likeness + _IN_PLACE * _is_in_place(votes, points)) * rarity}


def _is_in_place(votes: Tensors, points: Tensors) -> Tensor:
    """(M,) whether a point lies in the query's frame as the stored one does in the reference's."""
    pairs = _pairs(votes, points, torch.arange(len(votes["point"]), device=votes["point"].device))
    x, y = pairs["ref_position"].unbind(1)
    apart = (pairs["position"] - torch.stack([x * (1 - 2 * pairs["mirrored"]), y], dim=1)).abs().amax(1)
    return (apart < 0.04) & (pairs["turn"].cos() > 0.85) & (pairs["scale"].log2().abs() < 0.6)


def _pairs(votes: Tensors, points: Tensors, vote: Tensor) -> Tensors:
    """How the two points of each of these votes lie to each other."""
    point, mirrored = votes["point"][vote], votes["mirrored"][vote]
    ref_dark, ref_level, ref_angle = keys.unpack_shape(votes["key"][vote])
    dark, level, angle = keys.unpack_shape(points["shape"][point])
    reshaped = points["reshaped"][point]
    seen_at = (STORED_VIEW.area / QUERY_VIEW.area) ** ((1 - reshaped) / 2)
    return {
        "mirrored": mirrored,
        "negative": dark ^ ref_dark,
        "drawn": keys.is_outline(votes["key"][vote]),
        "reshaped": reshaped,
        "time": points["time"][point],
        "position": 2 * points["position"][point] - 1,
        "ref_time": votes["row"][vote] / POINT_RATE,
        "ref_position": votes["position"][vote] / 127.5 - 1,
        "turn": angle - torch.where(mirrored > 0, math.pi - ref_angle, ref_angle),
        "scale": 2 ** ((level - ref_level % keys.OUTLINE) / 2) * seen_at / points["zoom"][point],
    }


def _distinct_probes(points: Tensors) -> tuple[Tensor, Tensor]:
    """The keys in rising order, in which lookups touch the same pages, and their places among all.

    A point of a still frame has the same key again and again. It asks once in a stretch, and else has a negative key.
    """
    x, y = (points["position"] * 31).long().unbind(1)
    wanted, probes = (points["keys"] | (x << 5 | y)[:, None, None]).flatten().sort(stable=True)
    stretch = points["window"] << 7 | (points["time"] / _STRETCHES[-1][0]).long()
    stretch = stretch[probes // points["keys"][0].numel()]
    return wanted.where(F.pad((wanted.diff() != 0) | (stretch.diff() != 0), (1, 0), value=True), -1), probes


class _Groups:
    """The votes of one stretch of a window for one stretch of a reference, seen in one way."""

    def __init__(self, votes: Tensors, points: Tensors) -> None:
        self._votes, self._points = votes, points
        point, count = votes["point"], len(votes["point"])
        negative = keys.is_dark(points["shape"][point] ^ votes["key"])
        way = keys.is_outline(votes["key"]) << 3 | votes["mirrored"] << 2 | negative << 1 | points["reshaped"][point]
        window, time, parts = points["window"][point], points["time"][point], []
        # A group's name has, from the top: window, stretch of it, scale, reference, stretch of that, and way.
        for scale, (query_seconds, ref_seconds) in enumerate(_STRETCHES):
            stretch = (window << 7 | (time / query_seconds).long()) << 1 | scale
            ref_stretch = votes["row"] // (ref_seconds * POINT_RATE)
            parts.append(((stretch << 25 | votes["video"]) << 18 | ref_stretch) << 4 | way)
        names, order = torch.cat(parts).sort(stable=True)
        order %= count

        # Only the best vote of a cell counts in a group, or a still logo would vote again in every frame.
        begins = F.pad(names.diff() != 0, (1, 0), value=True)
        new_cell = begins | F.pad((votes["key"][order] >> keys.CELL_SHIFT).diff() != 0, (1, 0))
        group, cell = begins.cumsum(0) - 1, new_cell.cumsum(0) - 1
        ranked = (votes["weight"][order] * 4096).long() << 32 | order
        best = torch.zeros_like(ranked).scatter_reduce_(0, cell, ranked, "amax")
        self._best = best & 0xFFFFFFFF
        self._cells = torch.zeros_like(group).index_add_(0, group, new_cell.long())
        self._first = self._cells.cumsum(0) - self._cells
        weight, is_close = (best >> 32)[cell] * new_cell, (points["zoom"] != 1)[point[self._best[cell]]]
        self._totals, self._close = (
            torch.zeros_like(group).index_add_(0, group, own) / 4096 for own in (weight, weight * is_close)
        )
        self._names = torch.zeros_like(names).scatter_(0, group, names)

    def totals(self, only_strong: bool) -> list[NDArray]:
        """On the host, each (G,): the groups' numbers, names, weights, and the weights from close-ups."""
        columns = self._names, self._totals, self._close
        if not only_strong:
            return [np.arange(len(self._names)), *download(*columns)]
        strong = (self._totals >= LEAST_STRENGTH).nonzero()[:, 0]
        return download(strong, *(column[strong] for column in columns))

    def members(self, groups: Tensor) -> Tensors:
        """(G, K, ...) the best votes of (G,) groups, best first. Empty places have no weight."""
        votes, points = self._votes, self._points
        places = torch.arange(4 * _VOTES_A_GROUP, device=groups.device)
        present = places < self._cells[groups, None]
        vote = self._best[self._first[groups, None] + places * present]
        weight, best = (votes["weight"][vote] * present).topk(_VOTES_A_GROUP)
        return _pairs(votes, points, vote.gather(1, best)) | {"weight": weight}


def _choose(groups: list[NDArray], most: int, prefer: Preference) -> tuple[NDArray, NDArray, NDArray]:
    """The numbers, windows and references of the best groups of each stretch of the query, from `_Groups.totals`."""
    strong = np.flatnonzero(groups[2] >= LEAST_STRENGTH)
    numbers, names, totals, close = (column[strong] for column in groups)
    pair = names >> 22
    stretch, video = pair >> 25, pair & (1 << 25) - 1
    # A fixed camera gets votes all over one reference, which must leave room for others.
    merit = totals * 0.8 ** _ranks(pair, totals) * prefer(stretch >> 8, video)
    # Groups with many votes from a close-up also rank apart, or what lies around an inset could crowd them out.
    of_inset = merit * ((close > totals / 4) & (close > LEAST_STRENGTH))
    kept = (_ranks(stretch, merit) < most) & (merit > 0) | (_ranks(stretch, of_inset) < most // 4) & (of_inset > 0)
    return numbers[kept], stretch[kept] >> 8, video[kept]


def _ranks(sets: NDArray, merits: NDArray) -> NDArray:
    """Each element's place within its set, from 0 for the greatest merit. `sets` is sorted."""
    ranks = np.empty_like(sets)
    ranks[np.lexsort((-merits, sets))] = np.arange(len(sets)) - np.searchsorted(sets, sets)
    return ranks


def _fit(groups: Tensors, aspects: Tensor) -> Tensor:
    """(G, 13) the fields of a candidate after its video, for (G, 3) aspects: as seen, reshaped, of the reference."""
    # In these units a frame has an area of 1 and distances are true, so that a turn is a turn.
    query_aspect, ref_aspect = aspects.gather(1, groups["reshaped"][:, :1])[:, 0], aspects[:, 2]
    ref_unit = torch.stack([ref_aspect.sqrt() * (1 - 2 * groups["mirrored"][:, 0]), ref_aspect.rsqrt()], dim=1) / 2
    query_unit = torch.stack([query_aspect.sqrt(), query_aspect.rsqrt()], dim=1) / 2
    source, target = groups["ref_position"] * ref_unit[:, None], groups["position"] * query_unit[:, None]
    similarity = torch.polar(groups["scale"], groups["turn"])

    # Each vote's own scale and angle propose a map; they are rough, so the tolerance grows with distance.
    origin, image, proposed = torch.view_as_complex(source), torch.view_as_complex(target), similarity[:, :16, None]
    expected = proposed * (origin[:, None] - origin[:, :16, None])
    error = _length(image[:, None] - image[:, :16, None] - expected)
    alike = _length(similarity[:, None] - proposed) < 0.6 * groups["scale"][:, :16, None]
    agreement = (alike & (error < 0.04 + 0.3 * _length(expected))) * groups["weight"][:, None]
    best = agreement.sum(2).argmax(1)[:, None, None]
    weight, eligible = agreement.take_along_dim(best, 1)[:, 0], alike.take_along_dim(best, 1)[:, 0] * groups["weight"]

    for tolerance in (0.08, 0.05, 0.035):
        linear, shift = _fit_affine(source, target, similarity, weight)
        error = (source @ linear.mT + shift[:, None] - target).square().sum(2) / (tolerance**2 * groups["scale"])
        weight = eligible / (1 + error.square())
    linear, shift = _fit_affine(source, target, similarity, weight)
    warp = torch.cat([linear * ref_unit[:, None], shift[..., None]], dim=2) / query_unit[..., None]

    # The candidate's moment is the query frame with the most support.
    together = (groups["time"][:, :, None] == groups["time"][:, None]) * weight[:, None]
    then = together.take_along_dim(together.sum(2).argmax(1)[:, None, None], 1)[:, 0]
    times = (torch.stack([groups["time"], groups["ref_time"]], dim=2) * then[..., None]).sum(1) / then.sum(1, True)
    strength = weight.sum(1, keepdim=True)
    centre = (groups["position"] * weight[..., None]).sum(1) / strength
    is_tilted = linear[:, 0, 1].abs() + linear[:, 1, 0].abs() > 0.15 * (linear[:, 0, 0] + linear[:, 1, 1])
    tone = torch.stack([groups[name][:, 0] for name in Tone._fields], dim=1)
    strength = strength - _UNUSUAL * (is_tilted | tone.any(1))[:, None]
    return torch.cat([tone, strength, times, centre, warp.flatten(1)], dim=1)


def _length(vectors: Tensor) -> Tensor:
    """Several times as fast as `abs` of complex numbers, which guards against overflow."""
    return (vectors.real.square() + vectors.imag.square()).sqrt_()


def _fit_affine(source: Tensor, target: Tensor, similarity: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Weighted least squares on (G, K, 2) points. Where they leave a direction open, the map stays a similarity."""
    weight = weight + 1e-9
    total = weight.sum(1, keepdim=True)
    centres = [(points * weight[..., None]).sum(1) / total for points in (source, target)]
    source, target = source - centres[0][:, None], target - centres[1][:, None]
    origin, image = torch.view_as_complex(source), torch.view_as_complex(target)
    trust = 0.003
    mean = (similarity * weight).sum(1) / total[:, 0]
    factor = ((weight * image * origin.conj()).sum(1) + trust * mean) / ((weight * origin.abs() ** 2).sum(1) + trust)
    prior = torch.stack([factor.real, -factor.imag, factor.imag, factor.real], dim=1).view(-1, 2, 2)
    weighted = (source * weight[..., None]).mT
    eye = torch.eye(2, device=source.device)
    linear = torch.linalg.solve_ex(weighted @ source + 0.02 * eye, weighted @ target + 0.02 * prior.mT).result.mT
    return linear, centres[1] - (linear @ centres[0][..., None])[..., 0]
