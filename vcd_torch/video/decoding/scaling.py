"""Shrinks decoded frames of any pixel format to small ones of 8 bits."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from vcd_torch.video.frames import Pixels

# The matrices that FFmpeg's scaler accepts, as H.273 numbers them. It refuses YCgCo, ICtCp, constant luminance and the
# rest even where it need not apply them. Each has brightness in its first plane, so it can be scaled as any other.
_UNSPECIFIED, _ACCEPTED = 2, {0, 1, 2, 4, 5, 6, 7, 9}


class Scaler:
    """Keeps FFmpeg's scaling tables from frame to frame; use one for each output size."""

    def __init__(self, colour: bool) -> None:
        self._format = "yuv444p" if colour else "gray"
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame, height: int, width: int) -> Pixels:
        """(H, W) grey or (3, H, W) YCbCr, at full range whatever the frame's."""
        return self.convert(frame, height, width, self._format)

    def convert(self, frame: av.VideoFrame, height: int, width: int, pixel_format: str) -> Pixels:
        if frame.colorspace not in _ACCEPTED:
            frame.colorspace = _UNSPECIFIED
        small = self._reformatter.reformat(
            frame,
            width,
            height,
            pixel_format,
            interpolation="AREA",
            src_color_range=frame.color_range,
            dst_color_range="JPEG",
            threads=1,
        )
        return small.to_ndarray().astype(np.uint8, copy=False)
