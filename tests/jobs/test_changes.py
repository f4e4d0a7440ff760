import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.footage import clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.engine.reader import Reader
from vcd_torch.video.decoding import process


def frames(number):
    return clip("bikes", 128, 72)[60 * number : 60 * number + 50]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    return [write_video(folder / f"{number}.mp4", frames(number)) for number in range(3)]


@pytest.fixture
def index():
    return Index(workers=0)


@pytest.fixture
def disk(tmp_path, clips, monkeypatch):
    """A folder with one video, which counts as a mount point for as long as that is in it."""
    (disk := tmp_path / "disk").mkdir()
    shutil.copy(clips[0], disk / "a.mp4")
    is_mount = os.path.ismount
    monkeypatch.setattr(os.path, "ismount", lambda path: any(disk.iterdir()) if path == disk else is_mount(path))
    return disk


@pytest.fixture
def decoded(monkeypatch):
    ids, open_video = [], Reader.open
    monkeypatch.setattr(Reader, "open", lambda *args: ids.append(args[1].id) or open_video(*args))
    return ids


def stored(index):
    return [video.id for video in index.info().videos]


def test_a_backup_does_not_take_the_entry_of_an_unplugged_disk(index, disk, tmp_path, decoded):
    backup = shutil.copy2(original := disk / "a.mp4", tmp_path / "backup.mp4")
    index.add(disk)
    away = original.rename(tmp_path / "away")
    assert (index.add(backup).moved, stored(index)) == ([], [str(backup), str(original)])
    away.rename(original)
    assert (index.add(disk).unchanged, len(decoded)) == ([str(original)], 2)


def test_an_entry_follows_its_file_to_another_disk(index, disk, tmp_path, decoded):
    index.add(disk)
    moved = shutil.copy2(disk / "a.mp4", tmp_path / "moved.mp4")
    (disk / "other").touch()
    (disk / "a.mp4").unlink()
    assert index.add(moved).moved == stored(index) == [str(moved)]
    assert (index.info().videos[0].location, len(decoded)) == (str(moved), 1)


def test_the_file_itself_goes_before_a_copy_of_it(index, clips, tmp_path):
    index.add(first := shutil.copy(clips[0], tmp_path / "first.mp4"))
    copy, renamed = shutil.copy2(first, tmp_path / "copy.mp4"), first.rename(tmp_path / "renamed.mp4")
    done = index.add([copy, renamed])
    assert (done.added, done.moved) == ([str(copy)], [str(renamed)])


@pytest.mark.parametrize("unplugged", [False, True])
def test_an_entry_that_does_not_know_its_disk_is_moved_unless_that_looks_unplugged(index, clips, tmp_path, unplugged):
    (folder := tmp_path / "place" / "videos").mkdir(parents=True)
    index.add(old := shutil.copy(clips[0], folder / "a.mp4"))
    with index.store.catalogue(write=True) as catalogue:
        catalogue.amend(entry := catalogue.entry(str(old)), entry._replace(origin=b""))
    new = folder.rename(tmp_path / "backup" if unplugged else folder.with_name("renamed"))
    assert len(index.add(new).moved) == 1 - unplugged


@pytest.mark.parametrize("same", [True, False])
def test_files_that_agree_in_size_and_samples_are_told_apart(index, tmp_path, same):
    film = np.array(frames(0))
    index.add(old := write_video(tmp_path / "old.y4m", film, codec="rawvideo"))
    if not same:
        film[25] = frames(2)[0]
    new = write_video(tmp_path / "new.y4m", film, codec="rawvideo")
    old.unlink()
    index.add(new)
    assert stored(index) == ([str(new)] if same else [str(new), str(old)])
    assert len({video.digest for video in index.info().videos}) == 1


def test_a_file_that_now_holds_no_video_loses_its_entry(index, clips, tmp_path):
    index.add([path := shutil.copy(clips[0], tmp_path / "a.mp4"), clips[1]])
    path.write_text("overwritten")
    assert [problem.path for problem in index.add([path, clips[1]]).skipped] == [str(path)]
    assert stored(index) == [str(clips[1])]


def test_a_file_that_cannot_be_looked_at_keeps_its_entry(index, clips, tmp_path):
    index.add([path := shutil.copy(clips[0], tmp_path / "a.mp4"), clips[1]])
    path.unlink()
    os.mkfifo(path)
    assert (len(index.add([path, clips[1]]).skipped), len(stored(index))) == (1, 2)


def test_a_read_that_never_returns_does_not_hold_up_the_other_stamps(index, clips, monkeypatch):
    def open_slowly(path, *others, **options):
        if path == clips[0] and not met:
            met.append(path)
            released.wait()
        return usual(path, *others, **options)

    released, usual, met = threading.Event(), Path.open, []
    monkeypatch.setattr(process, "STALL_SECONDS", 1)
    monkeypatch.setattr(Path, "open", open_slowly)
    index.add(clips[:2])
    released.set()
    assert [bool(video.digest) for video in index.info().videos] == [False, True]


def test_own_ids_stay_wherever_the_files_go(index, clips, tmp_path, decoded, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = shutil.copy(clips[0], tmp_path / "first.mp4")
    index.add({"../mine": first, str(first): first})
    second = first.rename(tmp_path / "second.mp4")
    assert (index.add({"../mine": second}).unchanged, len(decoded)) == (["../mine"], 2)
    assert index.add(second).added == [str(second)]
    assert {match.ref_id for match in index.search(clips[0])} == {"../mine", str(first), str(second)}
    assert index.info().videos[0].location == str(second)
    assert (index.remove(["../mine", "second.mp4"]), stored(index)) == (["../mine", str(second)], [str(first)])


def test_a_video_in_memory_needs_an_id_and_replaces_its_namesake(clips, tmp_path):
    index = Index(tmp_path / "index", workers=0)
    with pytest.raises(VcdError, match="needs an id"):
        index.add(clips[0].read_bytes())
    assert not index.folder.exists()
    added = [index.add({"clip": clips[number].read_bytes()}).added for number in (0, 0, 1)]
    assert added == [["clip"], [], ["clip"]]
    assert [match.query_id for match in index.search(clips[:2])] == [str(clips[1])]


def test_a_url_is_read_again_only_when_it_changes(index, clips):
    files = pytest.importorskip("fsspec").filesystem("memory")
    files.pipe(url := "memory://changes/a.mp4", clips[0].read_bytes())
    assert index.add(url).added == index.add(url).unchanged == [url]
    files.pipe(url, clips[1].read_bytes())
    assert index.add(url).added == index.remove("memory://changes") == [url]
    files.rm(url)


def test_a_file_that_is_gone_can_be_removed(index, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index.add(path := shutil.copy(clips[0], tmp_path / "a.mp4"))
    path.unlink()
    assert (index.remove("a.mp4"), stored(index)) == ([str(path)], [])


def test_an_index_in_memory_serves_threads_and_is_saved_by_merging(index, clips, tmp_path):
    def add_and_search(number):
        index.add({f"clip {number}": clips[number]})
        return [match.ref_id for match in index.search(clips[number])]

    with pytest.raises(VcdError, match="empty"):
        index.search(clips[0])
    assert stored(index) == []
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add_and_search, range(3))) == [["clip 0"], ["clip 1"], ["clip 2"]]
    saved = Index(tmp_path / "saved", workers=0)
    assert saved.merge(index).added == saved.merge([index, Index()]).unchanged == stored(index)
    assert list(saved.search(clips[1])) == list(index.search(clips[1]))
    with pytest.raises(VcdError, match="built with the method geometric"):
        Index(tmp_path / "other", method="minhash").merge(saved)
    assert not (tmp_path / "other").exists()
