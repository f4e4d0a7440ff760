import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.duplicates.made import SOUND_RATE, frames, tune, write
from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.contents import COLUMN_RATE
from vcd_torch.video.decoding.contents import read_contents
from vcd_torch.video.decoding.process import DecodingProcess

LOSSLESS = "pcm_s16le", "stereo", 0


def test_a_tone_has_its_level_at_its_time():
    times = np.arange(2 * SOUND_RATE) / SOUND_RATE
    tone = np.float32(0.1 * np.sin(2 * np.pi * 440 * times) * (times > 1))
    path = write("a.mkv", sound=[np.stack([tone, tone])], sound_start=0.5, codec=LOSSLESS)
    (track,) = read_contents(path, Path.cwd()).sound
    loudness = 10 * np.log10((10 ** (track.levels(0, track.columns)[:, 1] / 10)).sum(1))
    assert track.start + np.argmax(loudness > -26) / COLUMN_RATE == pytest.approx(1.5, abs=0.02)
    assert loudness[-20] == pytest.approx(10 * np.log10(0.1**2 / 2), abs=0.5)


def test_memory_does_not_grow_with_the_length_of_the_sound():
    peaks = []
    for repeats in (4, 40):
        path = write("a.mkv", frames()[:2], [np.tile(tune(1), repeats)], codec=("flac", "stereo", 0))
        tracemalloc.start()
        (track,) = read_contents(path, Path.cwd()).sound
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert track.columns / COLUMN_RATE == pytest.approx(4 * repeats, abs=0.1)
    assert peaks[1] < 1.2 * peaks[0]


def test_the_decoding_process_gives_the_same_and_survives_a_bad_file():
    path = write("a.mkv", sound=[tune(1)], subtitle="Look", chapter="One", tags={"title": "Cake"})
    Path("bad.mp4").write_text("no video")
    with closing(DecodingProcess()) as process:
        with pytest.raises(UnreadableVideo):
            process.read_contents(Path("bad.mp4"), Path.cwd())
        assert process.read_contents(path, Path.cwd()) == read_contents(path, Path.cwd())
