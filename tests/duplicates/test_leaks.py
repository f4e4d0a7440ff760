import json
import os
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import vcd_torch
from tests.duplicates.made import frames, tune, write
from tests.footage import clip
from vcd_torch.cli.app import app


def vcd(words):
    done = CliRunner().invoke(app, ["dedup", *words.split(), "--workers", "0"], catch_exceptions=False)
    return done.exit_code, done.stdout, done.stderr


def test_a_clip_is_found_in_every_video_that_holds_it():
    write("test/clip.mp4", frames()[:75])
    other = clip("bigbuckbunny", 192, 108)
    for at in range(9):
        write(f"train/{at}.mp4", np.concatenate([other[10 * at :][:20], frames()[:75], other[10 * at + 20 :][:20]]))
    write("train/clean.mp4", other)
    result = vcd_torch.dedup("train", against="test", workers=0)
    assert (result.leaks, result.removable) == ([f"train/{at}.mp4" for at in range(9)], [])


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("index", [None, "index"])
def test_a_link_to_the_other_side_is_a_leak_that_stays(link, index):
    Path("test").mkdir()
    link(write("train/a.mp4").absolute(), "test/a.mp4")
    result = vcd_torch.dedup("train", against="test", index=index, workers=0)
    assert (result.leaks, result.removable) == (["train/a.mp4"], [])


def test_a_file_in_the_manifests_of_both_sides_is_a_leak():
    write("other.mp4", clip("bigbuckbunny", 192, 108)[:50])
    both = write("both.mp4").absolute()
    Path("train.txt").write_text("other.mp4\nboth.mp4\n")
    Path("test.txt").write_text("both.mp4\n")
    assert vcd("train.txt --against test.txt --format leaks --fail-on-copy --report page.html")[:2] == (4, f"{both}\n")
    assert vcd(". --against test.txt --format leaks --fail-on-copy")[:2] == (0, "")


def test_paths_list_what_can_go_and_point_to_the_list_of_all_leaks():
    write("test/a.mp4", sound=[tune(1)])
    copy, dub = (
        write(name, sound=sound).absolute() for name, sound in {"train/a.mp4": [], "train/b.mp4": [tune(2)]}.items()
    )
    _, paths, note = vcd("train --against test --format paths")
    assert (paths, "2 leaks, of which 1 cannot" in note, "--format leaks" in note) == (f"{copy}\n", True, True)
    assert vcd("train --against test --format leaks --fail-on-copy")[:2] == (4, f"{copy}\n{dub}\n")
    _, paths, note = vcd("train --against test --format paths --may-lose sound,tags")
    assert (paths, "leaks" in note) == (f"{copy}\n{dub}\n", False)

    table = vcd("train --against test")[1]
    assert "Why it stays" in table and table.endswith("--format leaks lists all.\n")
    rows = [row.split(",")[:4] for row in vcd("train --against test --format csv")[1].splitlines()[1:]]
    assert rows == [
        ["duplicate", "train/a.mp4", "test/a.mp4", "true"],
        ["version", "train/b.mp4", "test/a.mp4", "false"],
    ]
    document = json.loads(vcd("train --against test --json")[1])
    assert (document["removable"], list(document["groups"][0]["versions"])) == (["train/a.mp4"], ["train/b.mp4"])


@pytest.mark.parametrize("words", ["--format leaks", "--may-lose audio"])
def test_wrong_usage_is_refused_before_any_work(words):
    assert vcd(f"nowhere {words}")[0] == 2
