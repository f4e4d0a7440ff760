"""Finds what one frame shows that another does not, beyond tone, blur and coding noise.

Frames are (N, 3, H, W) float YCbCr from 0 to 255, warped onto each other.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.thumbnails import blur

# In grey levels.
_LEAST_TOLERANCE, _USUAL_TOLERANCE, _MOST_NOISE = 5.0, 11.0, 12.0
_FLAT, _CLEAR_CHANGE = 14.0, 6.0
# Where both frames have an edge, a slight shift changes much.
_EDGE_SHARE = 0.3
_SPOT, _LEAST_IN_SPOT = 5, 4
_SAMPLES, _SPARSE = 1500, 13
_HD_TO_SD = ((1.0, 0.1016, 0.1961), (0.0, 0.9899, -0.1107), (0.0, -0.0725, 0.9834))


def additions_of_both(frames: Tensor, others: Tensor, motion: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
    """As `additions` in each direction. No change of tone or sharpness is sought for frames that agree as they are."""
    spots = torch.zeros(2, len(frames), *shown.shape, dtype=torch.bool, device=shown.device)
    if len(at := _may_differ(frames, others, shown).nonzero()[:, 0]):
        frames, others, motion = frames[at], others[at], motion[at]
        spots[0, at], spots[1, at] = additions(frames, others, motion, shown), additions(others, frames, motion, shown)
    return spots[0], spots[1]


def _may_differ(frames: Tensor, others: Tensor, shown: Tensor) -> Tensor:
    """(N,) by the test of `additions`, with less allowance for noise and none for motion. In bytes, which is quick."""
    pair = torch.stack([frames.byte(), others.byte()])
    samples = pair[:, :, 0].flatten(2).index_select(2, _sample_places(shown)).float()
    contrast, noise = 0.3 * samples.std(2).amin(0), 2 * (samples[0] - samples[1]).abs().median(1).values
    tolerance = contrast.clamp(_LEAST_TOLERANCE, _USUAL_TOLERANCE) + noise.minimum(contrast).clamp_max(_MOST_NOISE / 3)
    error = _highest(torch.maximum(*pair) - torch.minimum(*pair))
    edges = _highest(torch.minimum(*local_range(pair)))
    odd = error > tolerance.byte()[:, None, None] + (edges >> 2) + (edges >> 5)  # a little less than `_EDGE_SHARE`
    return _in_spots(odd & shown).flatten(1).any(1)


def _sample_places(shown: Tensor) -> Tensor:
    places = shown.flatten().nonzero()[:, 0]
    return places[:: max(1, len(places) // _SAMPLES) | 1]


def _pooled(planes: Tensor, size: int) -> Tensor:
    """As `avg_pool2d`, which is several times as slow."""
    down, across = (
        torch.eye(side // size, device=planes.device).repeat_interleave(size, 0) / size for side in planes.shape[-2:]
    )
    return (down.T @ planes[..., : len(down), : len(across)]) @ across


def _highest(frames: Tensor) -> Tensor:
    """(N, H, W) of their three planes; quicker than `amax`."""
    return torch.maximum(torch.maximum(frames[:, 0], frames[:, 1]), frames[:, 2])


def additions(frames: Tensor, others: Tensor, motion: Tensor, shown: Tensor) -> Tensor:
    """(N, H, W) the spots of `frames` that no change of tone or sharpness makes from `others`.

    `motion` (N, 1, H, W) is how much each pixel changes around this moment, and `shown` (H, W) says which count.
    """
    places = _sample_places(shown)

    def sample(planes: Tensor) -> Tensor:
        return planes.flatten(2).index_select(2, places)

    basis = _basis(others)
    expected = (_mix(sample(basis), sample(frames)) @ basis.flatten(2)).clamp_(0, 255).view_as(frames)
    error = (frames - expected).abs_()
    errors, moving = sample(error), sample(motion)
    contrast = 0.3 * sample(frames[:, :1]).std(2, keepdim=True)
    noise = torch.minimum(3 * errors.median(2, keepdim=True).values, contrast).clamp_max(_MOST_NOISE)
    # Where the errors follow the motion, one video lacks this very frame.
    mistimed = (torch.minimum(errors[:, :1], moving) * moving).sum(2) / (moving.square().sum(2) + 1)
    error -= (contrast.clamp(_LEAST_TOLERANCE, _USUAL_TOLERANCE) + noise)[..., None]
    excess = (_highest(error)[:, None] - (4 * mistimed).clamp_max(1)[..., None, None] * motion) * shown

    found = torch.zeros_like(excess[:, 0], dtype=torch.bool)
    if len(suspects := ((excess > 0).sum((1, 2, 3)) >= _LEAST_IN_SPOT).nonzero()[:, 0]):
        edges = torch.minimum(*(local_range(side.byte()[suspects]) for side in (frames, expected)))
        found[suspects] = _in_spots(excess[suspects, 0] > _EDGE_SHARE * _highest(edges))
    return found


def change_moments(frames: Tensor, others: Tensor, shown: Tensor) -> Tensor:
    """(2, 2) the products of the two videos' changes over half a second, at the spots where either clearly changes."""
    small = torch.stack([_pooled(side[:, 0] * shown, 3) for side in (frames, others)])
    changes = (small[:, 3:] - small[:, :-3]).flatten(1)
    changes = changes * (changes.abs().amax(0) > _CLEAR_CHANGE)
    return changes @ changes.T


def tone_shifts(frames: Tensor, others: Tensor, shown: Tensor) -> Tensor:
    """(N,) grey levels by which a change of brightness, contrast or colour moves the usual spot."""
    shares = _pooled(shown.float(), _SPOT).flatten()
    whole = shares > 0.5
    own, theirs = (_pooled(planes * shown, _SPOT).flatten(2)[..., whole] / shares[whole] for planes in (frames, others))
    luma, blue, red = ((own + theirs) / 256 - 1).unbind(1)
    basis = torch.stack([torch.ones_like(luma), luma, luma.square(), blue, red], dim=1)
    # A copy of another size is often converted between the colour matrices of HD and SD, which looks the same.
    convert = own.new_tensor(_HD_TO_SD)
    forms = own, *(matrix @ (own - 128) + 128 for matrix in (convert, torch.linalg.inv_ex(convert).inverse))
    shifts = _mix(basis, torch.cat([form - theirs for form in forms], dim=1)) @ basis
    return shifts.square().mean(2).view(len(own), len(forms), 3).sum(2).amin(1).sqrt()


def shows_something(frames: Tensor, where: Tensor | None = None) -> Tensor:
    """(N,) False where a frame, or its (H, W) part `where`, is flat."""
    values = frames[:, 0].flatten(1)
    values = values if where is None else values.index_select(1, where.flatten().nonzero()[:, 0])

    def stands_out(some: Tensor, margin: float) -> Tensor:
        return ((some - some.mean(1, keepdim=True)).abs_() > margin).sum(1) >= 2 * _LEAST_IN_SPOT

    # In most frames, a few of the pixels show it.
    found = stands_out(values[:, ::_SPARSE].float(), 2 * _FLAT)
    return found if found.all() else found | stands_out(values.float(), _FLAT)


def local_range(frames: Tensor) -> Tensor:
    """The brightest less the darkest of each pixel's neighbourhood of 5x5.

    Several times as fast as `max_pool2d`, which also finds where each maximum is.
    """
    highest = lowest = F.pad(frames.flatten(0, -3), (2, 2, 2, 2), "replicate")
    for axis in (-2, -1):
        for step in (1, 1, 2):
            size = highest.shape[axis] - step
            highest = torch.maximum(highest.narrow(axis, 0, size), highest.narrow(axis, step, size))
            lowest = torch.minimum(lowest.narrow(axis, 0, size), lowest.narrow(axis, step, size))
    return (highest - lowest).view_as(frames)


def _in_spots(odd: Tensor) -> Tensor:
    """(N, H, W) those of the marked pixels that have enough others around them."""
    counts = F.pad(odd.view(torch.uint8), (_SPOT // 2,) * 4)
    for axis in (-2, -1):
        size = counts.shape[axis] - _SPOT + 1
        counts = reduce(torch.add, (counts.narrow(axis, step, size) for step in range(_SPOT)))
    return odd & (counts >= _LEAST_IN_SPOT)


def _basis(frames: Tensor) -> Tensor:
    """(N, 8, H, W) planes whose sums are the frame under a curve of tone, a mix of colours and a blur."""
    luma, blue, red = (frames / 128 - 1).unbind(1)
    square, ones = luma.square(), torch.ones_like(luma)
    blurred = [blur(luma, width) / blur(ones[0], width) for width in (0.7, 1.8)]
    return torch.stack([ones, luma, square, square * luma, blue, red, *blurred], dim=1)


def _mix(basis: Tensor, wanted: Tensor) -> Tensor:
    """(N, C, B) the weights that best make (N, C, P) samples from (N, B, P) ones."""
    known = weighted = basis.double()
    wanted, ridge = wanted.double(), 1e-3 * torch.eye(known.shape[1], device=known.device)
    for _ in range(2):
        mix = torch.linalg.solve_ex(weighted @ known.mT + ridge, weighted @ wanted.mT).result.mT
        # An overlay must not bend the curve towards itself.
        weighted = known / (1 + (mix @ known - wanted).square().sum(1, keepdim=True) / 100).square()
    return mix.float()
