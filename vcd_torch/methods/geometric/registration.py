"""Refines a warp on the pixels of pictures that are known to correspond."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Pair
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import OVERSAMPLING, Warp, look_through, pixel_centres, visible

_SAMPLES = 10
_UNKNOWNS = 8


def register(pair: Pair, run: Run, warp: Warp, mask: Tensor | None, iterations: int) -> Warp:
    """Gauss-Newton steps on the difference of the textures.

    The line may shift along with the warp, or a steady pan would trade one error for the other and stall both.
    """
    device = pair.pictures.device
    pictures, thumbnails = run.path(device)
    if not warp.moves and len(run) > _SAMPLES:
        chosen = torch.linspace(0, len(run) - 1, _SAMPLES, device=device).round().long()
        pictures, thumbnails = pictures[chosen], thumbnails[chosen]
    stored = pair.thumbnails[thumbnails.cpu()].to(device).float()
    shares = warp.shares(pictures)
    knots = len(warp.matrices)
    for _ in range(iterations):
        slopes, residual = _linearise(pair, pictures, stored, warp, mask)
        # Unknowns: a change for each of the warp's matrices, then one shift in time.
        spread = F.pad(torch.kron(shares[:, None], torch.eye(_UNKNOWNS, device=device)[None]), (0, 1, 0, 1))
        spread[:, -1, -1] = 1
        normal = (spread.mT @ (slopes @ slopes.mT) @ spread).sum(0)
        gradient = (spread.mT @ (slopes @ residual[..., None])).sum(0)[:, 0]
        damping = F.pad(normal.new_tensor([20.0] * 6 + [300.0] * 2).repeat(knots), (0, 1), value=1)
        step = torch.linalg.solve_ex(normal + damping.diag(), gradient).result
        change = F.pad(step[:-1].view(knots, _UNKNOWNS), (0, 1)).view(knots, 3, 3)
        matrices = warp.matrices + warp.matrices @ change
        warp = Warp(matrices / matrices[:, 2:, 2:], warp.first, warp.spacing)
        pictures = pictures + step[-1].nan_to_num().clamp(-2, 2)
    return warp


def _linearise(pair: Pair, pictures: Tensor, stored: Tensor, warp: Warp, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """How each texture (T, 9, P) changes with the warp's eight unknowns and with time, and what it lacks (T, P)."""
    height, width = pair.shape
    earlier = pictures.floor().clamp(0, max(len(pair.pictures) - 2, 0))
    before, after = (
        pair.pictures[(earlier.long() + step).clamp_max(len(pair.pictures) - 1)].float() for step in (0, 1)
    )
    blended = before.lerp(after, (pictures - earlier).clamp(0, 1)[:, None, None])
    matrices = warp.at(pictures)
    fine, drift = look_through(blended, matrices, pair.shape), look_through(after - before, matrices, pair.shape)
    down, across = torch.gradient(fine, dim=(1, 2))

    texture = Texture(visible(matrices, pair.shape) * (1 if mask is None else mask))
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
    return slopes * trust[:, None], residual * trust
