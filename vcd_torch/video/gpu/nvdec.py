"""NVIDIA's hardware decoder, through PyAV. Frames stay in the GPU's memory.

FFmpeg writes frames on CUDA's default stream, and torch reads them there. So a read waits for its frame, and FFmpeg's
next use of that memory waits for the read.
"""

import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import av
import torch
from av.codec.hwaccel import HWAccel
from av.video.reformatter import ColorRange
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from vcd_torch.self_test import Unfit
from vcd_torch.video.arrays import ValueRange
from vcd_torch.video.decoding.groups import Packets
from vcd_torch.video.decoding.pyav import PyAVSource

# Black and white, at limited and at full range. P010 keeps its ten bits at the top of sixteen.
RANGES = {"nv12": ((16, 235), (0, 255)), "p010le": ((16 << 8, 235 << 8), (0, 1023 << 6))}


def check_driver() -> None:
    """FFmpeg would only report frames that it could not decode."""
    try:
        ctypes.CDLL("nvcuvid.dll" if sys.platform == "win32" else "libnvcuvid.so.1")
    except OSError:
        raise Unfit("the driver's libnvcuvid is missing; a container needs the driver capability `video`") from None


def accelerator(device: torch.device) -> HWAccel | None:
    """For the calling thread, which must also be the one that opens the file."""
    # FFmpeg refuses the primary context once torch has started it, but accepts it as this thread's current one.
    torch.cuda.set_device(device)
    torch.cuda.current_stream(device).synchronize()
    options: dict[str, Any] = {"primary_ctx": "0", "current_ctx": "1"}
    return HWAccel("cuda", str(device.index), allow_software_fallback=False, options=options, is_hw_owned=True)


class NvdecSource(PyAVSource):
    """For a stream that was opened with an `accelerator`, and one thread."""

    def spans(self) -> Iterator[tuple[av.VideoFrame, float]]:
        for span in super().spans():
            if self.damage:
                break
            yield span
        if self.damage:
            raise Unfit(self.damage)  # the CPU has the last word on what is lost

    def pixels(self, frame: av.VideoFrame) -> tuple[Tensor, ValueRange]:
        """(1, H, W) the upright luma, as a copy: the decoder gets its memory back at once."""
        if (layout := (frame.sw_format or frame.format).name) not in RANGES:
            raise Unfit(f"it gave frames in the format {layout}")
        # As a capsule, since torch would otherwise name its stream, which PyAV refuses. The strides carry the pitch.
        luma = from_dlpack(frame.planes[0].__dlpack__())
        luma = luma.clone() if luma.dtype == torch.uint8 else luma.float()
        if self._transposed:
            luma = luma.T
        if flipped := [axis for axis, step in enumerate((self._down, self._right)) if step < 0]:
            luma = luma.flip(flipped)
        return luma[None], RANGES[layout][frame.color_range == ColorRange.JPEG]

    def _decode(self, decoder: av.VideoCodecContext, packets: Packets) -> Iterator[av.VideoFrame]:
        def until_damaged() -> Packets:
            # A decoder that cannot start fails at every packet, and would otherwise be offered the whole file.
            for packet in packets:
                if self.damage:
                    return
                yield packet

        return super()._decode(decoder, until_damaged())
