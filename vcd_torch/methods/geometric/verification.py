"""Measures tiles: a few consecutive thumbnails, each beside the frame of the query that should show it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.geometric.alignment import NOISE
from vcd_torch.methods.geometric.registration import best_shifts, jacobian, register
from vcd_torch.methods.geometric.settings import UNIT_SLOPE
from vcd_torch.methods.geometric.thumbnails import SHAPE, Texture, agreement, correlation, uncovered
from vcd_torch.methods.geometric.warps import Sampler

PAIRS, FEATURES = 8, 35
AGREEING_MISFIT = 8
AREAS = slice(4, 7)
"""The logarithms of how many detailed pixels agree as a solid part, how many agree at all, and how many there are."""
AREA_FLOOR = 10
SUMMARY = [0, AGREEING_MISFIT, 22, 23, 30]
"""The features that say most of a run too: the misfit of all pixels, of the agreeing ones and of their own motion, how
much of that there is, and how far the warp is from the whole frame."""
_CHOICES = 5
_ITERATIONS = 3


class Tiles(NamedTuple):
    thumbnails: Tensor
    """(T, K, h, w) uint8"""
    stored: Tensor
    """(T, K) False for those beyond the ends of the reference."""
    frames: Tensor
    """(T, K) where each is expected in the frame buffer, not rounded."""
    slope: Tensor
    """(T,) frames to a thumbnail."""
    stride: Tensor
    """(T,) thumbnails from one pair to the next."""
    bounds: Tensor
    """(T, 2) the first and the last frame of the tile's window."""
    warps: Tensor
    """(T, K, 3, 3)"""
    masks: Tensor
    """(T, h, w) the pixels that are expected to agree."""
    moving: Tensor
    """(T,) whether the warp may change from pair to pair."""
    drawn: Tensor
    """(T,) whether the thumbnails are outlines, which even their own drawing resembles only roughly."""


class Measured(NamedTuple):
    valid: Tensor
    """(T, K) whether both sides of a pair exist."""
    frames: Tensor
    precision: Tensor
    """(T, K) where each thumbnail was found, and the inverse of that place's variance."""
    warps: Tensor
    """(T, K, 3, 3)"""
    masks: Tensor
    """(T, h, w) the pixels that agree."""
    features: Tensor
    """(T, K, F) what the scorer sees."""


def verify(buffer: Tensor, tiles: Tiles) -> Measured:
    """`buffer` (N, H, W) uint8 holds the frames of all windows."""
    low, high = tiles.bounds[:, :1], tiles.bounds[:, 1:]
    valid = tiles.stored & (tiles.frames > low - 1) & (tiles.frames < high + 0.5)
    # Slow motion changes little from frame to frame, so there the choices lie further apart.
    stride = (tiles.stride * tiles.slope.abs() / UNIT_SLOPE).round().clamp_min(1)[:, None, None]
    offsets = torch.arange(_CHOICES, device=buffer.device) - _CHOICES // 2
    places = (tiles.frames.round()[..., None] + stride * offsets).clamp(low[..., None], high[..., None])
    frames = buffer.index_select(0, places.long().flatten()).unflatten(0, places.shape).float()
    stored, expected = tiles.thumbnails.float(), tiles.masks[:, None] * valid[..., None, None]
    moving, times = tiles.moving[:, None], places @ _blends(buffer.device).T
    astray = ((times - tiles.frames[..., None]) / stride).square()

    # Frames are paired before the warp is refined, or a pan would pass a wrong moment off as a shift.
    sampler = Sampler(tiles.warps, SHAPE)
    masks = expected * sampler.visible()
    query, misfit = _compare(sampler(frames), stored, masks)
    nearest = (misfit + (0.02 + moving[..., None]) * astray)[..., ::2].argmin(2)
    # A crop that slides may have left the part of the reference that it was expected in.
    whole = Texture(torch.ones_like(stored[0, 0]))(stored)
    shifts = best_shifts(_pick(query, nearest), whole) * moving[..., None]
    warps = tiles.warps + F.pad(tiles.warps[..., :2] @ shifts[..., None], (2, 0))
    masks = expected * Sampler(warps, SHAPE).visible()
    warps = register(_pick(frames, nearest), stored, warps, masks, tiles.moving, _ITERATIONS)

    sampler = Sampler(warps, SHAPE, 2)
    warped, visible = sampler(frames), sampler.visible() * valid[..., None, None]
    query, misfit = _compare(warped, stored, expected * visible)
    best = (misfit + 0.02 * astray).argmin(2)
    chances = (-6 * misfit).softmax(2)
    found = (chances * times).sum(2)
    spread = (chances * (times - found[..., None]).square()).sum(2)
    precision = (1 / (spread + 0.15) - 1 / (times.var(2, correction=0) + 0.15)).clamp_min(0)
    warped = (_blends(buffer.device)[best][..., None, None] * warped).sum(2)

    masks, features = _measure(warped, stored, visible, valid, (expected * visible), misfit)
    speed = (UNIT_SLOPE / tiles.slope)[:, None].expand_as(found)
    linear = warps[..., :2, :2]
    features += [
        _energy(query[:, :, -1] - query[:, :, 0], visible),
        precision.log1p(),
        _pick(astray, best).sqrt(),
        speed.abs().log(),
        (speed - 1).abs().mul(50).tanh(),
        (warps - warps.round()).flatten(2).abs().amax(2).clamp(0.004, 0.2).log(),
        (linear[..., 0, 0] * linear[..., 1, 1] - linear[..., 0, 1] * linear[..., 1, 0]).abs().clamp(0.01, 10).log(),
        (_step(warps).flatten(2).abs().amax(2) + 0.005).log(),
        moving.expand_as(found).float(),
        tiles.drawn[:, None].expand_as(found).float(),
    ]
    table = torch.stack(features, dim=2).nan_to_num(0, 0, 0) * valid[..., None]
    return Measured(valid, found, precision, warps, masks, table)


def _compare(warped: Tensor, stored: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """The textures of (T, K, J, h, w) choices, and (T, K, 2 J - 1) the misfit of each blend."""
    query, reference = Texture(masks[:, :, None])(warped), Texture(masks)(stored)
    blends, rows = _blends(warped.device), query.flatten(3)
    area = masks.sum((2, 3)).clamp_min(1)[..., None]
    products = (rows * reference.flatten(2)[:, :, None]).sum(3) @ blends.T
    energies = ((blends @ (rows @ rows.mT)) * blends).sum(3)
    alike = correlation(products / area, energies / area, reference.square().sum((2, 3))[..., None] / area)
    return query, (1.01 - alike).log()


def _measure(
    warped: Tensor, stored: Tensor, visible: Tensor, valid: Tensor, expected: Tensor, misfit: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The (T, h, w) pixels that agree, and (T, K) measurements of (T, K, h, w) pairs: on those pixels, and on all."""
    clear = uncovered(warped, stored)[:, None]
    texture = Texture(visible * (0.05 + 0.95 * clear))
    query, reference = texture(warped), texture(stored)
    # The pairs that are most alike say which pixels were copied, since the others may lie beyond the copy.
    say = (1.01 - misfit.amin(2).exp()).clamp_min(0.01).pow(4) * (expected.sum((2, 3)) > 0) + 1e-9
    say = (say / say.sum(1, keepdim=True))[..., None, None]
    same, detail = agreement(query, reference, say)
    same = same * clear[:, 0]
    masks = ((same - 0.25) / 0.3).clamp(0, 1)
    masks = torch.minimum(masks, F.avg_pool2d(masks, 3, 1, 1, count_include_pad=False)).square()
    features = _statistics(query, reference, visible, valid)[:3]

    # A ticker or an animated logo changes alike in two videos too, but is no solid part of the frame.
    shown = (visible * say).sum(1)
    detailed, agreeing = (detail > 0.05) * shown, (same > 0.4) * shown
    solid = (F.avg_pool2d(agreeing, 5, 1, 2) > 0.9) * detailed
    areas = torch.stack([shown, solid, agreeing * detailed, detailed * clear[:, 0], shown * (1 - clear[:, 0])])
    features += list((areas.sum((2, 3)) + AREA_FLOOR).log()[..., None].expand(-1, -1, valid.shape[1]))

    weights = visible * (0.01 + masks[:, None])
    texture = Texture(weights)
    query, reference = texture(warped), texture(stored)
    features += _statistics(query, reference, weights, valid) + _own_motion(query, reference, weights)
    return masks, features


def _statistics(query: Tensor, reference: Tensor, weights: Tensor, valid: Tensor) -> list[Tensor]:
    """Each (T, K), from the products of all textures of a tile."""
    count = valid.shape[1]
    rows = torch.cat([query, reference], dim=1).flatten(2)
    gram = (rows @ rows.mT) / weights.sum((2, 3)).amax(1).clamp_min(1)[:, None, None]
    energy = gram.diagonal(dim1=1, dim2=2)
    misfit = (1.01 - correlation(gram, energy[:, :, None], energy[:, None])).log()
    others = valid[:, None] & (torch.eye(count, device=valid.device) == 0)
    rivals = misfit[:, :, count:].where(others.repeat(1, 2, 1), 0).amin(2)
    own = misfit.diagonal(count, 1, 2)

    # Changes since the thumbnail before, across this one, and from the mean of the tile.
    steps = _differences(count, valid.device).expand(len(valid), -1, -1)
    mean = (valid / valid.sum(1, keepdim=True).clamp_min(1))[:, None]
    mixes = torch.cat([steps, torch.eye(count, device=valid.device) - mean], dim=1)
    blocks = gram[:, :count, count:], gram[:, :count, :count], gram[:, count:, count:]
    moments = [((mixes @ block) * mixes).sum(2).split(count, dim=1) for block in blocks]
    changes = [value for kind in zip(*moments, strict=True) for value in _change(*kind)]
    levels = (energy + NOISE).log()
    return [own, *changes, own - rivals[:, :count], rivals[:, count:], *levels.split(count, dim=1)]


def _own_motion(query: Tensor, reference: Tensor, weights: Tensor) -> list[Tensor]:
    """The changes, less what a move of the camera or a fade explains: any two pans over one scene change alike."""
    scenes = (query + reference) / 2
    scenes = scenes - _step(scenes) / 2
    changes = torch.stack([_step(query), _step(reference)], dim=2).flatten(3)
    rows = torch.cat([changes, jacobian(scenes)[:, :, :6], scenes.flatten(2)[:, :, None]], dim=2)
    gram = (rows @ rows.mT) / weights.sum((2, 3)).amax(1).clamp_min(1)[:, None, None, None]
    normal = gram[..., 2:, 2:] + 1e-4 * torch.eye(7, device=gram.device)
    moments = gram[..., :2, :2] - gram[..., :2, 2:] @ torch.linalg.solve_ex(normal, gram[..., 2:, :2]).result
    return _change(moments[..., 0, 1], moments[..., 0, 0], moments[..., 1, 1])


def _change(shared: Tensor, own: Tensor, theirs: Tensor) -> list[Tensor]:
    """How alike two changes are, how large the smaller is, and by how much the reference's is the larger."""
    own, theirs = (energy.clamp_min(0) + NOISE / 8 for energy in (own, theirs))
    alike = shared * (own * theirs).rsqrt()
    return [(1.02 - alike).clamp_min(0.02).log(), torch.minimum(own, theirs).log(), (theirs / own).log()]


def _energy(textures: Tensor, weights: Tensor) -> Tensor:
    return (textures.square().sum((2, 3)) / weights.sum((2, 3)).clamp_min(1) + NOISE / 8).log()


def _step(values: Tensor) -> Tensor:
    """The change of (T, K, ...) values since the pair before; none for the first."""
    return values.diff(dim=1, prepend=values[:, :1])


def _pick(choices: Tensor, at: Tensor) -> Tensor:
    """One of (T, K, J, ...) for each of (T, K)."""
    first = torch.arange(0, at.numel() * choices.shape[2], choices.shape[2], device=at.device)
    return choices.flatten(0, 2).index_select(0, first + at.flatten()).unflatten(0, at.shape)


@constant
def _blends() -> Tensor:
    """(2 J - 1, J) each choice, and between them their means: the moment of a thumbnail may fall between frames."""
    return F.interpolate(torch.eye(_CHOICES)[None], 2 * _CHOICES - 1, mode="linear", align_corners=True)[
        0
    ].T.contiguous()


@constant
def _differences(count: int) -> Tensor:
    """(2 K, K) each thumbnail less the one before, then the one after less the one before."""
    eye, at = torch.eye(count), torch.arange(count)
    before, after = eye[(at - 1).clamp_min(0)], eye[(at + 1).clamp_max(count - 1)]
    return torch.cat([eye - before, after - before])
