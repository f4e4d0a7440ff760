"""Valid files with features that FFmpeg or its defaults mishandle, and files that only look like videos."""

import gzip
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch.errors import NotAVideo
from vcd_torch.video.decoding import pyav
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.decoding.scaling import Scaler
from vcd_torch.video.frames import View

VIEW = View(3, 160 * 90, colour=True)
TRAIL_N, TSA_N, TSA_R, STSA_N = 0, 2, 3, 4


def frames(count=75):
    return clip("bikes", 160, 90)[:count]


def pictures(path, **options):
    chunks = list(read_video(path, {"only": VIEW}, **options))
    assert not chunks[-1].damage
    return np.concatenate([chunk.frames["only"] for chunk in chunks])


def write_hevc(path, layers, more, mark):
    """The frames of the second layer get this mark, which says that none in their own layer refers to them."""
    settings = f"log-level=none:pools=1:frame-threads=1:keyint=60:bframes=3:b-adapt=0:temporal-layers={layers}{more}"
    with av.open(path, "w") as video:
        stream = video.add_stream("libx265", 25, {"preset": "superfast", "x265-params": settings}, width=160, height=90)
        for frame in [*(av.VideoFrame.from_ndarray(np.array(pixels), "rgb24") for pixels in frames(130)), None]:
            for packet in stream.encode(frame):
                packet.update(bytes(packet).replace(bytes([0, 0, 1, TSA_R << 1, 2]), bytes([0, 0, 1, mark << 1, 2])))
                video.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "layers", "more", "mark"),
    [
        ("a.mp4", 0, "", TSA_N),
        ("a.mov", 2, "", TSA_N),
        ("a.mp4", 3, "", TSA_N),
        ("a.mkv", 3, ":open-gop=0", TRAIL_N),
        ("a.ts", 3, ":aud=1", STSA_N),
        ("a.flv", 3, "", TSA_N),
    ],
)
def test_skipping_spares_what_a_higher_temporal_layer_needs(tmp_path, monkeypatch, name, layers, more, mark):
    path = write_hevc(tmp_path / name, layers, more, mark)
    skipping, grouped = pictures(path), pictures(path, threads=2)
    with open_stream(path) as stream:
        decoded = len(list(pyav.PyAVSource(stream, {"only": VIEW}, 1, lambda: None).spans()))
    monkeypatch.setattr(pyav.PyAVSource, "_is_wanted", lambda *_: True)
    assert np.array_equal(skipping, plain := pictures(path)) and np.array_equal(grouped, plain)
    assert decoded < 110


def test_an_excerpt_of_av1_has_the_frames_that_nothing_refers_to(tmp_path):
    path = write_video(tmp_path / "a.mp4", frames(), codec="libsvtav1", options={"preset": "12", "g": "32"})
    assert np.array_equal(pictures(path, stretches=[(1, 2)]), pictures(path)[3:6])


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p10le", "gray", "gbrp"])
def test_a_frame_is_scaled_whatever_matrix_it_names(layout):
    def scaled(matrix, colour):
        frame = av.VideoFrame.from_ndarray(np.array(frames()[0]), "rgb24").reformat(format=layout)
        frame.colorspace = matrix
        return Scaler(colour)(frame, 18, 32).astype(int)

    for matrix in range(256):
        assert np.abs(scaled(matrix, False) - scaled(2, False)).mean() < 2
        assert np.abs(scaled(matrix, True) - scaled(2, True)).mean() < 2


@pytest.mark.parametrize("matrix", ["YCgCo", "ICtCp", "bt2020c"])
def test_a_file_with_a_rare_matrix_is_read(tmp_path, matrix):
    tagged = write_video(tmp_path / "tagged.mp4", frames(), options={"x264-params": f"colormatrix={matrix}"})
    with open_stream(tagged) as stream:
        assert stream.codec_context.colorspace in (8, 10, 14)
    assert np.array_equal(pictures(tagged), pictures(write_video(tmp_path / "plain.mp4", frames(), options={})))


def test_an_animated_webp_in_a_folder_is_a_video_and_a_still_one_is_not(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    source = write_video(tmp_path / "a.mp4", frames(100))
    write_video(folder / "a.webp", frames(100)[::2], Fraction(25, 2), "libwebp_anim")
    shutil.copy(write_video(folder / "photo.webp", frames(1), codec="libwebp"), folder / "same photo.webp")
    matches = vcd_torch.compare(folder, source, workers=0)
    assert (set(matches.videos), matches.skipped, matches.damaged) == ({str(folder / "a.webp"), str(source)}, [], [])
    (match,) = matches
    assert (match.query_start, match.query_end, match.ref_start, match.ref_end) == pytest.approx((0, 4, 0, 4), abs=0.2)
    (group,) = vcd_torch.dedup([folder, source], workers=0).groups
    assert (group.keep, group.duplicates) == (str(source), [str(folder / "a.webp")])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.m3u8", b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n", "a playlist"),
        ("a.mp4", b"\xef\xbb\xbf#EXTM3U\r\na.mp4\r\n", "a playlist"),
        ("a.ffconcat", b"ffconcat version 1.0\nfile a.mp4\n", "a playlist"),
        ("a.mpd", b'<?xml version="1.0"?>\n<MPD xmlns="urn:mpeg:dash:schema:mpd:2011"></MPD>', "a playlist"),
        ("a.mp4.gz", gzip.compress(bytes(99)), "a compressed file"),
        ("a.mp4", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
        ("a.mp4", b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        ("a.mp4", b"anything else" * 9, "not a video, or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_video_is_called_what_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NotAVideo, match=cause):
        pictures(tmp_path / name)


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264"])
def test_an_archive_is_named_with_the_way_to_read_it(tmp_path, kind, name):
    write_video(tmp_path / name, frames(25))
    archive = shutil.make_archive(str(tmp_path / "all"), kind, tmp_path, name)
    with pytest.raises(NotAVideo, match=f"a {kind} archive.*{kind}://::"):
        pictures(tmp_path / archive)
