"""The coarse stage: groups of votes that agree on where a reference lies in the query's frame."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric.describing import REFRESH_SECONDS, reshaped_aspect
from vcd_torch.methods.geometric.votes import LEAST_STRENGTH, group_votes
from vcd_torch.methods.geometric.window import Window

# Seconds of the query and of the reference: short ones for short copies, long ones to pool the votes of faint ones.
_STRETCHES = ((2, REFRESH_SECONDS), (8, 4 * REFRESH_SECONDS))
_WEAK_GROUPS = 16
_GROUPS_AT_ONCE = 512


@dataclass(frozen=True)
class Candidate:
    video: int
    negative: bool
    strength: float
    """The summed weight of the votes that agree."""
    ref_time: float
    centre: tuple[float, float]
    """Of the agreeing points, in the query's frame."""
    times: list[float]
    weights: list[float]
    """Each vote's time in the query, and its weight: close to 0 unless it agrees."""
    points: Tensor
    """(K, 2) each vote's place in the reference's frame."""
    warp: Tensor
    """(3, 3) from the reference's frame to the query's. Both frames span -1 to 1."""


def find_candidates(votes: Tensors, window: Window, library: Library) -> list[Candidate]:
    """Strongest first."""
    if not len(votes["weight"]):
        return []
    found = []
    for query_seconds, ref_seconds in _STRETCHES:
        groups = group_votes(
            votes, query_seconds, ref_seconds, _WEAK_GROUPS * math.ceil(window.duration / query_seconds + 2)
        )
        for first in range(0, len(groups["weight"]), _GROUPS_AT_ONCE):
            batch = {name: part[first : first + _GROUPS_AT_ONCE] for name, part in groups.items()}
            found += _fit(batch, window, library)
    return sorted(found, key=lambda candidate: -candidate.strength)


def _fit(groups: Tensors, window: Window, library: Library) -> list[Candidate]:
    """One affine map for each group whose votes agree on one."""
    device, videos = groups["weight"].device, groups["video"][:, 0].tolist()
    # In these units a frame has an area of 1 and distances are true, so that a turn is a turn.
    aspects = torch.tensor([library.videos[video].aspect for video in videos], device=device)
    ref_unit = torch.stack([aspects.sqrt() * (1 - 2 * groups["mirrored"][:, 0]), aspects.rsqrt()], dim=1) / 2
    aspects = torch.where(groups["reshaped"][:, 0] > 0, reshaped_aspect(window.aspect), window.aspect)
    query_unit = torch.stack([aspects.sqrt(), aspects.rsqrt()], dim=1) / 2
    source, target = groups["ref_position"] * ref_unit[:, None], groups["query_position"] * query_unit[:, None]
    similarity = torch.polar(groups["scale"], groups["turn"])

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
    warp[:, :2] = torch.cat([linear * ref_unit[:, None], shift[..., None]], dim=2) / query_unit[..., None]
    strength = weight.sum(1)
    places = torch.cat([groups["ref_time"][..., None], groups["query_position"]], dim=2)
    means = (places * weight[..., None]).sum(1) / strength[:, None]
    kept = (strength >= LEAST_STRENGTH).nonzero()[:, 0]
    columns = (
        column[kept].tolist() for column in (groups["negative"][:, 0], strength, means, groups["query_time"], weight)
    )
    return [
        Candidate(videos[at], bool(negative), total, time, (x, y), times, weights, groups["ref_position"][at], warp[at])
        for at, negative, total, (time, x, y), times, weights in zip(kept.tolist(), *columns, strict=True)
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
