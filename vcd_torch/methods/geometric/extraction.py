"""The two fingerprints: sparse points for an index, and points with several probes each for a query."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.features.insets import SIDE, close_ups, find_insets
from vcd_torch.features.points import Points, extract_points
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.geometric.keys import CELL_SHIFT, OUTLINE, as_bright, encode, pack_shape, probe_keys
from vcd_torch.methods.geometric.settings import POINT_RATE, QUERY_POINT_RATE, QUERY_RATE
from vcd_torch.methods.geometric.thumbnails import outlines, shrink
from vcd_torch.video.frames import View

# A query is seen larger, so that a small inset still shows the points that were stored.
STORED_VIEW = View(POINT_RATE, 20_000)
QUERY_VIEW = View(QUERY_POINT_RATE, 2 * STORED_VIEW.area, exact=False)
CLOSE_VIEW = View(QUERY_POINT_RATE, 128_000, exact=False, rough=True)
_STORED_SHARES = (26, 18, 12, 8)
# A line drawing keeps none of a frame's blobs, but those of its outlines. One point in so many is from these.
_OUTLINE_EVERY, _OUTLINE_SHARES = 10, (0, 1, 1, 1)
_QUERY_SHARES = (36, 36, 25, 16, 11, 5, 2)
PROBES = 4
REFRESH_SECONDS = 4
_RESHAPED_EVERY, _CLOSE_EVERY = 3, 2
# A query of one frame has no others to make up for points that it lacks, so it gets this many times as many.
_IMAGE_POINTS = 3
POINT_COLUMNS = ("time", "position", "shape", "reshaped", "zoom", "keys")


def keyed_points(frames: Tensor, points: int, codebook: Tensors) -> tuple[Points, Tensor]:
    """K points in each of (N, H, W) frames of `STORED_VIEW`, and their (N, K) keys. Every shape is static."""
    drawn = _share_out(points // _OUTLINE_EVERY, _OUTLINE_SHARES)
    found = extract_points(frames, _share_out(points - sum(drawn), _STORED_SHARES))
    if any(drawn):
        lines = extract_points(outlines(frames), drawn)
        found = found.joined(replace(lines, level=lines.level + OUTLINE))
    descriptors, angle = as_bright(found)
    keys = encode(descriptors.flatten(0, 1), codebook).view_as(angle)
    return found, keys | pack_shape(found.dark, found.level, angle)


def stored_points(frames: Tensor, start: float, points: int, codebook: Tensors) -> Tensors:
    """The postings of (N, H, W) frames of `STORED_VIEW`, from `start` seconds on."""
    found, keys = keyed_points(frames, points, codebook)
    position = (found.position * 255).round()

    # A point that stays put is stored only every few seconds.
    cells = keys >> CELL_SHIFT
    stays = (cells[1:, :, None] == cells[:-1, None]) & (torch.cdist(position[1:], position[:-1], p=1) <= 2)
    repeated = F.pad((stays & found.valid[:-1, None]).any(2), (0, 0, 1, 0))
    repeated[:: REFRESH_SECONDS * POINT_RATE] = False
    frame, place = (found.valid & ~repeated).nonzero(as_tuple=True)
    return {
        KEY: keys[frame, place],
        ROW: (frame + round(start * POINT_RATE)).int(),
        "postings.position": position[frame, place].byte(),
    }


class Clip(NamedTuple):
    large: Tensor
    """(N, H, W) frames of `QUERY_VIEW`."""
    start: float = 0.0
    close: Tensor | None = None
    """The same moments in a larger size, to cut close-ups from."""
    is_image: bool = False

    @classmethod
    def taken_from(cls, piece: Tensors, start: float) -> Self:
        """Of a piece that still has its frames, and loses them."""
        return cls(piece.pop("large"), start, piece.pop("close"), float(piece["extent"][0, 0]) < 1 / QUERY_RATE)


def query_points(clips: Sequence[Clip], points: int, codebook: Tensors) -> list[Tensors]:
    """The P points of each clip.

    `time`, `shape`, `reshaped` and `zoom` are (P,), `position` is (P, 2), and `keys` (P, 2, probes) are to be looked up
    for the point as seen and as mirrored; they are negative where a frame has too few points. Some frames get further
    looks. Descriptors bear a moderate stretch only, so one is at `reshaped_aspect`, in the size of stored frames. The
    other is at what may be an inset, which it enlarges `zoom` times.
    """
    by_size = defaultdict(list)
    for number, clip in enumerate(clips):
        close = None if clip.close is None else clip.close.shape[1:]
        by_size[clip.is_image, clip.large.shape[1:], close].append(number)
    found: dict[int, Tensors] = {}
    for (is_image, *_), numbers in by_size.items():
        wanted = points * (_IMAGE_POINTS if is_image else 1)
        found |= zip(numbers, _of_one_size([clips[number] for number in numbers], wanted, codebook), strict=True)
    return [found[number] for number in range(len(clips))]


def reshaped_aspect(aspect: float) -> float:
    """The shape that a frame most likely had if it was squeezed into this one."""
    return 16 / 9 if aspect < 1.2 else 9 / 16


class _Look(NamedTuple):
    frames: NDArray
    """(N,) which of the batch it is at."""
    points: Points
    reshaped: bool = False
    zoom: Tensor | float = 1.0
    """(N, 1)"""


def _of_one_size(clips: Sequence[Clip], points: int, codebook: Tensors) -> list[Tensors]:
    frames, lengths = torch.cat([one.large for one in clips]), np.array([len(one.large) for one in clips])
    device, clip = frames.device, np.repeat(np.arange(len(clips)), lengths)
    ticks = np.concatenate([np.arange(length) for length in lengths])
    times = np.array([one.start for one in clips])[clip] + ticks / QUERY_POINT_RATE
    few = np.flatnonzero(ticks % _RESHAPED_EVERY == 0)
    squeezed = shrink(frames[upload(few, device)], STORED_VIEW.size(reshaped_aspect(frames.shape[2] / frames.shape[1])))
    looks = [
        _Look(np.arange(len(times)), extract_points(frames, _share_out(points, _QUERY_SHARES))),
        _Look(few, extract_points(squeezed, _share_out(points // 3, _STORED_SHARES)), reshaped=True),
    ]
    if close := [one.close[::_CLOSE_EVERY] for one in clips if one.close is not None]:
        near = np.flatnonzero(ticks % _CLOSE_EVERY == 0)
        steps = np.clip((-1, 0, 1), -ticks[near, None], (lengths[clip] - 1 - ticks)[near, None])
        boxes, _ = find_insets(frames[upload(near[:, None] + steps, device)])
        pictures, reach = close_ups(torch.cat(close), boxes)
        inset = extract_points(pictures, _share_out(points * 3 // 10, _STORED_SHARES))
        in_frame = replace(inset, position=boxes[:, None, :2] + inset.position * reach[:, None])
        looks.append(_Look(near, in_frame, zoom=SIDE / frames.shape[2] / reach[:, :1]))

    frame = np.concatenate([look.frames.repeat(look.points.valid.shape[1]) for look in looks])
    reshaped = np.repeat([int(look.reshaped) for look in looks], [look.points.valid.numel() for look in looks])
    zooms = (torch.ones_like(look.points.angle) * look.zoom for look in looks)
    order = np.argsort(clip[frame], kind="stable")
    on_device = upload(order, device)
    found = Points.joined(*(look.points.flattened() for look in looks))
    descriptors, angle = as_bright(found)
    columns = {
        "time": upload(times[frame[order]], device),
        "position": found.position[0, on_device],
        "shape": pack_shape(found.dark, found.level, angle)[0, on_device],
        "reshaped": upload(reshaped[order], device),
        "zoom": torch.cat([zoom.flatten() for zoom in zooms])[on_device],
        "keys": probe_keys(descriptors[0], codebook, PROBES).where(found.valid[0, :, None, None], -1)[on_device],
    }
    parts = [column.split(np.bincount(clip[frame]).tolist()) for column in columns.values()]
    return [dict(zip(columns, own, strict=True)) for own in zip(*parts, strict=True)]


def _share_out(points: int, shares: Sequence[int]) -> list[int]:
    coarser = [round(points * share / sum(shares)) for share in shares[1:]]
    return [points - sum(coarser), *coarser]
