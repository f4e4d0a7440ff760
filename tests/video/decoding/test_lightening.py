"""What is left out of VP9 and AV1, against decoding all of it."""

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import clip, write_video
from vcd_torch.video.decoding.av1 import without_unneeded_frames
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.decoding.vp9 import without_loop_filter
from vcd_torch.video.frames import Clip, View

VIEWS = {"all": View(2, 64 * 36)}


def read(path, monkeypatch, lightened, clip=None):
    """The frames, and how many were decoded for them."""
    decoded, decode = [], PyAVSource._decode
    with monkeypatch.context() as patch:
        patch.setattr(PyAVSource, "_decode", lambda *given: (decoded.append(0) or one for one in decode(*given)))
        if not lightened:
            patch.setattr(PyAVSource, "_lightened", lambda _, packets: packets)
        chunks = list(read_video(path, VIEWS, clip=clip))
    assert chunks[-1].damage is None
    return np.concatenate([chunk.frames["all"] for chunk in chunks]).astype(int), len(decoded)


@pytest.mark.parametrize("settings", ["keyint=50", "pred-struct=1:scm=1", "film-grain=8:irefresh-type=1:keyint=32"])
def test_av1_gives_the_same_frames_from_fewer(tmp_path, monkeypatch, settings):
    options = {"preset": "10", "svtav1-params": f"lp=1:{settings}"}
    path = write_video(tmp_path / "a.mp4", clip("bikes", 128, 72)[:110], codec="libsvtav1", options=options)
    for part in (None, Clip(2.3, 4)):
        (quick, fewer), (slow, every) = (read(path, monkeypatch, way, part) for way in (True, False))
        assert np.array_equal(quick, slow) and fewer < every


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p"])
def test_vp9_looks_the_same_without_its_loop_filter(tmp_path, monkeypatch, pix_fmt):
    options = {"deadline": "realtime", "cpu-used": "8", "crf": "40", "g": "35"}
    frames = clip("bikes", 256, 144)[:60]
    path = write_video(tmp_path / "a.webm", frames, codec="libvpx-vp9", pix_fmt=pix_fmt, options=options)
    (quick, fewer), (slow, every) = (read(path, monkeypatch, way) for way in (True, False))
    assert 0 < np.abs(quick - slow).mean() < 1 and fewer < every


@given(st.lists(st.binary(min_size=1, max_size=40), max_size=5))
def test_damaged_packets_reach_the_decoder(contents):
    for lightened in (without_loop_filter, without_unneeded_frames):
        packets = [*((av.Packet(bytearray(content)), True) for content in contents), (None, True)]
        assert len(list(lightened(packets))) == len(packets)
