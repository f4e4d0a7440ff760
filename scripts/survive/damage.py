"""Index and search randomly damaged videos, with a cap on the time for each and on the memory of each process.

    python scripts/survive damage --videos 2000 [--keep DIR]

A video must be read, or skipped with a reason. Any other exception, a crashed or stalled decoder, or a passed cap is
a failure, and `--keep` saves its file. Needs Linux and the extra `demo`.
"""

import argparse
import json
import random
import resource
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch

from vcd_torch import Index, Progress
from vcd_torch.errors import UnreadableVideo
from vcd_torch.jobs.demo import sample_clip
from vcd_torch.results import Problem

SECONDS_A_VIDEO, GIGABYTES = 60, 3
_BATCH = 50
_FAST = {"deadline": "realtime", "cpu-used": "8"}
# Suffix, container, codec, and what else is not the default.
FORMS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("mp4", "mp4", "libx264", {"sound": "aac"}),
    ("mp4", "mp4", "libx264", {"muxing": {"movflags": "faststart"}}),
    ("mp4", "mp4", "libx264", {"muxing": {"movflags": "frag_keyframe+empty_moov"}}),
    ("mp4", "mp4", "libx265", {"options": {"preset": "ultrafast", "x265-params": "log-level=none"}}),
    ("mov", "mov", "prores", {"pix_fmt": "yuv422p10le"}),
    ("mkv", "matroska", "libx264", {"sound": "aac"}),
    ("mkv", "matroska", "ffv1", {}),
    ("webm", "webm", "libvpx", {"options": _FAST, "muxing": {"live": "1"}}),
    ("webm", "webm", "libvpx-vp9", {"options": _FAST}),
    ("avi", "avi", "mpeg4", {"options": {"bf": "2"}, "sound": "mp2"}),
    ("avi", "avi", "mjpeg", {"pix_fmt": "yuvj420p"}),
    ("ts", "mpegts", "libx264", {"sound": "aac"}),
    ("mpg", "mpeg", "mpeg2video", {"options": {"bf": "2"}}),
    ("flv", "flv", "flv", {"sound": "aac"}),
    ("wmv", "asf", "wmv2", {}),
    ("nut", "nut", "mpeg4", {}),
    ("gif", "gif", "gif", {"pix_fmt": "rgb8"}),
    ("h264", "h264", "libx264", {}),
]
# Reasons that mean the guard had to step in.
_FAILURES = ("crashed", "stalled", "the decoder failed", "more memory")


class TookTooLong(Exception):
    pass


def encode(path: Path, frames: list[av.VideoFrame], container: str, codec: str, how: dict[str, Any]) -> bytes:
    with av.open(path, "w", container, container_options=how.get("muxing", {})) as video:
        stream = video.add_stream(codec, 25, {"g": "15"} | how.get("options", {}), width=128, height=72)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.pix_fmt, stream.codec_context.bit_rate = how.get("pix_fmt", "yuv420p"), 100_000
        sound = video.add_stream(how["sound"], 44100, layout="mono") if "sound" in how else None
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = number, Fraction(1, 25)
            video.mux(stream.encode(frame))
            if sound:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 1764), np.int16), "s16", "mono")
                silence.sample_rate, silence.pts = 44100, 1764 * number
                video.mux(sound.encode(silence))
        for own in filter(None, (stream, sound)):
            video.mux(own.encode())
    return path.read_bytes()


def damage(content: bytes, chance: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(chance.choice((1, 1, 2, 5))):
        if not data:
            break
        # Headers and tables lie at the ends, and do the most harm.
        low, high = chance.choice(((0, len(data)), (0, len(data)), (0, 1000), (len(data) - 1500, len(data))))
        places = range(max(low, 0), min(high, len(data)))
        at, length = chance.choice(places), round(2 ** chance.uniform(0, 12))
        match chance.choice(("bits", "bytes", "number", "zeros", "noise", "cut", "hole", "repeat")):
            case "bits":
                for place in chance.choices(places, k=chance.randint(1, 20)):
                    data[place] ^= 1 << chance.randrange(8)
            case "bytes":
                for place in chance.choices(places, k=chance.randint(1, 20)):
                    data[place] = chance.randrange(256)
            case "number":
                data[at : at + 4] = chance.choice((0, 1, 2**15, 2**31 - 1, 2**31, 2**32 - 1)).to_bytes(4)
            case "zeros":
                data[at : at + length] = bytes(len(data[at : at + length]))
            case "noise":
                data[at : at + length] = chance.randbytes(length)
            case "cut":
                del data[at:]
            case "hole":
                del data[at : at + length]
            case "repeat":
                data[at:at] = data[at : at + length]
    return bytes(data)


class Watch(Progress):
    """Gives each file its time. With one worker, they are read in turn."""

    def __init__(self) -> None:
        self.problems: dict[str, Problem] = {}
        self.partly_read: set[str] = set()
        self.done, self.longest, self._since = 0, 0.0, 0.0

    def started(self, stage: str, files: int) -> None:
        self.done, self._since = 0, time.monotonic()
        signal.alarm(SECONDS_A_VIDEO)

    def finished_file(self) -> None:
        self.done, self.longest = self.done + 1, max(self.longest, time.monotonic() - self._since)
        self._since = time.monotonic()
        signal.alarm(SECONDS_A_VIDEO)

    def skipped(self, problem: Problem) -> None:
        self.problems[problem.path] = problem

    def damaged(self, problem: Problem) -> None:
        self.partly_read.add(problem.path)


def attempt(work: Callable[[list[Path]], object], files: list[Path]) -> dict[str, str]:
    """The files that raise, with their errors."""
    try:
        work(files)
    except UnreadableVideo:
        pass  # none could be read, and each has had its reason
    except Exception as error:
        if len(files) == 1:
            return {str(files[0]): repr(error)}
        alone = {name: reason for file in files for name, reason in attempt(work, [file]).items()}
        return alone or {str(files[0]): f"its batch gave {error!r}"}
    finally:
        signal.alarm(0)
    return {}


def index_and_search(index: Index, library: Index, files: list[Path], sound: bytes) -> tuple[dict[str, str], set[str]]:
    """The files that raise, and those that match."""
    found: set[str] = set()
    failed = attempt(index.add, files)
    failed |= attempt(lambda some: found.update(match.query_id for match in library.search(some)), files)
    # What was stored of damaged videos must bear a search too.
    return failed | attempt(lambda _: index.info().videos and index.search(sound), files[:1]), found


def survive(scratch: Path, count: int, seed: int, keep: Path | None) -> dict[str, Any]:
    with av.open(sample_clip("bikes")) as video:
        pixels = [frame.to_ndarray(width=128, height=72, format="rgb24") for frame in video.decode(video=0)][30:80]
    frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in pixels]
    sound = [encode(scratch / "sound", frames, *form[1:]) for form in FORMS]
    watch, tally, failures = Watch(), Counter[str](), {}
    (library := Index(workers=1, device="cpu", progress=watch)).add({"sound": sound[0]})
    for first in range(0, count, _BATCH):
        (folder := scratch / "videos").mkdir()
        files = []
        for number in range(first, min(first + _BATCH, count)):
            files.append(folder / f"{number}.{FORMS[number % len(FORMS)][0]}")
            files[-1].write_bytes(damage(sound[number % len(FORMS)], random.Random(f"{seed} {number}")))
        failed, found = index_and_search(
            Index(folder / "index", workers=1, device="cpu", progress=watch), library, files, sound[0]
        )
        for name in map(str, files):
            reason = watch.problems[name].reason if name in watch.problems else ""
            if failure := failed.get(name, reason if any(word in reason for word in _FAILURES) else ""):
                failures[Path(name).name] = failure
                if keep:
                    keep.mkdir(parents=True, exist_ok=True)
                    shutil.copy(name, keep)
            tally["skipped" if reason else "read in part" if name in watch.partly_read else "read"] += 1
        tally["matched their original"] += len(found)
        shutil.rmtree(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return {**tally, "longest_s": round(watch.longest, 1), "peak_mb": max(peak) // 1024, "failures": failures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--videos", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()

    def time_is_up(*_: object) -> None:
        raise TookTooLong

    torch.set_num_threads(1)
    signal.signal(signal.SIGALRM, time_is_up)
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTES << 30,) * 2)  # decoding processes inherit it
    with tempfile.TemporaryDirectory() as scratch:
        figures = survive(Path(scratch).resolve(), arguments.videos, arguments.seed, arguments.keep)
    print(json.dumps(figures, indent=1))
    raise SystemExit(bool(figures["failures"]))
