"""What a run has found, and what was there before it, survive a full disk, a closed pipe and a signal."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch.files import whole_or_absent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits, devices and file names")
COMPARE = ["compare", "copy.mp4", "a.mp4", "--workers", "0"]
VCD = [sys.executable, "-m", "vcd_torch"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(Path("a.mp4"), clip("bikes", 160, 90)[:100])
    write_video(Path("copy.mp4"), clip("bikes", 160, 90)[25:100])


@contextmanager
def full_disk(monkeypatch):
    """From the first write of a result, no file can grow past 100 bytes."""
    import resource

    usual, touch = resource.getrlimit(resource.RLIMIT_FSIZE), Path.touch
    monkeypatch.setattr(
        Path, "touch", lambda path: (touch(path), resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1])))
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize(
    "command",
    [
        *([*COMPARE, "--output", name] for name in ("old.csv", "old.json", "old.parquet")),
        [*COMPARE, "--report", "old.html"],
        ["train", "a.mp4", "--workers", "0", "--config", "few.toml", "--output", "old.safetensors"],
    ],
    ids=lambda command: command[-1],
)
def test_a_full_disk_leaves_the_old_file_and_names_it(vcd, monkeypatch, command):
    Path("few.toml").write_text("[train]\nwords = 16\niterations = 1\n")
    (old := Path(command[-1])).write_text("earlier results")
    before = set(Path().iterdir())
    with full_disk(monkeypatch):
        status, _, messages = vcd(*command)
    assert (status, old.read_text(), set(Path().iterdir())) == (1, "earlier results", before)
    assert old.name in messages and "File too large" in messages


def test_a_replaced_file_keeps_its_permissions_and_its_links():
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    with whole_or_absent(Path("link.csv")) as partial:
        partial.write_text("new")
    assert (Path("private.csv").read_text(), Path("private.csv").stat().st_mode & 0o777) == ("new", 0o600)


def test_output_may_go_to_a_pipe(vcd):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe:
        with os.fdopen(writing, "w"):
            assert vcd(*COMPARE, "--format", "paths", "--output", f"/dev/fd/{writing}")[0] == 0
        assert pipe.read() == f"{Path.cwd() / 'copy.mp4'}\n"


def test_the_report_is_written_though_the_output_fails(vcd):
    status, _, messages = vcd(*COMPARE, "--output", "/dev/full", "--report", "found.html")
    assert (status, Path("found.html").exists()) == (1, True)
    assert messages.endswith("error: No space left on device: /dev/full\n")


def test_a_closed_pipe_costs_neither_the_report_nor_the_status():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed:
        command = [*VCD, *COMPARE, "--report", "found.html", "--fail-on-copy"]
        assert subprocess.run(command, stdout=closed, stderr=closed).returncode == 4
        assert subprocess.run([*VCD, "info"], stdout=closed).returncode == 0
    assert Path("found.html").exists()


def test_sigterm_clears_away_temporary_files():
    write_video(Path("long.mp4"), clip("bikes", 128, 72)[:200], rate=Fraction(1, 50))
    (scratch := Path("scratch").absolute()).mkdir()
    command = [*VCD, "dedup", "long.mp4", "a.mp4", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not any(scratch.glob("vcd-*/*")):
            time.sleep(0.05)
        for _ in range(2):  # as `timeout` does
            process.send_signal(signal.SIGTERM)
            time.sleep(0.001)
        assert (process.communicate()[1], process.returncode) == (b"Interrupted.\n", 143)
    assert list(scratch.glob("vcd-*")) == []


@pytest.mark.parametrize("form", ["csv", "vsc", "paths"])
def test_a_name_that_is_no_text_leaves_csv_valid_and_paths_exact(vcd, form):
    name = Path("copy.mp4").rename(os.fsdecode(b"caf\xe9.mp4"))
    command = ["compare", str(name), *COMPARE[2:], "--format", form]
    vcd(*command, "--output", "found")
    if form == "paths":
        assert Path("found").read_bytes() == bytes(name.absolute()) + b"\n"
    else:
        assert vcd(*command)[1] == (text := Path("found").read_text("utf-8"))
        assert [row["query_id"].removesuffix(".mp4") for row in csv.DictReader(text.splitlines())] == [r"caf\udce9"]
