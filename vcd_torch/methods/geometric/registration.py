"""Refines a warp on the pixels of pictures that are known to correspond."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Pair, likeness
from vcd_torch.methods.geometric.lines import UNIT_SLOPE, Run
from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import OVERSAMPLING, Lens, Warp, pixel_centres

_SAMPLES = 8
_UNKNOWNS = 8
# For each unknown of a matrix (six affine, two of perspective): how much a step, and a bend over time, are resisted.
_DAMPING = (20.0,) * 6 + (300.0,) * 2
_MOVING_DAMPING = (50.0,) * 6 + (1e6,) * 2
_STIFFNESS = (4e3, 4e3, 3e2, 4e3, 4e3, 3e2, 0.0, 0.0)


def register(pair: Pair, run: Run, warp: Warp, mask: Tensor | None, iterations: int) -> tuple[Warp, Run, Tensor]:
    """Gauss-Newton steps on the difference of the textures. Also gives (T,) the likeness at the thumbnails used.

    The line moves along with the warp, or a steady pan would trade one error for the other and stall both.
    """
    device = pair.pictures.device
    pictures, thumbnails = run.path(device)
    if not warp.moves and len(run) > _SAMPLES:
        chosen = torch.linspace(0, len(run) - 1, _SAMPLES, device=device).round().long()
        pictures, thumbnails = pictures[chosen], thumbnails[chosen]
    stored = pair.thumbnails[thumbnails.cpu()].to(device).float()
    middle, half = (run.first + run.last) / 2, max(len(run) - 1, 1) / 2

    # The unknowns are a change for each of the warp's matrices, then a shift and a tilt of the line.
    knots = len(warp.matrices)
    spread = F.pad(torch.kron(warp.shares(pictures)[:, None], torch.eye(_UNKNOWNS, device=device)[None]), (0, 2, 0, 1))
    spread[:, -1, -2], spread[:, -1, -1] = 1, (thumbnails - middle) / half
    # A warp that moves could stand in for any change of speed, so there the usual speed is held.
    held = warp.moves and run.slope == UNIT_SLOPE
    damping = stored.new_tensor([*(_MOVING_DAMPING if warp.moves else _DAMPING) * knots, 1, 1e9 if held else 1]).diag()
    bends = torch.eye(knots, device=device).diff(2, dim=0)
    stiffness = F.pad(torch.kron(bends.T @ bends, stored.new_tensor(_STIFFNESS).diag()), (0, 2, 0, 2))

    moved = stored.new_zeros(2)
    for _ in range(iterations):
        slopes, residual, alike = _linearise(pair, pictures + spread[:, -1, -2:] @ moved, stored, warp, mask)
        normal = (spread.mT @ (slopes @ slopes.mT)).transpose(0, 1).flatten(1) @ spread.flatten(0, 1)
        gradient = (spread.mT @ (slopes @ residual[..., None])).sum(0)[:, 0]
        if warp.moves:
            relative = torch.linalg.solve_ex(warp.typical, warp.matrices).result
            gradient -= stiffness @ F.pad(relative.flatten(1)[:, :_UNKNOWNS].flatten(), (0, 2))
        step = torch.linalg.solve_ex(normal + damping + stiffness, gradient).result.nan_to_num()
        matrices = warp.matrices + warp.matrices @ F.pad(step[:-2].view(knots, _UNKNOWNS), (0, 1)).view(knots, 3, 3)
        warp = Warp(matrices / matrices[:, 2:, 2:], warp.first, warp.spacing)
        moved += step[-2:].clamp(-2, 2)
    shift, tilt = moved.tolist()
    slope = run.slope if held else run.slope + min(max(tilt / half, -0.3 * abs(run.slope)), 0.3 * abs(run.slope))
    return warp, Run(run.picture(middle) + shift - slope * middle, slope, run.first, run.last, run.total), alike


def _linearise(
    pair: Pair, pictures: Tensor, stored: Tensor, warp: Warp, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """How each texture (T, 9, P) changes with the warp's eight unknowns and with time, what it lacks (T, P),
    and (T,) its likeness to the thumbnail."""
    height, width = pair.shape
    earlier = pictures.floor().clamp(0, max(len(pair.pictures) - 2, 0))
    neighbours = torch.stack([earlier, (earlier + 1).clamp_max(len(pair.pictures) - 1)], dim=1).long()
    lens = Lens(warp.at(pictures), pair.shape)
    before, after = lens(pair.pictures.index_select(0, neighbours.flatten()).unflatten(0, (-1, 2))).unbind(1)
    fine, drift = before.lerp(after, (pictures - earlier).clamp(0, 1)[:, None, None]), after - before
    down, across = torch.gradient(fine, dim=(1, 2))

    texture = Texture(lens.visible() * (1 if mask is None else mask))
    detail = texture.detail(shrink(torch.stack([fine, across, down, drift]), pair.shape))
    query, dx, dy, dt = (detail * texture.gain(detail[0])).flatten(2)
    dx, dy = dx * (OVERSAMPLING * width / 2), dy * (OVERSAMPLING * height / 2)
    x, y = pixel_centres(height, width, stored.device).T
    outward = -(dx * x + dy * y)
    slopes = torch.stack([dx * x, dx * y, dx, dy * x, dy * y, dy, outward * x, outward * y, dt], dim=1)

    reference = texture(stored).flatten(1)
    residual = reference * (query.norm(dim=1, keepdim=True) / (reference.norm(dim=1, keepdim=True) + 1e-3)) - query
    # Overlays and wrongly paired pictures must not pull.
    power = F.avg_pool2d(residual.square().view(-1, height, width), 3, 1, 1).flatten(1)
    trust = (1 + power / (2 * power.mean() + 0.01)).reciprocal()
    alike = likeness((query * reference).mean(1), query.square().mean(1), reference.square().mean(1))
    return slopes * trust[:, None], residual * trust, alike
