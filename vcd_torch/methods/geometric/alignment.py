"""Finds when a candidate's seconds of query were shown in the reference: the best line of their similarity matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.methods.geometric.settings import UNIT_SLOPE
from vcd_torch.methods.geometric.thumbnails import SHAPE, Texture, correlation, uncovered
from vcd_torch.methods.geometric.warps import Sampler
from vcd_torch.methods.stretches import best_stretches

FRAMES, THUMBNAILS = 60, 40
_SLOWEST, _FASTEST = 0.25, 8
_PEAKS, _FANS, _REACH = 8, 2, 7
# The energy of a change that coding noise alone can cause.
NOISE = 0.004


def align(frames: Tensor, shown: Tensor, thumbnails: Tensor, stored: Tensor, warps: Tensor, masks: Tensor) -> Tensor:
    """(T, 3) the frame and the thumbnail at the middle of each tile's best run, and its frames to a thumbnail.

    A tile has (T, N, H, W) frames and (T, M, h, w) thumbnails, of which those that are not `shown` (T, N) and `stored`
    (T, M) only fill it up; a (T, 3, 3) warp; and a (T, h, w) mask of the pixels that count.
    """
    sampler, thumbnails = Sampler(warps, SHAPE), thumbnails.float()
    warped = sampler(frames)
    masks = (masks * sampler.visible() * uncovered(warped, thumbnails))[:, None]
    texture, scale = Texture(masks), masks.sum((2, 3)).clamp_min(1).rsqrt()[..., None]
    # Scaled so that the product of two rows is a mean over the pixels.
    query, reference = (texture(side).flatten(2) * scale for side in (warped, thumbnails))
    products, gram = query @ reference.mT, query @ query.mT
    energy, ref_energy = gram.diagonal(dim1=1, dim2=2), reference.square().sum(2)
    alike = correlation(products, energy[:, :, None], ref_energy[:, None]).where(shown[..., None] & stored[:, None], -1)

    row, column, slope = _lines(alike, query, reference)
    steps = torch.arange(-_REACH, _REACH + 1, device=row.device)
    rows, columns = (row[..., None] + slope[:, None] * steps).round().long(), column[..., None] + steps
    inside = (rows >= 0) & (rows < FRAMES) & (columns >= 0) & (columns < THUMBNAILS)
    rows, columns = rows.clamp(0, FRAMES - 1), columns.clamp(0, THUMBNAILS - 1)

    def read(matrix: Tensor, at: Tensor) -> Tensor:
        return matrix.flatten(1).gather(1, at.flatten(1)).view_as(at)

    # Frames that look alike prove only the scene. What tells the moment is that both videos change alike.
    now, before, later = rows[..., 1:], rows[..., :-1], columns[..., 1:]
    ref_steps = F.pad(products.diff(dim=2), (1, 0))
    shared = read(ref_steps, now * THUMBNAILS + later) - read(ref_steps, before * THUMBNAILS + later)
    change = read(energy[:, :, None] + energy[:, None] - 2 * gram, now * FRAMES + before).clamp_min(0)
    ref_change = read(F.pad(reference.diff(dim=1).square().sum(2), (1, 0)), later)
    motion = torch.minimum(change, ref_change)
    agreement = shared * (change * ref_change + 1e-10).rsqrt()
    links = (-(1.03 - agreement).clamp_min(0.03).log() - 0.4) * motion / (motion + NOISE)

    # A frame that fits another thumbnail much better comes from another moment.
    regret = ((1.03 - alike) / (1.03 - alike.amax(2, keepdim=True))).log()
    gains = read(alike - 0.3 - 1.5 * regret, rows * THUMBNAILS + columns).where(inside, -1e3)
    # A fast line meets more thumbnails in the same time, and gains less by mere likeness.
    gains = gains * (slope.abs() / UNIT_SLOPE).clamp_max(1)[:, None]
    # The run must reach the middle of the tile, where the candidate is, and not be that of a neighbour.
    past, near = (rows - FRAMES // 2) * slope.sign()[:, None], slope.abs().clamp_min(UNIT_SLOPE)[:, None]
    may_end = (past <= near).flatten(0, 1), (past >= -near).flatten(0, 1)
    totals, first, last = best_stretches(gains.flatten(0, 1), F.pad(links, (1, 0)).flatten(0, 1), *may_end)
    unusual = 0.6 * (slope != UNIT_SLOPE) + 0.6 * (slope < 0)
    best = (totals.view_as(row) - unusual).argmax(1, keepdim=True)
    middle = (first + last).view_as(row).gather(1, best) // 2 - _REACH
    return torch.cat(
        [
            row.gather(1, best) + slope[best] * middle,
            (column.gather(1, best) + middle).clamp(0, THUMBNAILS - 1),
            slope[best],
        ],
        dim=1,
    )


def _lines(alike: Tensor, query: Tensor, reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(T, L) rows and columns and (L,) slopes: all speeds through the best peaks, and the usual one near each."""
    device = alike.device
    # What a pair shares beyond what each shares with its neighbours in time.
    rests = [_without_trend(len(side[0]), reach, device) @ side for side, reach in ((query, 15), (reference, 2))]
    query, reference = (rest * (rest.square().sum(2, keepdim=True) + NOISE / 2).rsqrt() for rest in rests)
    off_centre = (torch.arange(FRAMES, device=device)[:, None] - FRAMES // 2).abs()
    merit, rows = (alike + 0.5 * (query @ reference.mT) - 0.012 * off_centre).max(1)
    columns = merit.topk(_PEAKS).indices
    peak, nudge, slope = _bank(device)
    return rows.gather(1, columns)[:, peak.long()] + nudge, columns[:, peak.long()], slope


@constant
def _without_trend(length: int, reach: int) -> Tensor:
    near = ((torch.arange(length)[:, None] - torch.arange(length)).abs() <= reach).float()
    return torch.eye(length) - near / near.sum(1, keepdim=True)


@constant
def _bank() -> Tensor:
    """(3, L) for each line: the peak that it passes, how many frames beside it, and its slope."""
    speeds = [2 ** (step / 8) for step in range(-32, 33) if _SLOWEST <= 2 ** (step / 8) <= _FASTEST]
    fans = [(peak, 0, sign * UNIT_SLOPE / speed) for peak in range(_FANS) for speed in speeds for sign in (1, -1)]
    usual = [(peak, nudge, UNIT_SLOPE) for peak in range(_PEAKS) for nudge in range(-2, 3)]
    return torch.tensor(usual + fans).T.contiguous()
