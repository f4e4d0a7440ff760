"""A collection that is kept in an index, and the work that later runs are spared."""

import csv
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.footage import clip, write_video
from tests.sources.test_shards import write_tar
from vcd_torch import Index, VcdError, dedup
from vcd_torch.cli.app import app
from vcd_torch.cli.terminal import TerminalProgress
from vcd_torch.duplicates.indexed import OUT_OF_REACH
from vcd_torch.engine.reader import Reader


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    scenes = {"a": ("bikes", 0), "b": ("bikes", 140), "c": ("bigbuckbunny", 40)}
    for name, (source, first) in scenes.items():
        write_video(folder / f"{name}.mp4", clip(source, 192, 108)[first:][:50])
        write_video(folder / f"small-{name}.mp4", clip(source, 128, 72)[first:][:50])
    return folder


@pytest.fixture(autouse=True)
def folders(made, in_own_folder):
    for folder, names in {"old": ["a", "b"], "new": ["small-a", "c", "small-c"]}.items():
        Path(folder).mkdir()
        for name in names:
            shutil.copy(made / f"{name}.mp4", folder)


@pytest.fixture
def opened(monkeypatch):
    """How often each file has been decoded."""
    counts, real_open = Counter(), Reader.open
    monkeypatch.setattr(Reader, "open", lambda *given: counts.update([Path(given[1].id).stem]) or real_open(*given))
    return counts


def rows(result):
    return {Path(row.video).stem: (row.relation, Path(row.other).stem, row.leak) for row in result.per_video()}


def test_new_videos_are_compared_with_an_index_and_join_it(opened):
    assert not dedup("old", "library", "library", workers=0)
    opened.clear()
    checked = dedup("new", Index("library"), workers=0)
    assert rows(checked) == {
        "c": ("unique", "", False),
        "small-a": ("duplicate", "a", True),
        "small-c": ("unique", "", False),
    }
    assert (opened["a"], opened["b"], len(Index("library").info().videos)) == (1, 0, 2)

    added = dedup("new", "library", "library", workers=0)
    assert rows(added) == rows(checked) | {"c": ("kept", "small-c", False), "small-c": ("duplicate", "c", False)}
    assert len(Index("library").info().videos) == 5
    opened.clear()
    assert dedup("new", "library", "library", workers=0) == added and not opened


@pytest.mark.parametrize("change", [Path.unlink, lambda path: shutil.copy("old/b.mp4", path)])
def test_nothing_goes_for_a_file_that_is_out_of_reach(change):
    assert dedup("new/small-a.mp4", Index("library", workers=0).add("old") and "library", "own", workers=0).removable
    change(Path("old/a.mp4"))
    result = dedup("new/small-a.mp4", "library", "own", workers=0)
    assert (result.removable, result.leaks) == ([], ["new/small-a.mp4"])
    assert result.groups[0].versions == {"new/small-a.mp4": OUT_OF_REACH}


def test_files_that_the_index_has_are_never_removed_for_themselves_or_each_other():
    shutil.copy("old/a.mp4", "old/twin.mp4")
    Index("library", workers=0).add("old")
    os.link("old/b.mp4", "link.mp4")
    result = dedup(["old", "link.mp4"], "library", workers=0)
    assert not result.removable and len(result.leaks) == 4


def test_both_sides_may_number_their_samples_from_0(made):
    write_tar("test.tar", {"0.mp4": (made / "a.mp4").read_bytes(), "0.json": b'{"split": "test"}'})
    write_tar("train.tar", {"0.mp4": (made / "c.mp4").read_bytes(), "1.mp4": (made / "small-a.mp4").read_bytes()})
    Index("library", workers=0).add("test.tar", labels=True)
    for against in ("test.tar", "library"):
        result = dedup("train.tar", against, workers=0)
        assert rows(result) == {"0": ("unique", "", False), "1": ("duplicate", "against 0", True)}
    assert result.labels == {"against 0": {"split": "test"}}


def test_several_indexes_are_searched_as_one():
    for name, videos in {"one": "old/a.mp4", "two": ["old/b.mp4", "new/c.mp4"], "all": ["old", "new/c.mp4"]}.items():
        Index(name, workers=0).add(videos)
    both = Index(["one", "two"], workers=0)
    assert list(both.search("new")) == list(Index("all", workers=0).search("new")) != []
    assert sorted(dedup("new/small-*", ["one", "two"], workers=0).removable) == ["new/small-a.mp4", "new/small-c.mp4"]
    with pytest.raises(VcdError, match="can only be searched"):
        both.add("new")
    with pytest.raises(VcdError, match="either indexes or videos"):
        dedup("new", ["one", "old"])
    Index("other", config={"describe": {"points": 32}}, workers=0).add("old/a.mp4")
    with pytest.raises(VcdError, match="points = 32, not 60"):
        Index(["one", "other"]).search("new")


def test_a_second_run_does_only_the_new_work(opened):
    dedup(["old", "new/c.mp4", "new/small-a.mp4"], index="library", workers=0)
    opened.clear()
    again = dedup(["old", "new"], index="library", workers=0)
    assert opened.keys() == {"c", "small-c"} and rows(again) == rows(dedup(["old", "new"], workers=0))
    shutil.copy("old/b.mp4", "old/a.mp4")
    assert rows(dedup(["old", "new"], index="library", workers=0))["small-a"] == ("unique", "", False)


def test_an_interrupted_command_goes_on_and_gives_a_row_for_every_input(opened, monkeypatch):
    def interrupt(self):
        if stages[-1] == "Inspecting":
            raise KeyboardInterrupt

    stages, started = [], TerminalProgress.started
    Path("new/broken.mp4").write_text("no video")
    command = ["dedup", "old", "new", "--per-video", "--output", "rows.csv", "--workers", "0"]
    with monkeypatch.context() as patch:
        patch.setattr(TerminalProgress, "started", lambda *given: stages.append(given[1]) or started(*given))
        patch.setattr(TerminalProgress, "finished_file", interrupt)
        assert "work is kept" in CliRunner().invoke(app, command).stderr
    opened.clear()
    assert CliRunner().invoke(app, command).exit_code == 3
    assert opened.total() == 3 and not list(Path().glob(".*"))  # the broken file, and one pair
    assert [row[:4] for row in csv.reader(Path("rows.csv").read_text().splitlines())] == [
        ["video", "removable", "relation", "other"],
        ["old/a.mp4", "false", "kept", "new/small-a.mp4"],
        ["old/b.mp4", "false", "unique", ""],
        ["new/broken.mp4", "false", "unreadable", ""],
        ["new/c.mp4", "false", "kept", "new/small-c.mp4"],
        ["new/small-a.mp4", "true", "duplicate", "old/a.mp4"],
        ["new/small-c.mp4", "true", "duplicate", "new/c.mp4"],
    ]


@pytest.mark.parametrize("against", ["test.mp4", "library"])
def test_another_moment_of_a_scene_leaks_only_if_asked(against):
    phone = clip("carphone_pristine", 192, 108)
    Index("library", workers=0).add(write_video(Path("test.mp4"), phone[:50]))
    videos = [write_video(Path("later.mp4"), phone[70:]), "old/a.mp4"]
    assert not dedup(videos, against, workers=0)
    result = dedup(videos, against, "library", same_scene=True, workers=0)
    assert rows(result) == {"later": ("scene", "test", True), "a": ("unique", "", False)}
