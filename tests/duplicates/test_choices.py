"""Exclusions, preferred folders, decisions, and looking only for equal bytes."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from tests.duplicates.made import decisions, made_older, write
from tests.footage import clip
from vcd_torch import VcdError, dedup
from vcd_torch.results.review import File, Mark, Removal, Review
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.patterns import Exclusions


def same_bytes(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"the same")
    made_older(Path(names[0]))


def saved(**review):
    Path("decisions.json").write_text(json.dumps({"vcd_decisions": 1} | asdict(Review(**review))))
    return "decisions.json"


def known(result):
    return {name: holdings.file for name, holdings in result.holdings.items()}


@pytest.mark.parametrize(
    ("pattern", "fitting"),
    [
        ("*.gif", "a.gif drafts/b.gif"),
        ("drafts", "drafts/b.gif x/drafts/c.mp4"),
        ("./drafts/", "drafts/b.gif"),
        ("x/**/*.mp4", "x/drafts/c.mp4 x/[2019].mp4"),
        ("[2019].mp4", "x/[2019].mp4"),
        ("draft", ""),
        ("tmp", ""),
    ],
)
def test_a_pattern_fits_whole_names_below_the_working_directory(pattern, fitting):
    names = ["a.gif", "drafts/b.gif", "x/drafts/c.mp4", "x/[2019].mp4"]
    assert [name for name in names if Exclusions(pattern).fit(Input.of_file(name))] == fitting.split()


def test_exact_lists_only_videos_with_equal_bytes():
    same_bytes("a.mp4", "b/a.mp4", "b/LICENSE", "drafts/a.mp4")
    Path("b/c.mp4").write_bytes(b"the sane")
    for name in ("empty.mp4", "void.mp4"):
        Path(name).touch()
    result = dedup(".", exact=True, exclude="drafts")
    assert (result.removable, len(result.skipped)) == (["b/a.mp4"], 2)
    assert dedup("b", against="a.mp4", exact=True).leaks == ["b/a.mp4"]
    with pytest.raises(VcdError, match="decodes nothing"):
        dedup(".", exact=True, index="library")


def test_exact_takes_a_video_without_a_suffix():
    shutil.copy(write("a.mp4", clip("bikes", 96, 54)[:5], older=True), "a copy")
    assert dedup(".", exact=True).removable == ["a copy"]


def test_the_first_preferred_folder_holds_the_keeper():
    same_bytes("a.mp4", "good/a.mp4", "best/below/a.mp4")
    assert dedup(".", exact=True, prefer=["best", "good"]).groups[0].keep == "best/below/a.mp4"
    with pytest.raises(VcdError, match="cannot prefer bets"):
        dedup(".", exact=True, prefer="bets")


def test_a_preferred_folder_costs_no_better_file():
    best = write("best.mp4", clip("bikes", 192, 108)[:50], older=True)
    write("archive/small.mp4", clip("bikes", 96, 54)[:50])
    write("tagged/copy.mkv", clip("bikes", 192, 108)[:50])
    removable, versions = decisions([best, "archive"], prefer="archive")
    assert (removable, versions["best.mp4"]) == ({}, "only it has more detail")
    assert decisions([best, "tagged"], prefer="tagged") == ({"best.mp4": "outside the preferred folder"}, {})


def test_equal_files_are_told_apart_by_the_ends_of_their_paths():
    same_bytes(*(f"old/{folder}/a.mp4" for folder in "abcd"))
    a, b, c, _ = (file for _, file in sorted(known(dedup("old", exact=True)).items()))
    file = saved(keep=[a, b], wrong=[Mark(c, a, 0, 0, 0, 0)])
    Path("old").rename("new")
    assert decisions(exact=True, decisions=file) == (
        {"new/d/a.mp4": "the same bytes"},
        {"new/b/a.mp4": "you chose to keep it"},
    )


def test_a_chosen_loss_holds_only_for_the_same_bytes():
    same_bytes("a.mp4", "b.mp4")
    Path("a.srt").touch()
    files = known(dedup(".", exact=True))
    for checksum, removable in ((files["a.mp4"].sha256, ["a.mp4"]), ("of other bytes", [])):
        removal = Removal(replace(files["a.mp4"], sha256=checksum), files["b.mp4"], chosen=True)
        assert dedup(".", exact=True, decisions=saved(keep=[files["b.mp4"]], remove=[removal])).removable == removable


def test_a_rejected_clip_does_not_come_back_through_a_duplicate():
    write("long.mp4", clip("bikes", 160, 90)[:150])
    write("long, small.mp4", clip("bikes", 128, 72)[:150])
    write("clip.mp4", clip("bikes", 160, 90)[25:75])
    result = dedup(".", workers=0, index="index")
    assert [(one.video, one.source) for one in result.contained] == [("clip.mp4", "long.mp4")]
    wrong = Mark(*(File.of(result.videos[name]) for name in ("clip.mp4", "long.mp4")), 0, 2, 1, 3)
    result = dedup(".", workers=0, index="index", decisions=saved(wrong=[wrong]))
    assert (result.removable, result.contained, result.shared) == (["long, small.mp4"], [], [])
