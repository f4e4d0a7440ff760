"""Finds the rectangle in a frame that is most likely an inset, and cuts it out for a closer look.

An inset's border is straight and stays put, while what lies on either side of it moves.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant

SIDE = 136
"""Of a close-up, in pixels."""
# How many columns and rows are tried as a border, and over how many pixels each is judged for that.
_LINES, _STRETCH = 14, 16
# The side of a square of the same area, in shares of the frame's. Larger insets show well enough without a closer look.
_SMALLEST, _LARGEST = 0.1, 0.55
_WIDEST = 2.4
# In grey levels: a weaker step is no edge.
_FAINT = 6
# The sharpness of a line by chance.
_CHANCE = 0.3


def find_insets(frames: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 4) left, top, right and bottom in shares of the frame, and (N,) how clear that border is.

    `frames` (N, J, H, W) are J moments around each time.
    """
    frames = frames.short()
    height, width = frames.shape[2:]
    (columns, down), (rows, across) = _lines(frames), _lines(frames.mT)
    first, second = _pairs(columns.shape[1], frames.device)

    def sides(sums: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """(N, pair of lines, pair of ends) the evidence of the two lines between the ends, and of the weaker."""
        at_ends = sums.take_along_dim(ends[:, None] // 2, 2)
        lengths = (ends[:, second] - ends[:, first]).clamp_min(1)[:, None]
        evidence = (at_ends[..., second] - at_ends[..., first]) / lengths**0.75
        return evidence[:, first] + evidence[:, second], torch.minimum(evidence[:, first], evidence[:, second])

    (upright, weaker), (level, weaker_level) = sides(down, rows), sides(across, columns)
    wide, high = (ends[:, second] - ends[:, first] for ends in (columns, rows))
    size, aspect = (wide[:, :, None] * high[:, None] / (height * width)).sqrt(), wide[:, :, None] / high[:, None]
    fits = (size > _SMALLEST) & (size < _LARGEST) & (aspect < _WIDEST) & (aspect > 1 / _WIDEST)
    merit = (upright + level.mT + 2 * torch.minimum(weaker, weaker_level.mT)).where(fits, -torch.inf)
    clarity, best = merit.flatten(1).max(1, keepdim=True)
    x, y = best // len(first), best % len(first)
    edges = (
        columns.gather(1, first[x]),
        rows.gather(1, first[y]),
        columns.gather(1, second[x]),
        rows.gather(1, second[y]),
    )
    return torch.cat([edge / side for edge, side in zip(edges, (width, height) * 2, strict=True)], dim=1), clarity[:, 0]


def close_ups(frames: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(N, SIDE, SIDE) from (N, H, W) frames, with the box at the top left; and (N, 2) the shares of the frame shown.

    Beyond the box its last pixels repeat, so that no point is found there.
    """
    height, width = frames.shape[1:]
    start, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    longer = torch.maximum(size[:, :1] * width, size[:, 1:] * height).clamp_min(1)
    reach = torch.cat([longer / width, longer / height], dim=1)
    steps = ((torch.arange(SIDE, device=frames.device) + 0.5) / SIDE)[:, None] * reach[:, None]
    x, y = (2 * (start[:, None] + torch.minimum(steps, size[:, None])) - 1).unbind(2)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=3)
    return F.grid_sample(frames[:, None].float(), grid, padding_mode="border", align_corners=False)[:, 0], reach


def _lines(frames: Tensor) -> tuple[Tensor, Tensor]:
    """(N, L) the frame's edges and the likeliest columns, rising; (N, L, H / 2 + 1) the evidence summed down each."""
    # Every second row will do. Over time, the steps of what moves spread out.
    steps = F.pad(frames[:, :, ::2].contiguous().diff(dim=3).abs_().sum(1, dtype=torch.int16), (3, 3))
    # A border is a step that its neighbours on either side lack. It may be spread over two pixels.
    own = steps[..., 3:-3] + torch.maximum(steps[..., 2:-4], steps[..., 4:-2])
    around = steps[..., :-6] + steps[..., 1:-5] + steps[..., 5:-1] + steps[..., 6:]
    sharpness = (own / around.add_(own).add_(_FAINT * frames.shape[1])).sub_(_CHANCE)
    sums = F.pad(sharpness.cumsum(1), (1, 1, 1, 0))
    merit = (sums[:, _STRETCH // 2 :] - sums[:, : -(_STRETCH // 2)]).amax(1)[:, 1:-1]
    peaks = merit.where(merit >= F.max_pool1d(merit, 5, 1, 2), -torch.inf)
    best = peaks.topk(min(_LINES, peaks.shape[1])).indices.sort(1).values + 1
    columns = F.pad(F.pad(best, (1, 0)), (0, 1), value=frames.shape[3])
    return columns, sums.mT.take_along_dim(columns[..., None], 1)


@constant
def _pairs(count: int) -> Tensor:
    return torch.triu_indices(count, count, 1)
