"""The two forms of fingerprint: sparse for an index, dense for a query."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vcd_torch.features.descriptors import mirror_order
from vcd_torch.features.points import extract_points
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.geometric.keys import encode, with_shape
from vcd_torch.methods.geometric.settings import POINT_RATE, QUERY_POINT_RATE, THUMBNAIL_RATE
from vcd_torch.methods.geometric.thumbnails import shrink, thumbnail_shape

# A query is seen larger, so that a small inset still shows the points that were stored.
STORED_AREA, QUERY_AREA, QUERY_PICTURE_AREA = 40_000, 80_000, 128 * 72
_STORED_SHARES = (16, 16, 14, 10, 8)
_QUERY_SHARES = (40, 40, 36, 32, 24, 12, 8)
_PROBES = 4


def stored_form(pictures: Tensor, start: float, aspect: float, points: int, codebook: Tensors) -> Tensors:
    """Of (N, H, W) pictures at `THUMBNAIL_RATE`, from `start` seconds on."""
    found = extract_points(pictures[:: THUMBNAIL_RATE // POINT_RATE], _share_out(points, _STORED_SHARES))
    picture, place = found.valid.nonzero(as_tuple=True)
    keys = encode(found.descriptor[picture, place], codebook)[:, 0]
    return {
        "thumbnails": shrink(pictures, thumbnail_shape(aspect)).flatten(1).round().byte().cpu(),
        KEY: with_shape(keys, found.level[picture, place], found.angle[picture, place]).cpu(),
        ROW: (picture + round(start * POINT_RATE)).int().cpu(),
        "postings.position": (found.position[picture, place] * 255).round().byte().cpu(),
    }


def query_points(pictures: Tensor, start: float, points: int, codebook: Tensors) -> Tensors:
    """Of (N, H, W) pictures at `QUERY_POINT_RATE`: `time` (P,), `position` (P, 2), `level` (P,), `angle` (P,), and
    `keys` (P, 2, probes) to look up, as seen and as mirrored."""
    found = extract_points(pictures, _share_out(points, _QUERY_SHARES))
    picture, place = found.valid.nonzero(as_tuple=True)
    descriptors = found.descriptor[picture, place]
    both = torch.stack([descriptors, descriptors[:, mirror_order(pictures.device)]], dim=1)
    return {
        "time": start + picture.double() / QUERY_POINT_RATE,
        "position": found.position[picture, place],
        "level": found.level[picture, place],
        "angle": found.angle[picture, place],
        "keys": encode(both.flatten(0, 1), codebook, _PROBES).view(-1, 2, _PROBES),
    }


def _share_out(points: int, shares: Sequence[int]) -> list[int]:
    return [round(points * share / sum(shares)) for share in shares]
