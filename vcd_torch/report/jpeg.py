"""Compresses the page's frames."""

from fractions import Fraction

import av
import numpy as np

from vcd_torch.video.frames import Pixels

_QUANTISER, _THUMBNAIL_QUANTISER = 7, 2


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
