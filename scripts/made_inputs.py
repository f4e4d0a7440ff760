"""Inputs for the benchmarks, encoded from the demo's footage so that they need no download."""

from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av

from vcd_torch.jobs.demo import sample_clip

RATE = 30


class Recipe(NamedTuple):
    seconds: float
    width: int
    height: int
    bit_rate: int
    codec: str = "libx264"
    copies: int = 1


STANDARD_INPUTS = {
    "one-frame": Recipe(1 / RATE, 480, 270, 300_000),
    "10-seconds": Recipe(10, 480, 270, 300_000),
    "small": Recipe(15, 480, 270, 300_000, copies=12),
    "short-clips": Recipe(3, 480, 270, 300_000, copies=2000),
    "720p": Recipe(30, 1280, 720, 2_500_000),
    "1080p": Recipe(30, 1920, 1080, 5_000_000),
    "4k": Recipe(8, 3840, 2160, 20_000_000),
    "hevc": Recipe(15, 1920, 1080, 3_000_000, "libx265"),
    "vp9": Recipe(15, 1920, 1080, 3_000_000, "libvpx-vp9"),
    "av1": Recipe(15, 1920, 1080, 2_500_000, "libsvtav1"),
}
_OPTIONS = {
    "libx264": {"preset": "veryfast"},
    "libx265": {"preset": "superfast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12"},
}


def make_input(name: str, folder: Path) -> Path:
    """A folder with the input's files, made unless it is there already."""
    if name not in STANDARD_INPUTS:
        raise SystemExit(f"{name} is neither a path nor one of {', '.join(STANDARD_INPUTS)}")
    recipe, target = STANDARD_INPUTS[name], folder / name
    if target.exists():
        return target
    (unfinished := folder / f".{name}").mkdir(parents=True, exist_ok=True)
    frames = []
    for clip in ("bikes", "bigbuckbunny"):
        with av.open(sample_clip(clip)) as video:
            frames += video.decode(video=0)
    with av.open(first := unfinished / "0.mp4", "w") as video:
        stream = video.add_stream(recipe.codec, RATE, options=_OPTIONS[recipe.codec])
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = recipe.width, recipe.height, recipe.bit_rate
        for frame in islice(cycle(frames), round(recipe.seconds * RATE)):
            # A fresh frame, which brings neither its source's time nor its frame type.
            pixels = frame.reformat(recipe.width, recipe.height).to_ndarray()
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))
        video.mux(stream.encode())
    for number in range(1, recipe.copies):
        (unfinished / f"{number}.mp4").write_bytes(first.read_bytes())
    return unfinished.rename(target)
