import inspect
from importlib.metadata import version

import numpy as np
import pytest

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch import Index, Match, Matches, VcdError
from vcd_torch.api.options import Filters, Options
from vcd_torch.results import Additions, Problem, Video


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: vcd_torch.compare("a", "b", min_durration=2), "did you mean 'min_duration'"),
        (lambda: vcd_torch.compare("a", "b", threshold=0.9), "config="),
        (lambda: vcd_torch.dedup("a", num_workers=2), "did you mean 'workers'"),
        (lambda: vcd_torch.train("a", "b", verbose=True), "the options here are method, config"),
        (lambda: Index(min_duration=2), "a filter of"),
        (lambda: Index().search("a", workers=2), r"Index\(folder, workers="),
    ],
)
def test_a_wrong_keyword_is_answered_with_the_right_one(call, advice):
    with pytest.raises(TypeError, match=advice):
        call()


@pytest.mark.parametrize("progress", [True, print, vcd_torch.Progress])
def test_progress_of_another_kind_is_refused_at_once(progress):
    with pytest.raises(VcdError, match="an instance of your subclass"):
        Index(progress=progress)


def test_an_index_is_searched_and_not_compared():
    with pytest.raises(VcdError, match=r"index\.search"):
        vcd_torch.compare("a", Index())


def test_results_print_briefly_however_large():
    match = Match.of_whole(Video("a.mp4", 4.0, 16, 9), Video("b.mp4", 4.0, 16, 9))
    lines = repr(Matches(matches=[match] * 1000, skipped=[Problem("c.mp4", "the file is empty")])).splitlines()
    assert lines[:2] == [
        "<Matches: 1,000 found, 1 skipped, 0 damaged>",
        "  'a.mp4' 0.0-4.0 s copies 'b.mp4' 0.0-4.0 s, score 1.00",
    ]
    assert lines[11:] == ["  and 990 more", "  skipped 'c.mp4': the file is empty"]
    assert repr(Additions(added=["a"] * 2)) == "<Additions: 2 added, 0 unchanged, 0 moved, 0 skipped, 0 damaged>"
    assert (repr(Index("library")), repr(Index().info())[:22]) == ("Index('library')", "<IndexInfo: 0 videos, ")


@pytest.mark.parametrize(
    ("function", "kinds"), [(vcd_torch.compare, [Filters, Options]), (Index, [Options]), (Index.search, [Filters])]
)
def test_help_is_short_and_names_each_keyword(function, kinds):
    assert len(str(inspect.signature(function))) < 150
    assert [name for kind in kinds for name in kind.__annotations__ if f"`{name}`" not in function.__doc__] == []


def test_a_tilde_is_the_home_folder_and_paths_may_come_as_an_array(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    write_video(home / "a.mp4", clip("bikes")[:25])
    for kind in (str, object):
        vcd_torch.Index("~/library", workers=0).add(np.array(["~/a.mp4"], kind))
    assert vcd_torch.Index(home / "library").remove("~/a.mp4") == [str(home / "a.mp4")]
    assert list(tmp_path.iterdir()) == [home]


def test_a_report_of_a_plain_list_says_what_to_give(tmp_path):
    with pytest.raises(vcd_torch.VcdError, match=r"dataclasses\.replace"):
        vcd_torch.write_report([], tmp_path / "page.html")


def test_the_package_has_a_version():
    assert vcd_torch.__version__ == version("vcd-torch")
