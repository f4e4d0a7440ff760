"""Keeps and compresses, of one video's frames as they stream past, the few that the page needs."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import torch
from torch import Tensor

from vcd_torch.errors import UnreadableVideo
from vcd_torch.report.matrix import PATCH, patches
from vcd_torch.report.plan import Side
from vcd_torch.results import Region
from vcd_torch.video.frames import Pixels

Needs = Mapping[tuple[int, int], tuple[Side, Region]]
"""By the match's number, and 0 where the video is its query or 1 where it is the reference."""

# Times are rounded to ticks, and so may lie a little past the last picture.
_OVERHANG_SECONDS = 1.0
_QUANTISER, _THUMBNAIL_QUANTISER = 7, 2


class Picked(NamedTuple):
    frames: list[bytes]
    """A JPEG for each of the side's moments."""
    patches: Tensor
    """(N, PATCH, PATCH) uint8: the copied region at each time of the side's axis."""


def wanted_times(needs: Needs) -> list[float]:
    return [time for side, _ in needs.values() for time in side.moments + side.axis.times]


def pick(blocks: Iterable[tuple[int, Pixels]], rate: float, needs: Needs) -> dict[tuple[int, int], Picked]:
    """From (N, planes, H, W) blocks of pictures in order, each after the number of its first."""

    def ticks(times: list[float]) -> list[int]:
        return [max(0, round(time * rate)) for time in times]

    frame_ticks = {key: ticks(side.moments) for key, (side, _) in needs.items()}
    patch_ticks = {key: np.array(ticks(side.axis.times)) for key, (side, _) in needs.items()}
    kept = {key: torch.empty(len(wanted), PATCH, PATCH, dtype=torch.uint8) for key, wanted in patch_ticks.items()}
    wanted_frames = {tick for wanted in frame_ticks.values() for tick in wanted}
    frames: dict[int, bytes] = {}

    def take(block: Pixels, first: int) -> None:
        for tick in wanted_frames.intersection(range(first, first + len(block))):
            frames[tick] = encode_jpeg(block[tick - first])
        for key, wanted in patch_ticks.items():
            low, high = wanted.searchsorted([first, first + len(block)]).tolist()
            if low < high:
                kept[key][low:high] = patches(torch.from_numpy(block[wanted[low:high] - first, 0]), needs[key][1])

    seen, every = 0, np.array(ticks(wanted_times(needs)))
    for first, block in blocks:
        if ((every >= seen) & (every < first)).any():
            raise UnreadableVideo("a part of it is missing")
        take(block, first)
        seen = first + len(block)
    if (lacking := int(every.max()) + 1 - seen) > 0:
        if not seen or lacking > _OVERHANG_SECONDS * rate:
            raise UnreadableVideo("it ends too early")
        take(block[-1:].repeat(lacking, axis=0), seen)
    return {key: Picked([frames[tick] for tick in frame_ticks[key]], kept[key]) for key in needs}


def encode_jpeg(picture: Pixels) -> bytes:
    """Of a (3, H, W) YCbCr frame at full range, or a (1, H, W) grey thumbnail, which will be much enlarged."""
    encoder = av.CodecContext.create("mjpeg", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    planes, encoder.height, encoder.width = picture.shape
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuvj420p", Fraction(1), 1
    encoder.qmin = encoder.qmax = _QUANTISER if planes == 3 else _THUMBNAIL_QUANTISER
    encoder.options = {"flags": "+bitexact"}  # no comment that names the encoder
    if planes == 1:
        picture = np.pad(picture, ((0, 2), (0, 0), (0, 0)), constant_values=128)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "yuvj444p")
    return b"".join(map(bytes, encoder.encode(frame.reformat(format="yuvj420p", threads=1)) + encoder.encode(None)))
