import os
import sys
from pathlib import Path

import pytest

from vcd_torch.errors import VcdError
from vcd_torch.sources.discovery import find_videos


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


def test_folders_give_their_videos_only(tmp_path):
    make(tmp_path, "b.MP4", "a.mkv", "notes.txt", "._a.mkv", ".trash/c.mp4", "sub/d.webm", "bare")
    found = [(str(Path(file.id).relative_to(tmp_path)), file.certain) for file in find_videos(tmp_path)]
    assert found == [("a.mkv", True), ("b.MP4", True), ("bare", False), ("sub/d.webm", True)]


def test_a_file_that_is_named_is_taken_whatever_its_suffix(tmp_path):
    make(tmp_path, "a.part")
    assert [Path(file.id).name for file in find_videos([str(tmp_path / "a.part")])] == ["a.part"]


def test_links_and_loops_count_once_under_the_real_name(tmp_path):
    make(tmp_path, "sub/z.mp4")
    (tmp_path / "link.mp4").symlink_to("sub/z.mp4")
    (tmp_path / "sub/up").symlink_to("..")
    assert [Path(file.id) for file in find_videos([tmp_path / "link.mp4", tmp_path])] == [tmp_path / "sub/z.mp4"]


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(VcdError, match=r"no video files.*; name"):
        find_videos(tmp_path)
    with pytest.raises(VcdError, match=r"no such file.*typo; check the spelling$"):
        find_videos(tmp_path / "typo")


def test_local_names_that_look_like_urls_or_patterns_stay_local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make(tmp_path, *(names := ["Talk: part 1.mp4", "a::b.mp4", "s3:/x.mp4", "[1].mp4"]), "1.mp4")
    found = find_videos([name.replace("/", "//") for name in names])
    assert [video.location for video in found] == [str(tmp_path / name) for name in names]


def test_file_urls_are_paths(tmp_path):
    make(tmp_path, "a b.mp4")
    for url in (f"file://{tmp_path}/a b.mp4", (tmp_path / "a b.mp4").as_uri(), f"file://{tmp_path}/*.mp4"):
        assert [video.location for video in find_videos(url)] == [str(tmp_path / "a b.mp4")]


@pytest.mark.parametrize(
    ("videos", "cause"),
    [
        (None, "from None"),
        (3, "of the type int"),
        ([["a.mp4"]], "of the type list as one video"),
        ({"a": None}, "None as one video"),
        ({"a": "."}, "'a' must name one video"),
        ({"a": "memory://clips/"}, "'a' must name one video"),
        ({"": b"x"}, "cannot be empty"),
        ({1: b"x", "1": b"y"}, "two videos have the id '1'; give"),
        ({"a": "typo.mp4"}, "typo.mp4; check the spelling and the working directory"),
        ({}, "no video files"),
        (Path("https://host/a.mp4"), "as a string"),
        ("nonsense://a.mp4", "no protocol 'nonsense'"),
    ],
)
def test_what_is_no_video_is_refused(videos, cause):
    with pytest.raises(VcdError, match=cause):
        find_videos(videos)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems give a pipe a name")
def test_a_pipe_is_called_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(VcdError, match=r"is a pipe.*save it to a file"):
        find_videos(f"/dev/fd/{reading}")


def test_a_path_that_cannot_be_followed_is_not_called_missing(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(VcdError, match=r"cannot reach .*symbolic links"):
        find_videos(tmp_path / "loop/a.mp4")
