"""Each input stays itself, whatever it shares with another."""

import json
import re
import shutil

import fsspec
import pytest

import vcd_torch
from tests.footage import RATE, clip, write_video
from vcd_torch.cli.output import Format, write_text


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("identity"), clip("bikes", 160, 90)
    return write_video(folder / "part.mp4", frames[25:100]), write_video(folder / "whole.mp4", frames[:125])


def pairs(matches):
    return [(match.query_id, match.ref_id) for match in matches]


def test_two_ids_for_one_path_stay_two(files, tmp_path):
    part, whole = files
    index = vcd_torch.Index(tmp_path / "index", workers=0)
    assert index.add({"a": whole, "b": whole}).added == ["a", "b"]
    assert sorted(pairs(index.search({"x": part, "y": part}))) == [("x", "a"), ("x", "b"), ("y", "a"), ("y", "b")]


def test_a_query_and_a_reference_in_memory_have_different_ids(files):
    part, whole = (vcd_torch.Frames(clip("bikes", 160, 90)[:count], RATE) for count in (75, 125))
    matches = vcd_torch.compare(part, whole, workers=0)
    assert {name: video.duration for name, video in matches.videos.items()} == {"#0": 3, "reference #0": 5}
    assert pairs(matches) == [("#0", "reference #0")]
    assert pairs(vcd_torch.compare(files[0], whole, workers=0)) == [(str(files[0]), "#0")]


def test_a_query_is_not_taken_for_the_reference_that_has_its_id(files, tmp_path):
    part, whole = files
    matches = vcd_torch.compare({"1": part, "2": part}, {"1": whole}, workers=0)
    assert pairs(matches) == [("1", "1"), ("2", "1")]
    assert set(write_text(matches, Format.paths, False).splitlines()) == {str(part)}
    vcd_torch.write_report(matches, tmp_path / "page.html")
    data = json.loads(re.search(r'application/json"[^>]*>(.*?)</script>', (tmp_path / "page.html").read_text())[1])
    assert {video["id"]: video["duration"] for video in data["videos"]} == {"1": 3, "2": 3, "1 (reference)": 5}


def test_dedup_reports_each_id_of_a_file_and_never_offers_that_file(files, tmp_path):
    part, whole = files
    (remote := fsspec.filesystem("memory")).put(str(part), url := "memory://identity/part.mp4")
    for place in part, url:
        found = vcd_torch.dedup({"x": place, "y": place}, workers=0)
        assert ([{group.keep, *group.versions} for group in found.groups], found.removable) == ([{"x", "y"}], [])
    remote.rm(url)
    against = {"a": shutil.copy2(part, tmp_path / "a.mp4"), "b": part}
    found = vcd_torch.dedup({"x": part, "y": whole, "z": whole}, against, workers=0)
    assert (found.leaks, found.removable) == (["x", "y", "z"], [])


def test_a_video_stays_beside_its_still_webp(files, tmp_path):
    bare, beside = (shutil.copy2(files[0], tmp_path / name) for name in ("a.mp4", "download.mp4"))
    write_video(tmp_path / "download.webp", clip("bikes", 160, 90)[:1], codec="libwebp")
    (group,) = vcd_torch.dedup(tmp_path, workers=0).groups
    assert (group.keep, group.duplicates) == (str(beside), [str(bare)])
