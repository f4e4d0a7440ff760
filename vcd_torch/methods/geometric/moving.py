"""Follows a copy whose place in the frame changes: a zoom, a pan across it, a drifting inset, a hand-held camera."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import Lens, Warp, is_plausible

_LEAST_SPACING = 6.0
_KEPT_LIKENESS = 0.7
_KEPT_AREA = 0.45
_MOST_SHIFT = 3


def track(comparison: Comparison, run: Run) -> tuple[Warp, Run] | None:
    """Grow a run outward from its middle, with one matrix for about each thumbnail, while the pictures stay alike."""
    pair, mask = comparison.pair, comparison.mask
    low, high = sorted(run.thumbnail(edge) for edge in (comparison.pictures.start, comparison.pictures.stop - 1))
    room = range(max(comparison.thumbnails.start, round(low)), min(comparison.thumbnails.stop, round(high) + 1))
    middle = (run.first + run.last) // 2
    if len(room) < 3 or middle not in room:
        return None
    run = run.over(max(middle - 1, room[0]), min(middle + 1, room[-1]))
    warp, run, likeness = _caught_up(pair, run, comparison.warp, mask)
    least = _KEPT_LIKENESS * float(likeness.max())
    stride = max(1, round(_LEAST_SPACING / abs(run.slope)))
    may_grow = [True, True]
    while True:
        first = max(run.first - stride * may_grow[0], room[0])
        last = min(run.last + stride * may_grow[1], room[-1])
        if (first, last) == (run.first, run.last):
            break
        wider, longer, likeness = _caught_up(pair, run.over(first, last), warp, mask)
        shown = Lens(wider.matrices, pair.shape).visible()
        if not is_plausible(wider.typical) or shown.amin(0).sum() < _KEPT_AREA * shown.sum((1, 2)).max():
            break
        alike = (likeness[[0, -1]] > least).tolist()
        may_grow = [may and is_alike for may, is_alike in zip(may_grow, alike, strict=True)]
        warp, run = wider, longer.over(first if alike[0] else run.first, last if alike[1] else run.last)
    return (_spanning(warp, run.over(run.first - 1, run.last + 1)), run) if is_plausible(warp.typical) else None


def _caught_up(pair: Pair, run: Run, warp: Warp, mask: Tensor | None) -> tuple[Warp, Run, Tensor]:
    """As `register`, over a run that has grown. Its ends may be too far off for small steps, so shifts are tried."""
    warp = _spanning(warp, run)
    height, width = pair.shape
    ends = [run.first, run.last] if run.slope > 0 else [run.last, run.first]
    pictures = [min(max(round(run.picture(end)), 0), len(pair.pictures) - 1) for end in ends]
    lens = Lens(warp.matrices[[0, -1]], pair.shape)
    texture = Texture(lens.visible() * (1 if mask is None else mask))
    query = texture(shrink(lens(pair.pictures[pictures]), pair.shape))
    reference = texture(pair.thumbnails[ends].to(query))
    side = 2 * _MOST_SHIFT + 1
    shifted = F.pad(query, (_MOST_SHIFT,) * 4).unfold(1, height, 1).unfold(2, width, 1)
    best = (shifted * reference[:, None, None]).sum((3, 4)).flatten(1).argmax(1)
    shifts = (torch.stack([best % side, best // side], dim=1) - _MOST_SHIFT) * query.new_tensor([2 / width, 2 / height])
    matrices = warp.matrices.clone()
    matrices[[0, -1], :, 2:] += matrices[[0, -1], :, :2] @ shifts[..., None]
    return register(pair, run, Warp(matrices, warp.first, warp.spacing), mask, 3)


def _spanning(warp: Warp, run: Run) -> Warp:
    """The warp with matrices over the whole run; beyond what it knew, it keeps moving as it did."""
    low, high = sorted((run.picture(run.first), run.picture(run.last)))
    gaps = max(1, min(len(run) - 1, round((high - low) / _LEAST_SPACING)))
    spacing = max(high - low, 1) / gaps
    pictures = low + spacing * torch.arange(gaps + 1, device=warp.matrices.device)
    if not warp.moves:
        return Warp(warp.matrices.repeat(gaps + 1, 1, 1), low, spacing)
    known = pictures.clamp(warp.first, warp.first + warp.spacing * (len(warp.matrices) - 1))
    return Warp(2 * warp.at(known) - warp.at(2 * known - pictures), low, spacing)
