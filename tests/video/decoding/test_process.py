import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tests.footage import clip, write_video
from vcd_torch.errors import NotAVideo, UnreadableVideo
from vcd_torch.video.decoding import process
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View

VIEWS = {"grey": View(2, 90_000), "colour": View(1, 576, colour=True)}


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("long") / "a.mp4", clip("bikes", 160, 90), rate=3)


@pytest.fixture
def decoder():
    with closing(process.DecodingProcess()) as started:
        yield started


def assert_reads_whole(decoder, path):
    for chunk, expected in zip(decoder.read(path, VIEWS, "auto", 2), read_video(path, VIEWS), strict=True):
        assert (chunk.start, chunk.end, chunk.width) == (expected.start, expected.end, expected.width)
        assert all(np.array_equal(chunk.frames[name], expected.frames[name]) for name in VIEWS)


def test_a_failure_or_an_abandoned_file_does_not_affect_the_next(decoder, long_video, tmp_path):
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(NotAVideo, match="empty"):
        list(decoder.read(tmp_path / "empty.mp4", VIEWS, "auto", 1))
    with closing(decoder.read(long_video, VIEWS, "auto", 1)) as abandoned:
        next(abandoned)
    assert_reads_whole(decoder, long_video)


@pytest.mark.parametrize(("sign", "reason"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "stalled")])
def test_a_crash_or_a_hang_costs_one_file(decoder, long_video, monkeypatch, sign, reason):
    chunks = decoder.read(long_video, VIEWS, "auto", 1)
    next(chunks)
    os.kill(decoder.pid, sign)
    with monkeypatch.context() as patch, pytest.raises(UnreadableVideo, match=reason):
        patch.setattr(process, "STALL_SECONDS", 2)
        list(chunks)
    assert_reads_whole(decoder, long_video)


def test_decoding_processes_do_not_import_torch():
    check = "import sys, vcd_torch.video.decoding.worker; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
