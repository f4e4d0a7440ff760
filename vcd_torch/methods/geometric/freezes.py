"""Compares one frame with the thumbnails of a moving reference: a still image, or a frame that a video holds.

With no motion to agree, the evidence is how well the frame fits one moment, and how much better than those around it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.thumbnails import SHAPE, Reference, Texture, agreement, correlation
from vcd_torch.methods.geometric.warps import Sampler

THUMBNAILS = 24
_STEPS = 3
# Among the measurements: the misfit of the best moment with that a second before or after it, whichever is less.
_CHANGE, _MOVING = 13, -3.5
# In log misfit: moments that fit no worse than the best by this much fit equally well.
_AS_GOOD = 0.15


class Freeze(NamedTuple):
    """A shot of a query window in which nothing moves, beside `THUMBNAILS` thumbnails from `first` on."""

    reference: Reference
    shot: range
    first: int
    warp: NDArray
    strength: float
    """That of its candidate."""
    odds: float = 0.0
    span: tuple[float, float] = (0.0, 0.0)
    """The seconds of the reference that fit equally well."""
    features: NDArray | None = None
    """This and the two before are known once it has been verified."""

    @property
    def is_in_motion(self) -> bool:
        """Whether the reference moves at that moment."""
        return self.features is not None and self.features[_CHANGE] > _MOVING


def verify_freezes(
    frames: Tensor, thumbnails: Tensor, stored: Tensor, warps: Tensor, strengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """(T, F) measurements, the (T, 2) first and last thumbnail that fit best, and the refined (T, 3, 3) warps.

    `frames` are (T, H, W), and `thumbnails` (T, M, h, w), of which those that are not (T, M) `stored` only fill up.
    """
    frames, warps, rigid = frames[:, None].float(), warps[:, None], torch.zeros_like(stored[:, 0])
    # The moment of a frame may fall between two thumbnails.
    moments = thumbnails.float().repeat_interleave(2, 1)
    moments, exists = (moments[:, :-1] + moments[:, 1:]) / 2, stored.repeat_interleave(2, 1)[:, 1:]
    places = torch.arange(moments.shape[1], device=frames.device)

    def compare(masks: Tensor | float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What is visible, both sides' textures, and (T, 2 M - 1) the misfit of each moment."""
        sampler = Sampler(warps, SHAPE, 2)
        texture = Texture(weights := sampler.visible() * masks)
        query, references = texture(sampler(frames[:, :, None])[:, :, 0]), texture(moments)
        misfits = _misfit(query, references, weights).where(exists, 1)
        return sampler.visible(), query, references, misfits

    def at(values: Tensor, chosen: Tensor) -> Tensor:
        return values.take_along_dim(chosen.clamp(0, len(places) - 1).view(-1, *(1,) * (values.ndim - 1)), 1)

    # The warp is rough at first, so the candidate's own moment has a say.
    visible, _, _, misfits = compare(1.0)
    best = (misfits + 0.01 * (places - THUMBNAILS).abs()).argmin(1)
    warps = register(frames, at(moments, best), warps, visible, rigid, _STEPS)
    best = compare(1.0)[3].argmin(1)
    warps = register(frames, at(moments, best), warps, visible, rigid, _STEPS)

    visible, query, references, plain = compare(1.0)
    same, detail = (part[:, None] for part in agreement(query, at(references, plain.argmin(1)), 1))
    masks = ((same - 0.25) / 0.3).clamp(0, 1)
    masks = torch.minimum(masks, F.avg_pool2d(masks, 3, 1, 1, count_include_pad=False)).square()
    _, _, references, misfits = compare(0.01 + masks)
    least, best = misfits.min(1)

    detailed = (detail > 0.1) * visible
    solid = (F.avg_pool2d((same > 0.4) * visible, 5, 1, 2) > 0.9) * detailed
    areas = [visible, detailed, solid, (query.square() > 0.1) * visible, (same < 0) * detailed]
    shares = [((same > level) * detailed).sum((1, 2, 3)) / (detailed.sum((1, 2, 3)) + 10) for level in (0.4, 0.7, 0.9)]
    apart, own = (places - best[:, None]).abs(), at(references, best)
    rivals = [misfits.where(apart > reach, 1).amin(1) - least for reach in (1, 4, 10)]
    changes = [_misfit(own, at(references, best + step), visible * (0.01 + masks))[:, 0] for step in (-2, 2)]
    warps = warps[:, 0]
    (a, b, c, d), off = warps[:, :2, :2].flatten(1).unbind(1), (warps - warps.round()).flatten(1).abs().amax(1)
    features = [
        least,
        plain.amin(1),
        *((area.sum((1, 2, 3)) + 10).log() for area in areas),
        *shares,
        *((rival + 0.05).log() for rival in rivals),
        torch.minimum(*changes),
        torch.maximum(*changes),
        (own.square().sum((1, 2, 3)) + 1).log(),
        off.clamp(0.004, 0.2).log(),
        (a * d - b * c).abs().clamp(0.01, 10).log(),
        (((a.hypot(c) + 1e-3) / (b.hypot(d) + 1e-3)).log().abs() + 0.02).log(),
        ((b.abs() + c.abs()) / (a.abs() + d.abs() + 0.1) + 0.01).log(),
        (warps[:, 2, :2].abs().sum(1) + 0.01).log(),
        (d < 0).float(),
        strengths.log(),
    ]
    worse = misfits > least[:, None] + _AS_GOOD
    first = places.where(worse & (places < best[:, None]), -1).amax(1) + 1
    last = places.where(worse & (places > best[:, None]), len(places)).amin(1) - 1
    return torch.stack(features, dim=1).nan_to_num(0, 0, 0), torch.stack([first, last], dim=1) / 2, warps


def _misfit(query: Tensor, references: Tensor, weights: Tensor) -> Tensor:
    """(T, M) between a (T, 1, h, w) texture and (T, M, h, w) others."""
    area = weights.sum((2, 3)).clamp_min(1)
    moments = (product.sum((2, 3)) / area for product in (query * references, query.square(), references.square()))
    return (1.01 - correlation(*moments)).log()
