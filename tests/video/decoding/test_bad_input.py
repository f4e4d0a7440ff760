import os
import select
import signal
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.footage import clip, write_video
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.video.decoding import decord, process
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.length import Clock
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View

VIEWS = {"only": View(1, 576)}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such guard")


def last_chunk(path):
    return list(read_video(path, VIEWS))[-1]


def write(path, seconds, muxing=None, sound_seconds=0):
    """One frame at each of these times."""
    with av.open(path, "w", container_options=muxing or {}) as video:
        stream = video.add_stream("libx264", 10, {"bf": "0"}, width=48, height=32)
        sound = video.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for pixels, second in zip(clip("bikes", 48, 32), seconds, strict=False):
            frame = av.VideoFrame.from_ndarray(np.array(pixels), "rgb24")
            frame.pts, frame.time_base = round(10 * second), Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            video.mux([*sound.encode(silence), *sound.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_file_that_is_cut_between_two_packets_is_reported(tmp_path, name):
    path = write(tmp_path / name, np.arange(60) / 10, {"movflags": "faststart"} if name == "a.mp4" else {})
    with av.open(path) as video:
        cut = [packet.pos for packet in video.demux()][40]
    os.truncate(path, cut)
    chunk = last_chunk(path)
    assert (chunk.end, chunk.damage) == (pytest.approx(4, abs=0.2), "the file ends too soon")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path, name):
    assert last_chunk(write(tmp_path / name, np.arange(20) / 10, sound_seconds=9)).damage is None


@pytest.mark.parametrize(
    ("step", "count", "muxing", "reason"),
    [(3000, 20, {}, "a frame a minute"), (3000, 20, {"live": "1"}, "a frame a minute"), (3500, 250, {}, "hours")],
)
def test_a_small_file_of_great_length_is_refused_before_its_first_picture(tmp_path, step, count, muxing, reason):
    with pytest.raises(UnreadableVideo, match=reason):
        next(read_video(write(tmp_path / "a.mkv", range(0, step * count, step), muxing), VIEWS))


def test_a_header_that_overstates_the_length_does_not_cost_the_file(tmp_path):
    content = (path := write(tmp_path / "a.mkv", np.arange(20) / 10)).read_bytes()
    path.write_bytes(content.replace(struct.pack(">d", 2000), struct.pack(">d", 1e11)))
    chunk = last_chunk(path)
    assert (chunk.end, chunk.damage) == (pytest.approx(2), "the file ends too soon")


def test_an_impossible_offset_costs_only_what_lies_there(tmp_path):
    path = write(tmp_path / "a.mp4", np.arange(60) / 10, {"movflags": "empty_moov", "frag_duration": "2000000"})
    content = bytearray(path.read_bytes())
    content[content.rindex(b"tfhd") + 12] = 0x7F  # the top byte of where the last fragment's data begins
    path.write_bytes(content)
    chunk = last_chunk(path)
    assert (chunk.end, bool(chunk.damage)) == (pytest.approx(4), True)


def test_a_header_that_states_huge_frames_is_refused(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n" + bytes(999))
    with pytest.raises(UnreadableVideo, match="16000x16000"):
        last_chunk(tmp_path / "a.y4m")


def visits_while_refusing(path, dismiss):
    """`dismiss` sends a waiting visitor away with nothing, so that reading ends, and raises if none waits."""
    visits = 0
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(last_chunk, path)
        while not wait([reading], 0.01).done:
            with suppress(OSError):
                dismiss()
                visits += 1
    assert isinstance(reading.exception(), NotAVideo)
    return visits


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_script_cannot_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("other.mp4")
    (script := tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    assert visits_while_refusing(script, lambda: os.close(os.open("other.mp4", os.O_WRONLY | os.O_NONBLOCK))) == 0


def test_a_playlist_cannot_open_the_network(tmp_path, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{address}\n#EXT-X-ENDLIST\n")
        assert visits_while_refusing(tmp_path / "a.m3u8", lambda: server.accept()[0].close()) == 0


def test_an_unknown_codec_is_named(tmp_path):
    content = (path := write(tmp_path / "a.mkv", [0, 1])).read_bytes()
    path.write_bytes(content.replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/ISO/XYZ"))
    with pytest.raises(UnreadableVideo, match="no decoder for its video codec; convert"):
        last_chunk(path)


@pytest.mark.parametrize(("longest", "trusted"), [(20, True), (19, False)])
def test_decord_gets_no_file_whose_keyframes_are_far_apart(tmp_path, monkeypatch, longest, trusted):
    monkeypatch.setattr(decord, "LONGEST_GROUP", longest)
    path = write_video(tmp_path / "a.mp4", clip("bikes", 48, 32)[:50], options={"g": "20", "sc_threshold": "0"})
    with open_stream(path) as stream:
        assert (decord.plain_frame_times(stream) is not None) == trusted


def test_decord_reads_in_a_program_that_has_it_give_tensors(tmp_path):
    bridge = pytest.importorskip("decord.bridge")
    path = write_video(tmp_path / "a.mp4", clip("bikes", 48, 32)[:50])
    (expected,) = read_video(path, VIEWS, "decord")
    with bridge.use_torch():
        (chunk,) = read_video(path, VIEWS, "decord")
    assert np.array_equal(chunk.frames["only"], expected.frames["only"])


def test_a_leap_beyond_the_stated_end_is_not_believed():
    clock = Clock(0.5, may_leap=False, stated=30)
    assert ([clock.tell(stamp) for stamp in (0, 20)], clock.doubted) == ([0, 20], False)
    assert ([clock.tell(stamp) for stamp in (900, 21, 21.5)], clock.doubted) == ([20.5, 21, 21.5], True)
    assert (clock.end(8), clock.end(800)) == (29.5, 22)


@linux_only
def test_a_decoder_that_allocates_without_bound_costs_one_file(tmp_path, monkeypatch):
    greedy = (
        "from vcd_torch.video.decoding import worker; import numpy; read = worker.read_video\n"
        "worker.read_video = lambda path, *rest: read(path, *rest) if path.exists() else "
        "[numpy.empty(1 << 28, 'u1') for _ in range(40)]\n"
    )
    (tmp_path / "greedy_worker.py").write_text(f"{greedy}main = worker.main")
    monkeypatch.syspath_prepend(tmp_path)
    start = process.start_python
    monkeypatch.setattr(process, "start_python", lambda _, *files: start("greedy_worker", *files))
    with closing(process.DecodingProcess()) as decoder:
        with pytest.raises(UnreadableVideo, match="more memory"):
            list(decoder.read(tmp_path / "greedy", VIEWS, "auto", 1))
        assert len(list(decoder.read(write_video(tmp_path / "a.mp4", clip("bikes", 48, 32)), VIEWS, "auto", 1))) == 1


@linux_only
def test_a_stuck_decoder_ends_when_its_parent_is_killed():
    program = f"from {process.__name__} import *; d = DecodingProcess(); print(d.pid, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        os.kill(decoder := int(parent.stdout.readline()), signal.SIGSTOP)
        requests = os.open(f"/proc/{decoder}/fd/0", os.O_WRONLY)
        parent.kill()
    (waiting := select.poll()).register(requests, 0)  # a pipe reports an error once its reader is gone
    if not (ended := waiting.poll(30_000)):
        os.kill(decoder, signal.SIGKILL)
    os.close(requests)
    assert ended
