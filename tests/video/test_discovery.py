from pathlib import Path

import pytest

from vcd_torch.errors import VcdError
from vcd_torch.video.discovery import find_videos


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
    with pytest.raises(VcdError, match="no video files"):
        find_videos(tmp_path)
    with pytest.raises(VcdError, match=r"no such file.*typo"):
        find_videos(tmp_path / "typo")
