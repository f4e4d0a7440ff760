import os
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.footage import RATE, clip, write_video
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.video import sampling
from vcd_torch.video.decoding import grouped, pyav
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import plain_frame_times
from vcd_torch.video.decoding.length import Clock
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.decoding.tails import without_tails
from vcd_torch.video.decoding.units import has_plain_units
from vcd_torch.video.frames import View

VIEW = View(5, 64 * 36)


def read(path, view=VIEW, **options):
    chunks = list(read_video(path, {"only": view}, **options))
    return np.concatenate([chunk.frames["only"] for chunk in chunks]).astype(float), chunks[-1]


def frames():
    return clip("bikes", 160, 90)[RATE : 4 * RATE]


def error(pictures, expected):
    return np.abs(pictures - expected).mean((-2, -1)).max()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clean") / "clean.mp4", frames())


def numbered(count):
    """Frames whose brightness tells their number."""
    return [np.full((32, 48, 3), 4 * (number % 60) + 8, np.uint8) for number in range(count)]


def numbers(pictures):
    return np.rint((pictures.mean((1, 2)) - 8) / 4).astype(int).tolist()


@pytest.mark.parametrize("rate", [Fraction(30000, 1001), 25, 7, 60])
@pytest.mark.parametrize("ticks", [2, 15])
def test_each_picture_is_the_frame_on_screen_at_its_tick(tmp_path, rate, ticks):
    options = {"qp": "0", "x264-params": "qp=4:bframes=5:b-adapt=0:scenecut=0"}
    path = write_video(tmp_path / "a.mp4", numbered(round(rate * 18)), rate, options=options)
    pictures, last = read(path, View(ticks, 24))
    assert last.end == pytest.approx(round(rate * 18) / rate)
    assert numbers(pictures) == [int((tick / ticks + 0.002) * rate) % 60 for tick in range(len(pictures))]
    assert len(pictures) == np.ceil((last.end - 0.002) * ticks)


@pytest.mark.parametrize("params", ["keyint=250", "keyint=19", "keyint=19:open-gop=1", "keyint=19:intra-refresh=1"])
@pytest.mark.parametrize("step", [5, 25])
def test_skipping_frames_changes_no_pixel(tmp_path, params, step):
    path = write_video(tmp_path / "a.mp4", clip("bikes", 160, 90), options={"x264-params": params})
    (every, whole), (few, last) = (read(path, View(rate, 160 * 90)) for rate in (RATE, RATE // step))
    assert np.array_equal(few, every[::step])
    assert (last.end, last.damage) == (whole.end, None)


def test_frames_before_a_restart_are_not_decoded(tmp_path):
    path = write_video(tmp_path / "a.mp4", frames(), options={"x264-params": "keyint=25:scenecut=0"})
    with open_stream(path) as stream:
        packets = [(packet, packet.is_keyframe) for packet in stream.container.demux(stream) if packet.size]
        assert has_plain_units(stream)
    assert len(list(without_tails([*packets, (None, True)], "h264"))) == 2 + RATE + 1


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"g": "30"}),
        ("libx264", {"g": "30", "x264-params": "open-gop=1:scenecut=0"}),
        ("libx264", {"x264-params": "keyint=infinite:scenecut=0"}),
        ("libx265", {"preset": "ultrafast", "x265-params": "keyint=30:log-level=none"}),
    ],
    ids=["closed groups", "open groups", "one group", "hevc"],
)
@pytest.mark.parametrize("counts_as_large", [False, True])
def test_threads_change_no_pixel(tmp_path, monkeypatch, codec, options, counts_as_large):
    if counts_as_large:
        monkeypatch.setattr(pyav, "SMALL_FRAME", 0)
        monkeypatch.setattr(grouped, "SMALL_FRAME", 0)
        monkeypatch.setattr(grouped, "_SECONDS_A_THREAD", 5)
    film = np.tile(clip("bikes", 160, 90), (2, 1, 1, 1))
    path = write_video(
        tmp_path / "a.mp4", film, codec=codec, options=options, prepare=lambda s: s.set_display_rotation(90)
    )
    (pictures, last), (expected, _) = read(path, threads=3), read(path)
    assert np.array_equal(pictures, expected)
    assert (last.end, last.damage) == (pytest.approx(20), None)


@pytest.mark.parametrize("repeated", [False, True], ids=["once", "at each keyframe"])
def test_threads_follow_settings_that_change_where_files_were_joined(tmp_path, repeated):
    film, parts = clip("bikes", 160, 90), []
    for number, params in enumerate(("keyint=50:scenecut=0", "keyint=50:scenecut=0:cabac=0")):
        params += ":repeat-headers=1" * repeated
        parts.append(av.open(write_video(tmp_path / f"{number}.mp4", film, options={"x264-params": params})))
    with av.open(tmp_path / "joined.mp4", "w") as joined, parts[0], parts[1]:
        stream = joined.add_stream_from_template(parts[0].streams.video[0])
        for number, part in enumerate(parts):
            settings = settings_as_units(part.streams.video[0].codec_context.extradata)
            for old in filter(lambda packet: packet.size, part.demux()):
                packet, shift, settings = av.Packet(settings + bytes(old)), int(10 * number / old.time_base), b""
                packet.pts, packet.dts, packet.time_base = old.pts + shift, old.dts + shift, old.time_base
                packet.stream, packet.is_keyframe = stream, old.is_keyframe
                joined.mux(packet)
    pictures, last = read(tmp_path / "joined.mp4", threads=3)
    assert last.damage is None
    assert np.array_equal(pictures[50:100], read(tmp_path / "1.mp4")[0])


def settings_as_units(header):
    sequence = header[6 : 8 + int.from_bytes(header[6:8])]
    rest = header[7 + len(sequence) :]
    return b"\0\0" + sequence + b"\0\0" + rest[: 2 + int.from_bytes(rest[:2])]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_frame_is_held_until_the_next_one(tmp_path, threads):
    with av.open(tmp_path / "slides.mkv", "w") as video:
        stream = video.add_stream("libx264", 10, width=48, height=32)
        for pixels, tenths in zip(numbered(4), (0, 15, 400, 410), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = tenths, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    assert numbers(read(tmp_path / "slides.mkv", View(1, 24), threads=threads)[0]) == [0] * 2 + [1] * 38 + [2, 3]


def test_chunks_are_short_and_join_up(tmp_path):
    chunks = list(read_video(write_video(tmp_path / "a.mp4", numbered(160), 4), {"a": View(2, 24)}))
    assert [(chunk.start, chunk.end, len(chunk.frames["a"])) for chunk in chunks] == [
        (0, 16, 32),
        (16, 32, 32),
        (32, 40, 16),
    ]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("h264.mkv", {}),
        ("h264.avi", {}),
        ("h264.ts", {"format": "mpegts"}),
        ("raw.h264", {"format": "h264"}),
        ("high10.mkv", {"pix_fmt": "yuv420p10le"}),
        ("full_range.mp4", {"pix_fmt": "yuvj420p"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8"}}),
        ("mpeg2.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("mjpeg.avi", {"codec": "mjpeg", "pix_fmt": "yuvj422p"}),
        ("rgb.mkv", {"codec": "ffv1", "pix_fmt": "bgr0"}),
        ("no suffix: видео", {"format": "mp4"}),
    ],
)
def test_every_form_reads_like_the_clean_one(tmp_path, clean, name, how):
    pictures, last = read(write_video(tmp_path / name, frames(), **how))
    assert (last.end, last.width, last.height, last.damage) == (pytest.approx(3, abs=0.01), 160, 90, None)
    assert error(pictures, read(clean)[0]) < 4


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_is_applied(tmp_path, clean, turns, mirrored):
    stored = np.rot90(frames()[:, :, ::-1] if mirrored else frames(), -turns, axes=(1, 2))
    path = write_video(tmp_path / "a.mp4", stored, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    pictures, last = read(path)
    assert (last.width, last.height) == (160, 90)
    assert error(pictures, read(clean)[0]) < 6


def test_tags_in_an_old_encoding_do_no_harm(tmp_path, clean):
    path = write_video(tmp_path / "a.mkv", frames(), prepare=lambda stream: stream.metadata.update(title="cafeteria"))
    path.write_bytes(path.read_bytes().replace(b"cafeteria", "cafétéria".encode("latin-1")))
    assert error(read(path)[0], read(clean)[0]) == 0


def test_pixel_aspect_is_applied(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    pictures, last = read(write_video(tmp_path / "a.mp4", frames()[:, :, ::2], prepare=widen))
    assert (last.width, last.height, pictures.shape[1:]) == (160, 90, (36, 64))


def test_joined_recordings_play_one_after_the_other(tmp_path, clean):
    part = write_video(tmp_path / "part.ts", frames(), format="mpegts").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    pictures, last = read(tmp_path / "joined.ts")
    assert last.end == pytest.approx(6, abs=0.1)
    assert error(pictures[:14], read(clean)[0][:14]) < 4


def test_the_clock_rides_out_bad_timestamps():
    clock = Clock(0.5, may_leap=True)
    stamps = [1000, 1000.5, None, 1001.5, 1001.4, 7, 8, 5000, 5000.5]
    assert [clock.tell(stamp) for stamp in stamps] == [0, 0.5, 1, 1.5, 1.5, 2, 3, 3.5, 4]


def test_the_readable_part_of_a_damaged_file_is_used(tmp_path, clean):
    content = bytearray(clean.read_bytes())
    content[len(content) // 2 : len(content) * 6 // 10] = bytes(len(content) * 6 // 10 - len(content) // 2)
    (tmp_path / "a.mp4").write_bytes(content)
    pictures, last = read(tmp_path / "a.mp4")
    assert last.damage
    assert error(pictures[:4], read(clean)[0][:4]) == 0


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"This is no video.\n" * 99, "video")])
def test_a_file_without_video_is_named_as_such(tmp_path, content, reason):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(NotAVideo, match=reason):
        read(tmp_path / "a.mp4")


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "stuck.mp4")
    with pytest.raises(UnreadableVideo, match="regular"):
        read(tmp_path / "stuck.mp4")


@pytest.mark.parametrize(("limit", "value", "reason"), [("MAX_PIXELS", 1000, "160x90"), ("MAX_HOURS", 0.0005, "hours")])
def test_limits_are_stated(clean, monkeypatch, limit, value, reason):
    monkeypatch.setattr(sampling, limit, value)
    with pytest.raises(UnreadableVideo, match=reason):
        read(clean)


def test_decord_gives_the_same_pictures(tmp_path):
    pytest.importorskip("decord")
    path = write_video(tmp_path / "a.mp4", clip("bikes", 160, 90))
    with open_stream(path) as stream:
        assert len(plain_frame_times(stream)) == 251
    (pictures, last), (expected, _) = read(path, decoder="decord"), read(path)
    assert last.end == pytest.approx(10)
    assert 0 < error(pictures, expected) < 5


def test_decord_is_not_given_files_that_it_misreads(tmp_path):
    turned = write_video(tmp_path / "a.mp4", frames(), prepare=lambda stream: stream.set_display_rotation(90))
    for path in (turned, write_video(tmp_path / "a.avi", frames())):
        assert np.array_equal(read(path, decoder="decord")[0], read(path)[0])
