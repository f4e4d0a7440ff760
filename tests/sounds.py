"""Made-up music, edits of it, and files that hold it."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

RATE = 16000


@cache
def tune(seed, seconds, speed=1.0, semitones=0.0):
    """(N,) float32: three voices of random notes. The same seed gives the same notes at any speed and pitch."""
    out = np.zeros(round(seconds / speed * RATE))
    for voice in range(3):
        random, start = np.random.default_rng([seed, voice]), 0.0
        while start < seconds:
            length, hertz = random.uniform(0.08, 0.4), random.uniform(150, 700) * 2 ** (semitones / 12)
            part = out[round(start / speed * RATE) : round((start + length) / speed * RATE)]
            time = np.arange(len(part)) / RATE
            phase = 2 * np.pi * hertz * time * (1 + random.uniform(-0.2, 0.2) * time * speed)
            overtones = sum(level * np.sin(number * phase) for number, level in enumerate(random.random(5), 1))
            part += 0.05 * overtones * np.sin(np.pi * time * speed / length).clip(0) ** 0.5
            start += length + random.uniform(0, 0.1)
    return out.astype(np.float32)


def cut(samples, start, end):
    return samples[round(start * RATE) : round(end * RATE)]


def write_media(path, *tracks, frames=None, codec="aac", delay=0.0, first_frame=0.0, fps=25):
    """Tracks are (N,) or (2, N), and begin `delay` seconds after the first of the (T, H, W, 3) frames."""
    with av.open(path, "w") as file:
        if frames is not None:
            video = file.add_stream("libx264", fps, options={"preset": "ultrafast", "crf": "20"})
            encoder = video.codec_context
            encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], "yuv420p"
        layouts = ["mono" if track.ndim == 1 else "stereo" for track in tracks]
        streams = [file.add_stream(codec, 48000 if codec == "libopus" else RATE, layout=one) for one in layouts]
        packets = []
        for number, pixels in enumerate([] if frames is None else frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(first_frame * fps) + number, Fraction(1, fps)
            packets += video.encode(frame)
        packets += [] if frames is None else video.encode()
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(np.atleast_2d(track), np.float32), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = RATE, round((first_frame + delay) * RATE), Fraction(1, RATE)
            packets += stream.encode(frame) + stream.encode()
        file.mux(sorted((packet for packet in packets if packet.size), key=lambda one: one.dts * one.time_base))
    return path
