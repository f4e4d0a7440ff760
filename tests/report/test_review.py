"""From the page to the files that it saves, and on to the commands that read them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import vcd_torch
from tests.footage import clip, write_video
from tests.report.made import absent, collection, match
from tests.report.page import RIGHT
from vcd_torch.cli.app import app
from vcd_torch.results import Duplicates, Group
from vcd_torch.results.duplicates import Holdings
from vcd_torch.results.review import File, Review

in_both = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)


def vcd(command):
    done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Videos, and the pages of a search and a dedup. A test leaves them as they are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("home"))
        for folder in ("videos/phone", "videos/backup", "uploads"):
            Path(folder).mkdir(parents=True)
        best = write_video(Path("videos/best.mp4"), clip("bikes", 192, 108)[:50])
        shutil.copy(best, "videos/backup")
        write_video(Path("videos/phone/small.mp4"), clip("bikes", 128, 72)[:50])
        write_video(Path("videos/phone/tiny.mp4"), clip("bikes", 96, 54)[:50])
        write_video(Path("uploads/=mirrored.mp4"), clip("bikes", 160, 90)[:50, :, ::-1])
        write_video(Path("uploads/plain, too.mp4"), clip("bikes", 160, 90)[:50])
        vcd("index videos/best.mp4 --index library --workers 0")
        vcd("search uploads --index library --workers 0 --output all.csv --report search.html")
        vcd("dedup videos --workers 0 --output all.json --report dedup.html")
    return home


@in_both
def test_a_search_is_marked_exported_and_remembered(page, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(home / "search.html", page.path)
    page.open()
    page.choose("#sort", "Query name")
    page.type("w", "r")
    page.browser.refresh()
    assert page.texts(".row .sign") == ["✕", "✓"]
    assert page.texts("#progress") == ["1 right · 1 wrong · not saved to a file"]
    heading, _, right = (home / "all.csv").read_text().splitlines()
    assert page.save("Matches marked right", "matches.csv").read_text() == f"{heading},mark\n{right},right\n"
    page.save("Save decisions", "decisions.json")

    # The next run finds the files elsewhere, under other names. Its page hands the earlier marks on.
    shutil.copytree(home / "uploads", "moved")
    Path("moved/=mirrored.mp4").rename("moved/renamed.mp4")
    vcd(f"search moved --index {home}/library --workers 0 --decisions decisions.json -f csv --report report.html")
    page.open()
    assert page.texts(".row strong .base, .row .sign") == ["plain, too.mp4", "✓"]
    review = Review.read(page.save("Save decisions", "decisions.json"))
    assert [Path(mark.query.path).name for mark in review.right + review.wrong] == ["plain, too.mp4", "=mirrored.mp4"]


@in_both
def test_a_dedup_is_changed_moved_undone_and_remembered(page, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = contents(home / "videos")
    shutil.copy(home / "dedup.html", page.path)
    page.open()
    assert page.texts(".file .picture") == ["192\xd7108", "192\xd7108", "128\xd772", "96\xd754"]
    assert page.texts(".file .tracks") == ["25 fps, no sound"] * 4
    page.press_for("videos/phone/small.mp4", "Keep instead")
    assert "a higher resolution, which small.mp4 lacks" in page.texts(".warning")[0]
    page.press_for("videos/phone/tiny.mp4", "Evidence")
    page.type("w")
    page.browser.refresh()
    assert page.texts(".label") == ["To remove", "To remove", "Keeper", "No copy"]
    going = [home / "videos/best.mp4", home / "videos/backup/best.mp4"]
    assert page.save("Files to remove", "remove.txt").read_text().splitlines() == [*map(str, going)]
    page.save("Save decisions", "decisions.json")

    assert vcd("move decisions.json --to aside") == "Moved 2 files aside.\n"
    assert set(contents(home / "videos")) == {"phone/small.mp4", "phone/tiny.mp4"}
    assert [Path(f"aside{path}").read_bytes() for path in going] == [before["best.mp4"]] * 2
    assert vcd("move decisions.json --to aside --undo") == "Put 2 files back.\n"
    assert (contents(home / "videos"), os.listdir("aside")) == (before, [])  # noqa: PTH208

    shutil.copytree(home / "videos", "moved")
    result = vcd_torch.dedup("moved", decisions="decisions.json", workers=0)
    (group,) = result.groups
    assert (group.keep, group.duplicates) == ("moved/phone/small.mp4", ["moved/backup/best.mp4", "moved/best.mp4"])
    assert not (group.versions or result.contained or result.derived or result.shared)


def test_keys_choose_files_and_one_always_stays(page):
    page.open(collection())
    page.type("k")
    assert page.texts(".label") == ["Keeper", "To remove", "To remove", "To remove"]
    assert page.texts(".warning") == ["Removing it loses something: only it has 60.0 s of sound."]
    page.find(".file .path").click()
    page.type("k")
    assert page.texts(".label")[0] == "Keeper"
    page.type(RIGHT, RIGHT, RIGHT, "i")
    assert page.texts(".label") == ["To remove", "Stays too", "To remove", "Keeper"]
    assert page.texts(".screen .role") == ["Duplicate", "Keeper"]
    page.type("w")
    assert page.texts(".label") == ["To remove", "Keeper", "To remove", "No copy"]
    page.press("Back to the proposal")
    assert page.texts(".label") == ["Keeper", "Stays too", "To remove", "No copy"]
    assert page.texts("#totals dd")[1:] == ["1", "1.5 MB"]


def test_a_version_that_heads_a_group_takes_no_duplicate_with_it(page):
    videos = {name: absent(name) for name in ("master", "dub", "copy of dub")}
    groups = [Group("master", [], {}, {"dub": "only it has sound"}), Group("dub", ["copy of dub"], {})]
    evidence = [match(videos[a], videos[b], (0, 60), (0, 60)) for a, b in (("dub", "master"), ("copy of dub", "dub"))]
    page.open(Duplicates(groups=groups, matches=evidence, videos=videos))
    page.press_for("dub", "Remove")
    removals = Review.read(page.save("Save decisions", "decisions.json")).remove
    assert [(one.file.path, one.keeper.path, one.chosen) for one in removals] == [("dub", "master", True)]


def test_a_file_of_the_other_side_cannot_be_removed(page):
    result = collection()
    result.holdings["master.mp4"] = Holdings(File("master.mp4"), must_stay=True)
    page.open(result)
    page.type(RIGHT, "i")
    assert page.texts(".label")[0] == "Keeper"
    assert page.texts(".file")[0].endswith("others show")


def test_marking_takes_a_match_out_of_the_unmarked(page):
    page.open(collection())
    page.press("All matches")
    page.choose("#marked", "Not marked")
    first = page.texts(".row strong .base")[:3]
    page.type("r", "w")
    assert page.texts("#count, .query .name") == ["503 of 505 matches", first[2]]


@in_both
def test_any_name_is_saved_as_it_is(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (b"a.mp4", b"caf\xe9 \xf0\x9f\x92\x80.mp4", b"two\nlines.mp4"):
        Path(os.fsdecode(name)).write_bytes(b"the same")
        os.utime(name, (1, 1))
    page.open(vcd_torch.dedup(".", exact=True))
    listed = page.save("Files to remove", "remove.txt").read_bytes()
    assert listed == os.fsencode(tmp_path) + b"/caf\xe9 \xf0\x9f\x92\x80.mp4\n"
    assert r"two\x0alines.mp4" in page.find("#advice").text
    assert json.loads(page.save("Save decisions", "decisions.json").read_bytes())["vcd_decisions"] == 1
    assert len(vcd_torch.move("decisions.json", "aside").moved) == 2
