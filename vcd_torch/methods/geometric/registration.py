"""Refines warps on the pixels of frames that are known to correspond, for many tiles at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.geometric.thumbnails import Texture, blur, correlation
from vcd_torch.methods.geometric.warps import Sampler, pixel_centres

_UNKNOWNS = 8
# For each unknown (six affine, two of perspective): how much a step is resisted, and a change of it from knot to knot.
_DAMPING = (3.0,) * 6 + (40.0,) * 2
_STIFFNESS = (2e3, 2e3, 1e2, 2e3, 2e3, 1e2, 1e6, 1e6)
_RIGID = 1e7


def register(frames: Tensor, stored: Tensor, warps: Tensor, masks: Tensor, moving: Tensor, iterations: int) -> Tensor:
    """Gauss-Newton steps that lay (T, K, H, W) frames on (T, K, h, w) stored ones, from these (T, K, 3, 3) warps.

    `masks` (T, K, h, w) weigh the pixels. The K warps of a tile change together, unless it is (T,) `moving`.
    """
    shape, texture = (stored.shape[2], stored.shape[3]), Texture(masks)
    frames, reference = frames[:, :, None].float(), texture(stored)
    prior = _prior(stored.shape[1], stored.device)[moving.long()]
    for _ in range(iterations):
        query = texture(Sampler(warps, shape)(frames)[:, :, 0])
        energy, ref_energy = (side.square().mean((2, 3), keepdim=True) for side in (query, reference))
        wanted = reference * (energy / (ref_energy + 1e-6)).sqrt()
        residual = wanted - query
        # Overlays and wrongly paired frames must not pull.
        power = blur(residual.square(), 0.8)
        alike = correlation((query * reference).mean((2, 3), keepdim=True), energy, ref_energy).clamp_min(0)
        trust = alike / (1 + power / (8 * power.mean((1, 2, 3), keepdim=True) + 0.04))
        slopes = jacobian((query + wanted) / 2)
        weighted = slopes * trust.flatten(2)[:, :, None]
        normal = torch.diag_embed((weighted @ slopes.mT).permute(0, 2, 3, 1)).permute(0, 3, 1, 4, 2)
        gradient = (weighted * residual.flatten(2)[:, :, None]).sum(3)
        system = normal.reshape(prior.shape).double() + prior
        step = torch.linalg.solve_ex(system, gradient.flatten(1).double()).result.float().nan_to_num()
        warps = warps + warps @ F.pad(step.view_as(gradient), (0, 1)).view_as(warps)
        warps = warps / warps[..., 2:, 2:]
    return warps


def jacobian(textures: Tensor) -> Tensor:
    """(..., 8, h * w) how (..., h, w) textures change with each unknown of a small homography."""
    height, width = textures.shape[-2:]
    device = textures.device
    across, down = textures @ _derivative(width, device).T, _derivative(height, device) @ textures
    along_x, along_y = _flows(height, width, device)
    return (across.flatten(-2)[..., None, :] * along_x).addcmul_(down.flatten(-2)[..., None, :], along_y)


def best_shifts(query: Tensor, reference: Tensor) -> Tensor:
    """(..., 2) the shift along x and y that best lays (..., h, w) textures on each other, beyond a step's reach."""
    height, width = query.shape[-2:]
    products = torch.fft.irfft2(torch.fft.rfft2(query) * torch.fft.rfft2(reference).conj(), (height, width))
    shifts = _shifts(height, width, query.device)
    return shifts[(products.flatten(-2) * (1 - shifts.square().sum(1)).clamp_min(0)).argmax(-1)]


@constant
def _prior(knots: int) -> Tensor:
    """(2, 8 K, 8 K) for a rigid tile and for a moving one."""
    changes = torch.eye(knots, dtype=torch.float64).diff(dim=0)
    damping = torch.tensor(_DAMPING * knots, dtype=torch.float64).diag()
    stiffness = torch.tensor([(_RIGID,) * _UNKNOWNS, _STIFFNESS], dtype=torch.float64).diag_embed()
    return torch.stack([damping + torch.kron(changes.T @ changes, own) for own in stiffness])


@constant
def _derivative(size: int) -> Tensor:
    """(size, size) by five taps, since thumbnails are too sharp for three; in the units of a frame."""
    padded = F.pad(torch.eye(size)[None], (2, 2), "replicate")[0].T
    return (8 * (padded[3:-1] - padded[1:-3]) - (padded[4:] - padded[:-4])) * (size / 24)


@constant
def _flows(height: int, width: int) -> Tensor:
    """(2, 8, h * w) how far each unknown moves each pixel along x and along y."""
    x, y = pixel_centres(height, width, torch.device("cpu")).T
    zero, one = torch.zeros_like(x), torch.ones_like(x)
    flows = (x, y, one, zero, zero, zero, -x * x, -x * y), (zero, zero, zero, x, y, one, -x * y, -y * y)
    return torch.stack([torch.stack(flow) for flow in flows])


@constant
def _shifts(height: int, width: int) -> Tensor:
    """(h * w, 2) what each place of a circular correlation stands for."""
    return 2 * torch.cartesian_prod(torch.fft.fftfreq(height), torch.fft.fftfreq(width)).flip(1)
