"""The coarse stage: matching points vote for a reference and a time, and agree on where it lies in the frame."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric import keys
from vcd_torch.methods.geometric.describing import QUERY_AREA, STORED_AREA
from vcd_torch.methods.geometric.settings import POINT_RATE
from vcd_torch.methods.geometric.window import Window

BLOCK_SECONDS = 3.0
_REFERENCE_BLOCK_SECONDS = 4
_MOST_DIFFERING_SIGNS = 11
_VOTES_PER_GROUP = 48
_LEAST_STRENGTH = 1.2
_WEAK_GROUPS_PER_SECOND = 16
_STRONG_GROUP = 8.0


@dataclass(frozen=True)
class Candidate:
    video: int
    strength: float
    """The summed weight of the votes that agree."""
    query_time: float
    ref_time: float
    warp: Tensor
    """(3, 3) from the reference's frame to the query's, both spanning -1 to 1."""
    box: Tensor
    """(2, 2) the corners of the box around the agreeing points, in the reference's frame."""


def find_candidates(window: Window, library: Library, postings: int) -> list[Candidate]:
    """Strongest first."""
    votes = _votes(window, library, postings)
    if not len(votes["weight"]):
        return []
    groups = _group(votes, round(_WEAK_GROUPS_PER_SECOND * max(window.duration, 8)))
    found = [
        candidate
        for first in range(0, len(groups["weight"]), 256)
        for candidate in _fit({name: part[first : first + 256] for name, part in groups.items()}, window, library)
    ]
    return sorted(found, key=lambda candidate: -candidate.strength)


def _votes(window: Window, library: Library, postings: int) -> Tensors:
    """One vote (M, ...) for each stored point that looks like a point of the query."""
    probes = window.points["keys"]
    # In order of key, neighbouring lookups touch the same pages.
    wanted, order = probes.flatten().sort()
    hits = library.lookup(*keys.cell_range(wanted), near=wanted, limit=postings)
    distance = keys.code_distance(wanted[hits.probe], hits.columns["key"])
    close = (distance <= _MOST_DIFFERING_SIGNS).nonzero()[:, 0]
    probe, video, key = order[hits.probe[close]] // probes.shape[2], hits.video[close], hits.columns["key"][close]
    point = probe // 2
    # A point that matches all over one reference says little about the time.
    _, owner, repeats = (video * probes.numel() + probe).unique(return_inverse=True, return_counts=True)
    level, angle = keys.shape_of(key)
    return {
        "video": video,
        "mirrored": probe % 2,
        "cell": key >> keys.CELL_SHIFT,
        "weight": torch.exp(-(distance[close] / 11).square()) * repeats[owner] ** -0.25,
        "ref_time": hits.row[close] / POINT_RATE,
        "ref_position": hits.columns["position"][close] / 127.5 - 1,
        "ref_angle": angle,
        "query_time": window.points["time"][point],
        "query_position": 2 * window.points["position"][point] - 1,
        "query_angle": window.points["angle"][point],
        "scale": 2 ** ((window.points["level"][point] - level) / 2) * math.sqrt(STORED_AREA / QUERY_AREA),
    }


def _group(votes: Tensors, weak_groups: int) -> Tensors:
    """The best votes (G, K, ...) of the most promising pairs of stretches. Empty places have no weight."""
    query_block = (votes["query_time"] / BLOCK_SECONDS).long()
    ref_block = (votes["ref_time"] / _REFERENCE_BLOCK_SECONDS).long()
    names, group = (votes["video"] << 28 | ref_block << 8 | query_block << 1 | votes["mirrored"]).unique(
        return_inverse=True
    )
    # Each cell counts once in a group, or a still logo would vote again in every frame.
    order = votes["weight"].argsort(descending=True, stable=True)
    cells, by_cell = (group << 20 | votes["cell"])[order].sort(stable=True)
    order = order[by_cell[F.pad(cells.diff() != 0, (1, 0), value=True)].sort().values]
    totals = torch.zeros(len(names), device=group.device).index_add_(0, group[order], votes["weight"][order])

    # Strong groups are never left out, however many references show the same thing.
    count = int((totals >= _STRONG_GROUP).sum()) + weak_groups
    chosen = totals.topk(min(count, int((totals >= _LEAST_STRENGTH).sum()))).indices
    members, by_group = group[order].sort(stable=True)
    places = torch.searchsorted(members, chosen)[:, None] + torch.arange(_VOTES_PER_GROUP, device=group.device)
    present = places < torch.searchsorted(members, chosen, right=True)[:, None]
    picked = order[by_group[places.where(present, places[:, :1])]]
    return {name: column[picked] for name, column in votes.items()} | {"weight": votes["weight"][picked] * present}


def _fit(groups: Tensors, window: Window, library: Library) -> list[Candidate]:
    """One affine map for each group whose votes agree on one."""
    device, videos = groups["weight"].device, groups["video"][:, 0].tolist()
    # In these units a frame has an area of 1 and distances are true, so that a turn is a turn.
    aspects = torch.tensor([library.videos[v].width / library.videos[v].height for v in videos], device=device)
    ref_unit = torch.stack([aspects.sqrt() * (1 - 2 * groups["mirrored"][:, 0]), aspects.rsqrt()], dim=1) / 2
    query_unit = aspects.new_tensor([window.aspect**0.5, window.aspect**-0.5]) / 2
    source, target = groups["ref_position"] * ref_unit[:, None], groups["query_position"] * query_unit
    turn = groups["query_angle"] - torch.where(
        groups["mirrored"] > 0, math.pi - groups["ref_angle"], groups["ref_angle"]
    )
    similarity = torch.polar(groups["scale"], turn)

    # Each vote's own scale and angle propose a map; they are rough, so the tolerance grows with distance.
    origin, image = torch.view_as_complex(source), torch.view_as_complex(target)
    expected = similarity[:, :16, None] * (origin[:, None] - origin[:, :16, None])
    error = (image[:, None] - image[:, :16, None] - expected).abs()
    alike = (similarity[:, None] / similarity[:, :16, None] - 1).abs() < 0.6
    agreement = (alike & (error < 0.04 + 0.3 * expected.abs())) * groups["weight"][:, None]
    best = agreement.sum(2).argmax(1)
    each = torch.arange(len(best), device=device)
    weight, eligible = agreement[each, best], alike[each, best] * groups["weight"]

    for tolerance in (0.08, 0.05, 0.035):
        linear, shift = _fit_affine(source, target, similarity, weight)
        error = (source @ linear.mT + shift[:, None] - target).norm(dim=2) / (tolerance * groups["scale"].sqrt())
        weight = eligible / (1 + error**4)
    linear, shift = _fit_affine(source, target, similarity, weight)

    warp = torch.eye(3, device=device).repeat(len(best), 1, 1)
    warp[:, :2] = torch.cat([linear * ref_unit[:, None], shift[..., None]], dim=2) / query_unit[:, None]
    strength = weight.sum(1)
    times = [(groups[name] * weight).sum(1) / strength for name in ("query_time", "ref_time")]
    agreeing = (error < 1)[..., None] & (eligible > 0)[..., None]
    position = groups["ref_position"]
    box = torch.stack([position.where(agreeing, 1).amin(1), position.where(agreeing, -1).amax(1)], dim=1)
    rows = torch.stack([strength, *times], dim=1).tolist()
    return [
        Candidate(video, *row, warp=warp[number], box=box[number])
        for number, (video, row) in enumerate(zip(videos, rows, strict=True))
        if row[0] >= _LEAST_STRENGTH
    ]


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
