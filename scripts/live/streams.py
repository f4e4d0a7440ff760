"""Measure the CPU time and the memory of `vcd watch`, with its decoders, while a video is played to it in a loop.

    python scripts/live streams VIDEO INDEX --streams 8 --minutes 2
    python scripts/live streams VIDEO INDEX --pipe --minutes 600

The streams come by RTSP from `mediamtx`, which this starts on loopback. A server drops what a reader cannot take, so
`--pipe` plays one stream into standard input instead, as fast as it is read. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from json import loads
from pathlib import Path

import av
from live._usage import usage_of

from tests.live.broadcast import media_server, on_air, play, wait_until

ROWS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=2, help="of each stream")
    parser.add_argument("--speed", type=float, default=1, help="a multiple of the video's own pace")
    parser.add_argument("--pipe", action="store_true")
    arguments = parser.parse_args()
    with av.open(arguments.video) as video:
        seconds = (video.duration or 0) / av.time_base
    with ExitStack() as stack:
        scratch, sources = Path(stack.enter_context(tempfile.TemporaryDirectory())), ["-"]
        if not arguments.pipe:
            urls, logged = stack.enter_context(media_server(scratch))
            sources = [urls["rtsp"].format(number) for number in range(arguments.streams)]
            for url in sources:
                stack.enter_context(on_air(arguments.video, url, "rtsp", arguments.speed))
            wait_until(lambda: logged("is publishing") == len(sources))
        command = [sys.executable, "-m", "vcd_torch", "watch", *sources, "--index", arguments.index, "--workers", "1"]
        watch = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        os.sched_setaffinity(watch.pid, [max(os.sched_getaffinity(0))])
        events, reached = Counter[str](), dict.fromkeys(sources, 0.0)

        def read() -> None:
            for event in map(loads, watch.stdout):
                events[event["event"]] += 1
                reached[event["query_id"]] = event["stream_time"]

        (reader := threading.Thread(target=read, daemon=True)).start()
        stack.callback(reader.join)
        stack.callback(watch.terminate)
        if not arguments.pipe:
            wait_until(lambda: logged("is reading") == len(sources))
        first, played = usage_of(watch.pid), 0.0
        print("| Minutes played | Latest event of the slowest stream, min | Cores | MB |\n" + "|--:" * 4 + "|")

        def row() -> None:
            now = usage_of(watch.pid)
            cores = (now.cpu_seconds - first.cpu_seconds) / played
            cells = f"{played / 60:.1f} | {min(reached.values()) / 60:.1f} | {cores:.3f} | {now.megabytes:.0f}"
            print(f"| {cells} |", flush=True)

        def go_on(lap: int) -> bool:
            nonlocal played
            before, played = played, lap * seconds
            if played * ROWS // (60 * arguments.minutes) > before * ROWS // (60 * arguments.minutes):
                row()
            return played < 60 * arguments.minutes

        if arguments.pipe:
            play(arguments.video, f"pipe:{watch.stdin.fileno()}", "mpegts", float("inf"), go_on)
        else:
            for _ in range(ROWS):
                time.sleep(60 * arguments.minutes / ROWS / arguments.speed)
                played += 60 * arguments.minutes / ROWS
                row()
        print(f"Events: {dict(events)}")
