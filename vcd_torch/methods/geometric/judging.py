"""Weighs a run that has been found, more carefully than the search for lines can afford, and scores it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Comparison
from vcd_torch.methods.geometric.evidence import change_evidence
from vcd_torch.methods.geometric.lines import UNIT_SLOPE, Run
from vcd_torch.methods.geometric.masks import substance
from vcd_torch.methods.geometric.warps import pixel_centres
from vcd_torch.methods.stretches import best_stretches

# A moving warp, a mask and an unusual speed each make a chance agreement likelier, so each costs evidence.
_FREEDOM_COSTS = 0.7, 0.5, 0.5
_MOVING_STEP_COST = 0.2
_FULL_AREA = 140
# The score is a logistic function of the logarithm of the evidence.
_EVEN_ODDS, _STEEPNESS = 3.0, 4.0
_STILL_AGREEMENT = 0.96


def run_evidence(comparison: Comparison, run: Run) -> float:
    """How much the changes agree along the best stretch of a run, camera motion aside."""
    if len(run) < 2:
        return 0.0
    rows, columns = comparison.locate(*run.path(comparison.device))
    reference = comparison.reference[columns]
    # The moment of a thumbnail may fall between two pictures.
    before, query, after = (
        comparison.query[(rows + step).clamp(0, len(comparison.pictures) - 1)] for step in (-1, 0, 1)
    )
    choices = torch.stack([query, query.lerp(before, 0.5), query.lerp(after, 0.5)], dim=1)
    nearest = (choices - reference[:, None]).square().sum(2).argmin(1)
    query = choices.take_along_dim(nearest[:, None, None], dim=1)[:, 0]

    scenes = (query[1:] + query[:-1] + reference[1:] + reference[:-1]) / 4
    changes = torch.stack([query.diff(dim=0), reference.diff(dim=0)], dim=2)
    changes = _without_camera_motion(changes, scenes.view(-1, *comparison.pair.shape))
    moments = changes.mT @ changes
    steps = (
        change_evidence(moments[:, 0, 1], moments[:, 0, 0], moments[:, 1, 1])
        - _MOVING_STEP_COST * comparison.warp.moves
    )
    if not comparison.warp.moves:
        steps += _fleeting_likeness(query, reference)
    total = float(best_stretches(steps[None])[0] * (comparison.visible.sum() / _FULL_AREA).clamp_max(1))
    if total > 0.5:
        total *= substance(comparison, run)
    freedoms = comparison.warp.moves, comparison.mask is not None, abs(run.slope / UNIT_SLOPE - 1) > 0.02
    return total - sum(cost for cost, taken in zip(_FREEDOM_COSTS, freedoms, strict=True) if taken)


def still_evidence(agreeing: float) -> float:
    """Evidence on the same scale, from the share of a still picture's detail that agrees."""
    return max(0.0, _EVEN_ODDS + 75 * (agreeing - _STILL_AGREEMENT))


def score(evidence: float) -> float:
    odds = (max(evidence, 0.0) / _EVEN_ODDS) ** _STEEPNESS
    return odds / (1 + odds)


def _fleeting_likeness(query: Tensor, reference: Tensor) -> Tensor:
    """(T - 1,) evidence from (T, P) textures that match closely although each lasts only an instant.

    In very fast motion a frame of difference spoils a picture, so often only one end of a step matches.
    """
    alike = F.cosine_similarity(query, reference)
    lasting = F.cosine_similarity(reference[1:], reference[:-1])
    return ((torch.maximum(alike[1:], alike[:-1]) - 0.88) / 0.1).clamp(0, 1) * ((0.35 - lasting) / 0.2).clamp(0, 1)


def _without_camera_motion(changes: Tensor, scenes: Tensor) -> Tensor:
    """(T, P, 2) changes, less what a shift, zoom, turn or fade of the (T, h, w) scenes explains.

    Any two pans over one scene change alike, so those changes prove nothing.
    """
    x, y = pixel_centres(*scenes.shape[1:], scenes.device).T
    slopes = [slope.flatten(1) for slope in torch.gradient(scenes, dim=(1, 2))]
    basis = torch.stack([*slopes, *(slope * at for slope in slopes for at in (x, y)), scenes.flatten(1)], dim=2)
    normal = basis.mT @ basis + 1e-4 * torch.eye(basis.shape[2], device=scenes.device)
    return changes - basis @ torch.linalg.solve_ex(normal, basis.mT @ changes).result
