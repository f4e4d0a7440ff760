import json
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tests.footage import clip, write_video
from tests.live.broadcast import PATIENCE, free_ports, on_air, play, wait_until
from vcd_torch import VcdError, Watcher
from vcd_torch.video.decoding.stream import read_stream
from vcd_torch.video.frames import View

FAST = 1e6


@contextmanager
def following(library, *sources):
    """A list that the events go into."""
    events = []
    with Watcher(library) as watcher:
        coming = watcher.follow(*sources)
        (thread := threading.Thread(target=lambda: [events.append(one) for one in coming], daemon=True)).start()
        try:
            yield events
        finally:
            watcher.stop()
            thread.join(PATIENCE)


def whole_copies(events, stream):
    ends = (event.match for event in events if event.confirmed and event.stream == stream)
    return [match for match in ends if np.allclose((match.ref_start, match.ref_end), (2, 8), atol=0.3)]


@pytest.fixture
def site(tmp_path):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_streams_of_each_kind_share_a_watcher(library, programme, mediamtx):
    urls, logged = mediamtx
    sources = [urls[kind].format("news") for kind in ("rtsp", "rtmp", "hls")]
    udp = f"udp://127.0.0.1:{free_ports(1)[0]}"
    with on_air(programme, sources[0], "rtsp", speed=6), on_air(programme, f"{udp}?pkt_size=1316", "mpegts", speed=6):
        wait_until(lambda: logged("is converting into HLS"))
        with following(library, *sources, udp) as events:
            wait_until(lambda: all(whole_copies(events, source) for source in (*sources, udp)))
    for source in (*sources, udp):
        match = whole_copies(events, source)[0]
        assert match.query_end - match.query_start == pytest.approx(6, abs=0.3)
    starts, ends = (sorted(event.copy for event in events if event.event == kind) for kind in ("start", "end"))
    assert starts == ends == list(range(1, len(starts) + 1))


def test_a_stream_that_drops_is_taken_up_again(library, programme, mediamtx):
    urls, logged = mediamtx
    url = urls["rtsp"].format("drops")
    with ExitStack() as stack:
        with on_air(programme, url, "rtsp", speed=10):
            wait_until(lambda: logged("is publishing to path 'drops'"))
            events = stack.enter_context(following(library, url))
            wait_until(lambda: events)
        wait_until(lambda: any(event.event == "lost" for event in events))
        known = len(events)
        with on_air(programme, url, "rtsp", speed=10):
            wait_until(lambda: whole_copies(events[known:], url))
    lost, gap = [event for event in events if event.event in ("lost", "gap")][:2]
    assert (lost.event, gap.event, gap.missed[0], gap.reason) == ("lost", "gap", lost.stream_time, lost.reason)
    assert gap.missed[1] >= gap.missed[0]


def test_timestamps_may_jump_and_frames_change_size(tmp_path):
    parts = [(0, 320, 180), (0, 160, 90), (7, 160, 90), (1000, 120, 90)]
    with (path := tmp_path / "stream.ts").open("wb") as file:
        for number, (offset, *size) in enumerate(parts):
            part = write_video(tmp_path / f"{number}.mp4", clip("bikes", *size)[:50])
            play(part, tmp_path / "part.ts", "mpegts", FAST, offset=offset)
            file.write((tmp_path / "part.ts").read_bytes())
    with path.open("rb") as file:
        steps = list(read_stream(file.fileno(), {"view": View(15, 128 * 72)}))
    notes = [(round(step.start), step.damage.split(" by")[0]) for step in steps if step.damage]
    assert notes == [
        (2, "its timestamps jumped"),
        (9, "no frames came"),
        (11, "its timestamps jumped"),
        (11, "its frames changed shape, to 120x90"),
    ]
    assert steps[-1].end == pytest.approx(13, abs=0.2)


def test_a_playlist_cannot_name_a_local_file(library, programme, site, tmp_path):
    play(programme, local := tmp_path / "part.ts", "mpegts", FAST)

    def events_with(segment):
        head = "#EXTM3U\n#EXT-X-TARGETDURATION:16\n#EXTINF:16,"
        (tmp_path / "list.m3u8").write_text(f"{head}\n{segment}\n#EXT-X-ENDLIST\n")
        with Watcher(library) as watcher, closing(watcher.follow(f"http://me:secret@{site}/list.m3u8")) as events:
            return list(events)

    assert [(one.event, one.stream) for one in events_with("part.ts")] == [
        (kind, f"http://{site}/list.m3u8") for kind in ("start", "end")
    ]
    for segment in (local.as_uri(), f"crypto+{local.as_uri()}"):
        with pytest.raises(VcdError, match="cannot read the stream") as error:
            events_with(segment)
        assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile part.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:16\n#EXTINF:16,\npart.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_nor_can_a_pipe(programme, tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    play(programme, tmp_path / "part.ts", "mpegts", FAST)
    (tmp_path / "list").write_text(text)
    with (tmp_path / "list").open("rb") as file, pytest.raises(VcdError):
        next(read_stream(file.fileno(), {"view": View(15, 64)}))


def test_the_command_reads_a_pipe_and_ends_its_copies_when_it_is_stopped(library, programme, tmp_path):
    play(programme, whole := tmp_path / "whole.ts", "mpegts", FAST)
    command = [sys.executable, "-m", "vcd_torch", "watch", "-", "--index", library.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        (guard := threading.Timer(PATIENCE, process.kill)).start()
        process.stdin.write(whole.read_bytes()[: whole.stat().st_size // 2])
        process.stdin.flush()
        start = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
        end = json.loads(process.stdout.read())
        guard.cancel()
        assert (process.wait(PATIENCE), process.stderr.read()) == (143, b"Interrupted.\n")
    assert (start["event"], end["event"], end["query_id"], end["ref_id"]) == ("start", "end", "-", "bikes")
    assert (end["query_start"], end["ref_start"]) == pytest.approx((4, 2), abs=0.3)
    assert list(end)[-4:] == ["stream_time", "wall_time", "copy", "confirmed"]
