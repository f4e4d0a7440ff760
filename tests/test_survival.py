"""Short runs of the scripts that kill writers, damage videos and measure memory, and Ctrl-C."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch import Index

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scripts read /proc")


SHORT_RUNS = {
    "kills": "--kills 5 --clips 7",
    "moves": "--kills 20 --files 6",
    "damage": "--videos 18",
    "memory": "--index-minutes 8 --search-minutes 0 --short-minutes 2",
}


@pytest.fixture(scope="module")
def figures_of():
    """The scripts run side by side, since each spends most of its time on importing torch."""

    def run(name):
        command = [sys.executable, Path(__file__).parents[1] / "scripts/survive", name, *SHORT_RUNS[name].split()]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stdout + done.stderr
        return json.loads(done.stdout)

    with ThreadPoolExecutor(len(SHORT_RUNS)) as pool:
        runs = {name: pool.submit(run, name) for name in SHORT_RUNS}
        yield lambda name: runs[name].result()


def test_kills_lose_nothing(figures_of):
    assert figures_of("kills")["kills"] == 5


def test_kills_during_moves_lose_no_file(figures_of):
    assert figures_of("moves")["kills"] == 20


def test_damaged_videos_are_read_or_skipped(figures_of):
    figures = figures_of("damage")
    assert figures["failures"] == {}
    assert min(figures["skipped"], figures["read in part"], figures["matched their original"]) > 0


def test_memory_does_not_grow_with_length(figures_of):
    assert figures_of("memory")["index"]["ratio"] < 1.1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_in_one_line_and_keeps_finished_files(tmp_path, stop):
    short = write_video(tmp_path / "short.mp4", clip("bikes", 128, 72)[:50])
    long = write_video(tmp_path / "long.mp4", clip("bikes", 128, 72)[:200], rate=Fraction(1, 50))
    command = [sys.executable, "-m", "vcd_torch", "index", short, long, "--index", tmp_path / "index", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        index = Index(tmp_path / "index")
        while process.poll() is None and not (index.store.exists() and index.info().videos):
            time.sleep(0.05)
        process.send_signal(stop)
        assert (process.communicate()[1], process.returncode) == ("Interrupted.\n", 128 + stop)
    assert index.add(short).unchanged == [video.id for video in index.info().videos] == [str(short)]
