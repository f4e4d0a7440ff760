"""Compare the peak memory of indexing and searching a long file with that for a short one.

    python scripts/survive memory --index-minutes 600 --search-minutes 120 --short-minutes 10

The files are one clip looped, in frames small enough to decode quickly; what is stored and searched does not depend on
the frame size. Each query is searched in an index of that clip, so all of it matches. The memory is the sum of the
peaks of the command and of each process that it starts. Needs Linux and the extra `demo`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import av

from vcd_torch.jobs.demo import sample_clip

MOST_GROWTH = 1.3
_RATE = 5


def write_clip(path: Path) -> Path:
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", _RATE, {"bf": "0"}, width=192, height=108)
        for name in ("bikes", "bigbuckbunny", "carphone_pristine"):
            with av.open(sample_clip(name)) as source:
                pictures = [frame.to_ndarray(width=192, height=108, format="rgb24") for frame in source.decode(video=0)]
            for pixels in pictures[:: 25 // _RATE]:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    return path


def write_loop(clip: Path, path: Path, minutes: float) -> Path:
    """Copies packets, so that hours take seconds."""
    with av.open(clip) as source, av.open(path, "w") as video:
        stream = video.add_stream_from_template(own := source.streams.video[0])
        packets = [packet for packet in source.demux(own) if packet.size]
        for number in range(round(minutes * 60 * _RATE)):
            model = packets[number % len(packets)]
            packet = av.Packet(bytes(model))
            packet.stream, packet.time_base, packet.is_keyframe = stream, model.time_base, model.is_keyframe
            packet.pts = packet.dts = number * (model.duration or 0)
            packet.duration = model.duration
            video.mux(packet)
    return path


def peak_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-m", "vcd_torch", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    peaks: dict[str, int] = {}
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        for path in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError, KeyError):
                status = dict(line.split(":", 1) for line in path.read_text().splitlines())
                if int(status["PPid"]) == process.pid:
                    peaks[status["Pid"]] = int(status["VmHWM"].split()[0])
        time.sleep(0.25)
    if ended[1]:
        raise SystemExit(process.communicate()[1].decode())
    return (ended[2].ru_maxrss + sum(peaks.values())) / 1024


def measure(scratch: Path, minutes: dict[str, float], short: float) -> dict[str, dict[str, float]]:
    clip, numbers = write_clip(scratch / "clip.mp4"), count()
    if minutes["search"]:
        peak_megabytes("index", clip, "--index", scratch / "search")

    def peak(command: str, length: float) -> float:
        video = write_loop(clip, scratch / "loop.mp4", length)
        folder = scratch / ("search" if command == "search" else f"index-{next(numbers)}")
        return round(peak_megabytes(command, video, "--index", folder))

    figures = {}
    for command, long in minutes.items():
        if long:
            low, high = peak(command, short), peak(command, long)
            figures[command] = {"short_mb": low, "long_mb": high, "ratio": round(high / low, 3)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--index-minutes", type=float, default=600, help="0 leaves indexing out")
    parser.add_argument("--search-minutes", type=float, default=120, help="0 leaves searching out")
    parser.add_argument("--short-minutes", type=float, default=10)
    arguments = parser.parse_args()
    minutes = {"index": arguments.index_minutes, "search": arguments.search_minutes}
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(Path(scratch), minutes, arguments.short_minutes)
    print(json.dumps(figures, indent=1))
    raise SystemExit(any(own["ratio"] > MOST_GROWTH for own in figures.values()))
