"""The example for Ray runs with the tests that have a cluster."""

import runpy
import sys
from pathlib import Path

import pytest

from tests.footage import clip, write_video

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name, frames in {
        "train/bikes.mp4": clip("bikes")[:150],
        "test/mirrored.mp4": clip("bikes")[40:140, :, ::-1],
        "test/other.mp4": clip("carphone_pristine")[:60],
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_video(folder / name, frames)
    return folder


@pytest.fixture
def run(videos, monkeypatch):
    def run(script, *arguments):
        monkeypatch.chdir(videos)
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")

    return run


def test_the_leak_check_names_the_leak_and_fails(run, capsys):
    with pytest.raises(SystemExit, match="1"):
        run("leak_check.py", "train", "test")
    assert capsys.readouterr().out == "test/mirrored.mp4: 100% of it is in train/bikes.mp4\n"


def test_the_leak_check_passes_a_clean_set(run, capsys):
    with pytest.raises(SystemExit, match="0"):
        run("leak_check.py", "train", "test/other.mp4")
    assert capsys.readouterr().out == ""


def test_the_loader_drops_what_it_has_seen(run, capsys):
    run("drop_duplicates.py", "train/bikes.mp4", "test/mirrored.mp4", "test/other.mp4", "test/other.mp4")
    assert capsys.readouterr().out.split() == ["train/bikes.mp4", "test/other.mp4"]
