"""MediaMTX on loopback, and a publisher that plays files to it. For tests and for `scripts/live`."""

import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

import av

PATIENCE = 120


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


@contextmanager
def media_server(folder):
    """Gives a pattern of URLs by protocol, and a function that tells whether a text is in the server's log."""
    rtsp, rtmp, hls = free_ports(3)
    settings = {
        **dict.fromkeys(("webrtc", "srt"), "false"),
        "rtspTransports": "[tcp]",
        **{f"{name}Address": f"127.0.0.1:{port}" for name, port in (("rtsp", rtsp), ("rtmp", rtmp), ("hls", hls))},
        "hlsVariant": "mpegts",
        "hlsAlwaysRemux": "true",
        "readTimeout": f"{PATIENCE}s",
        "writeQueueSize": 8192,
        "paths": "{all_others: }",
    }
    (folder / "mediamtx.yml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    log = folder / "mediamtx.log"
    with log.open("w") as output, subprocess.Popen(["mediamtx"], cwd=folder, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: "[HLS] listener opened" in log.read_text())
            yield (
                {
                    "rtsp": f"rtsp://127.0.0.1:{rtsp}/{{}}",
                    "rtmp": f"rtmp://127.0.0.1:{rtmp}/{{}}",
                    "hls": f"http://127.0.0.1:{hls}/{{}}/index.m3u8",
                },
                lambda text: log.read_text().count(text),
            )
        finally:
            server.kill()


def play(path, target, form, speed=1.0, go_on=lambda lap: lap == 0, offset=0, over=None):
    """Sends the file's video as it is, lap after lap, at a multiple of its pace. Timestamps begin at `offset` s."""
    options = {"rtsp_transport": "tcp"} if form == "rtsp" else {}
    with av.open(path) as video, av.open(str(target), "w", format=form, options=options) as sent:
        source, began, lap = video.streams.video[0], time.monotonic(), 0
        copy = sent.add_stream_from_template(source)
        while go_on(lap):
            video.seek(0)
            for packet in (packet for packet in video.demux(source) if packet.size):
                later = lap * source.duration + int(offset / source.time_base)
                packet.pts, packet.dts = packet.pts + later, packet.dts + later
                time.sleep(max(0.0, began + (packet.dts * source.time_base - offset) / speed - time.monotonic()))
                if over and over.is_set():
                    return
                packet.stream = copy
                sent.mux(packet)
            lap += 1


@contextmanager
def on_air(path, target, form, speed=1.0):
    """Plays the file again and again, until the block ends."""
    over = threading.Event()
    (thread := threading.Thread(target=play, args=(path, target, form, speed, lambda _: True, 0, over))).start()
    try:
        yield
    finally:
        over.set()
        thread.join(PATIENCE)
