"""The two forms of fingerprint: sparse for an index, dense for a query."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.descriptors import mirror_order
from vcd_torch.features.points import Points, extract_points
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.methods.geometric.keys import CELL_SHIFT, as_bright, encode, pack_shape
from vcd_torch.methods.geometric.settings import POINT_RATE, QUERY_POINT_RATE
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.video.frames import View

# A query is seen larger, so that a small inset still shows the points that were stored.
STORED_VIEW = View(POINT_RATE, 20_000)
QUERY_VIEW = View(QUERY_POINT_RATE, 2 * STORED_VIEW.area)
_STORED_SHARES = (26, 18, 12, 8)
_QUERY_SHARES = (34, 36, 26, 18, 10, 4)
_PROBES = 4
REFRESH_SECONDS = 4
_RESHAPED_EVERY = 3


def keyed_points(pictures: Tensor, points: int, codebook: Tensors) -> tuple[Points, Tensor]:
    """K points in each of (N, H, W) pictures of `STORED_VIEW`, and their (N, K) keys. Every shape is static."""
    found = extract_points(pictures, _share_out(points, _STORED_SHARES))
    descriptors, angle = as_bright(found)
    keys = encode(descriptors.flatten(0, 1), codebook).view_as(angle)
    return found, keys | pack_shape(found.dark, found.level, angle)


def stored_points(pictures: Tensor, start: float, points: int, codebook: Tensors) -> Tensors:
    """The postings of (N, H, W) pictures of `STORED_VIEW`, from `start` seconds on."""
    found, keys = keyed_points(pictures, points, codebook)
    position = (found.position * 255).round()

    # A point that stays put is stored only every few seconds.
    cells = keys >> CELL_SHIFT
    stays = (cells[1:, :, None] == cells[:-1, None]) & (torch.cdist(position[1:], position[:-1], p=1) <= 2)
    repeated = F.pad((stays & found.valid[:-1, None]).any(2), (0, 0, 1, 0))
    repeated[:: REFRESH_SECONDS * POINT_RATE] = False
    picture, place = (found.valid & ~repeated).nonzero(as_tuple=True)
    return {
        KEY: keys[picture, place],
        ROW: (picture + round(start * POINT_RATE)).int(),
        "postings.position": position[picture, place].byte(),
    }


def query_points(pictures: Tensor, start: float, points: int, codebook: Tensors) -> Tensors:
    """The P points of (N, H, W) pictures of `QUERY_VIEW`, from `start` seconds on.

    `time`, `shape` and `reshaped` are (P,), `position` is (P, 2), and `keys` (P, 2, probes) are to be looked up for
    the point as seen and as mirrored. Descriptors bear a moderate stretch only, so some pictures are described again
    at `reshaped_aspect`, in the size of stored ones.
    """
    times = start + torch.arange(len(pictures), device=pictures.device, dtype=torch.float64) / QUERY_POINT_RATE
    few = slice(None, None, _RESHAPED_EVERY)
    reshaped = shrink(pictures[few], STORED_VIEW.size(reshaped_aspect(pictures.shape[2] / pictures.shape[1])))
    return concatenate(
        [
            _probing_points(pictures, times, _share_out(points, _QUERY_SHARES), codebook, reshaped=False),
            _probing_points(reshaped, times[few], _share_out(points // 3, _STORED_SHARES), codebook, reshaped=True),
        ]
    )


def reshaped_aspect(aspect: float) -> float:
    """The shape that a frame most likely had if it was squeezed into this one."""
    return 16 / 9 if aspect < 1.2 else 9 / 16


def _probing_points(pictures: Tensor, times: Tensor, counts: list[int], codebook: Tensors, reshaped: bool) -> Tensors:
    found = extract_points(pictures, counts)
    descriptors, angle = as_bright(found)
    kept = found.valid.nonzero(as_tuple=True)
    both = torch.stack([descriptors[kept], descriptors[kept][:, mirror_order(pictures.device)]], dim=1)
    return {
        "time": times[kept[0]],
        "position": found.position[kept],
        "shape": pack_shape(found.dark, found.level, angle)[kept],
        "reshaped": torch.full_like(kept[0], reshaped),
        "keys": encode(both.flatten(0, 1), codebook, _PROBES).view(-1, 2, _PROBES),
    }


def _share_out(points: int, shares: Sequence[int]) -> list[int]:
    return [round(points * share / sum(shares)) for share in shares]
