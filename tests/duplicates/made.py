"""Files with sound, subtitles, chapters and tags."""

import io
import os
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

import vcd_torch
from tests.footage import RATE, clip, write_video

SOUND_RATE = 16000


def frames():
    """4 s"""
    return clip("bikes", 192, 108)[:100]


def tune(seed, seconds=4):
    """(2, N) samples of notes with overtones, eight a second, over a little noise."""
    chance, times = np.random.default_rng(seed), np.arange(SOUND_RATE // 8) / SOUND_RATE
    notes = [
        sum(np.sin(2 * np.pi * pitch * k * times) / k for k in range(1, 7)) * np.hanning(len(times)) ** 0.5
        for pitch in 150 * 2 ** chance.uniform(0, 2, round(8 * seconds))
    ]
    samples = 0.1 * np.concatenate(notes) + chance.normal(0, 0.002, len(notes) * len(times))
    return np.stack([samples, 0.7 * samples]).astype(np.float32)


def between(start, end):
    return np.s_[:, round(start * SOUND_RATE) : round(end * SOUND_RATE)]


def write(
    name,
    pictures=None,
    sound=(),
    *,
    codec=("aac", "stereo", 96_000),
    sound_start=0,
    subtitle=None,
    chapter=None,
    attachment=None,
    tags=None,
    older=False,
    rate=RATE,
    crf=23,
):
    """`sound` is a list of tracks."""

    def add_the_rest(video):
        file = video.container
        file.metadata.update(tags or {})
        if chapter:
            file.set_chapters(
                [{"id": 1, "start": 0, "end": 2, "time_base": Fraction(1), "metadata": {"title": chapter}}]
            )
        if attachment:
            file.add_attachment("notes.txt", "text/plain", attachment)
        tracks = [file.add_stream(codec[0], SOUND_RATE, layout=codec[1], bit_rate=codec[2]) for _ in sound]
        if subtitle:
            with av.open(io.BytesIO(f"1\n00:00:01,000 --> 00:00:02,000\n{subtitle}\n\n".encode()), format="srt") as srt:
                stream, cue = file.add_stream_from_template(srt.streams[0]), next(srt.demux())
                cue.stream = stream
                file.mux(cue)
        for track, samples in zip(tracks, sound, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
            frame.sample_rate, frame.pts = SOUND_RATE, round(sound_start * SOUND_RATE)
            file.mux([*track.encode(frame), *track.encode()])

    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    options = {"preset": "veryfast", "crf": str(crf)}
    write_video(path, frames() if pictures is None else pictures, rate, options=options, prepare=add_the_rest)
    return made_older(path) if older else path


def write_audio(name, samples, rate=SOUND_RATE):
    with wave.open(str(name), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((samples[0] * 32767).astype(np.int16).tobytes())


def made_older(path):
    os.utime(path, (1.6e9, 1.6e9))
    return path


def decisions(paths=".", **options):
    """The reasons for the files that can go, and for the versions that stay."""
    groups = vcd_torch.dedup(paths, **{"workers": 0} | options).groups
    return (
        {name: why for group in groups for name, why in group.reasons.items()},
        {name: why for group in groups for name, why in group.versions.items()},
    )
