"""The two fingerprints: sparse points for an index, and points with several probes each for a query."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.features.descriptors import mirror_order
from vcd_torch.features.points import Points, extract_points
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.geometric.keys import CELL_SHIFT, as_bright, encode, pack_shape
from vcd_torch.methods.geometric.settings import POINT_RATE, QUERY_POINT_RATE
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.video.frames import View

# A query is seen larger, so that a small inset still shows the points that were stored.
STORED_VIEW = View(POINT_RATE, 20_000)
QUERY_VIEW = View(QUERY_POINT_RATE, 2 * STORED_VIEW.area, exact=False)
_STORED_SHARES = (26, 18, 12, 8)
_QUERY_SHARES = (36, 36, 25, 16, 11, 5, 2)
PROBES = 4
REFRESH_SECONDS = 4
_RESHAPED_EVERY = 3
POINT_COLUMNS = ("time", "position", "shape", "reshaped", "keys")


def keyed_points(frames: Tensor, points: int, codebook: Tensors) -> tuple[Points, Tensor]:
    """K points in each of (N, H, W) frames of `STORED_VIEW`, and their (N, K) keys. Every shape is static."""
    found = extract_points(frames, _share_out(points, _STORED_SHARES))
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


def query_points(clips: Sequence[tuple[Tensor, float]], points: int, codebook: Tensors) -> list[Tensors]:
    """The P points of each clip, which is (N, H, W) frames of `QUERY_VIEW` and the second at which they begin.

    `time`, `shape` and `reshaped` are (P,), `position` is (P, 2), and `keys` (P, 2, probes) are to be looked up for
    the point as seen and as mirrored; they are negative where a frame has too few points. Descriptors bear a moderate
    stretch only, so some frames are described again at `reshaped_aspect`, in the size of stored ones.
    """
    by_size = defaultdict(list)
    for number, (frames, _) in enumerate(clips):
        by_size[frames.shape[1:]].append(number)
    found: dict[int, Tensors] = {}
    for numbers in by_size.values():
        found |= zip(numbers, _of_one_size([clips[number] for number in numbers], points, codebook), strict=True)
    return [found[number] for number in range(len(clips))]


def reshaped_aspect(aspect: float) -> float:
    """The shape that a frame most likely had if it was squeezed into this one."""
    return 16 / 9 if aspect < 1.2 else 9 / 16


def _of_one_size(clips: Sequence[tuple[Tensor, float]], points: int, codebook: Tensors) -> list[Tensors]:
    frames, lengths = torch.cat([frames for frames, _ in clips]), [len(frames) for frames, _ in clips]
    device, clip = frames.device, np.repeat(np.arange(len(clips)), lengths)
    ticks = np.concatenate([np.arange(length) for length in lengths])
    times = np.array([start for _, start in clips])[clip] + ticks / QUERY_POINT_RATE
    few = np.flatnonzero(ticks % _RESHAPED_EVERY == 0)
    size = STORED_VIEW.size(reshaped_aspect(frames.shape[2] / frames.shape[1]))
    plain = extract_points(frames, _share_out(points, _QUERY_SHARES))
    reshaped = extract_points(shrink(frames[upload(few, device)], size), _share_out(points // 3, _STORED_SHARES))

    frame = np.concatenate([np.arange(len(times)).repeat(plain.valid.shape[1]), few.repeat(reshaped.valid.shape[1])])
    order = np.argsort(clip[frame], kind="stable")
    on_device = upload(order, device)
    both = zip(vars(plain).values(), vars(reshaped).values(), strict=True)
    found = Points(*(torch.cat([one.flatten(0, 1), other.flatten(0, 1)]) for one, other in both))
    descriptors, angle = as_bright(found)
    keys = [encode(side, codebook, PROBES) for side in (descriptors, descriptors.index_select(1, mirror_order(device)))]
    columns = {
        "time": upload(times[frame[order]], device),
        "position": found.position[on_device],
        "shape": pack_shape(found.dark, found.level, angle)[on_device],
        "reshaped": (on_device >= plain.valid.numel()).long(),
        "keys": torch.stack(keys, dim=1).where(found.valid[:, None, None], -1)[on_device],
    }
    parts = [column.split(np.bincount(clip[frame]).tolist()) for column in columns.values()]
    return [dict(zip(columns, own, strict=True)) for own in zip(*parts, strict=True)]


def _share_out(points: int, shares: Sequence[int]) -> list[int]:
    return [round(points * share / sum(shares)) for share in shares]
