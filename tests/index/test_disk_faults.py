import shutil
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import torch

from tests.index.stores import INDEX_CONFIG, add, contents, read_only, shard_files
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, Entry
from vcd_torch.index.database import CATALOGUE_NAME
from vcd_torch.index.folder import FolderStore
from vcd_torch.jobs import indexing
from vcd_torch.results import Video

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs users and limits")


@pytest.fixture
def store(tmp_path):
    (store := FolderStore(tmp_path / "index")).create(INDEX_CONFIG)
    add(store, 1, 2)
    return store


@contextmanager
def room_for_files_of(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("room", "numbers"), [(60_000, range(3, 9)), (17_000, [3])], ids=["shard", "catalogue"])
def test_a_full_disk_costs_the_addition_alone(store, room, numbers):
    with room_for_files_of(room), pytest.raises(VcdError, match=r"cannot (write to|use) the index.*; check"):
        add(store, *numbers)
    assert contents(store.snapshot()) == {"v1": 1, "v2": 2}
    add(store, 9)
    assert len(shard_files(store)) == 2


def test_no_room_for_merging_or_rewriting_does_not_undo_a_change(store):
    add(store, *range(3, 9))
    with room_for_files_of(60_000):
        add(store, 9)
        add(store, 10)
        store.remove(["v3"])
    assert sorted(contents(store.snapshot()).values()) == [1, 2, *range(4, 11)]


def test_a_read_only_index_is_searched_but_not_changed(store):
    with read_only(store.folder) as folder:
        assert contents(FolderStore(folder).snapshot()) == {"v1": 1, "v2": 2}
        with pytest.raises(VcdError, match=r"cannot (write to|use) the index.*; check"):
            add(FolderStore(folder), 3)


def test_a_killed_write_is_ignored_where_it_cannot_be_undone(store):
    with closing(sqlite3.connect(store.folder / CATALOGUE_NAME)) as writer, tempfile.TemporaryDirectory() as scratch:
        writer.execute("PRAGMA cache_size = 1")
        writer.execute("DELETE FROM videos")
        writer.execute("UPDATE recipe SET codebook = zeroblob(300000)")
        killed = shutil.copytree(store.folder, Path(scratch, "index"))
        assert (killed / CATALOGUE_NAME).stat().st_size > 100_000  # the change has reached the file
        with read_only(killed) as folder:
            assert contents(FolderStore(folder).snapshot()) == {"v1": 1, "v2": 2}


def test_a_reader_does_not_wait_for_a_merge(store, monkeypatch):
    seen, save = [], Catalogue.add_shard

    def save_while_reading(*arguments):
        save(*arguments)
        seen.append(sorted(contents(FolderStore(store.folder).snapshot()).values()))

    add(store, 3)
    add(store, 4)
    monkeypatch.setattr(Catalogue, "add_shard", save_while_reading)
    add(store, 5)
    assert seen == [[1, 2, 3, 4], [1, 2, 3, 4, 5]]


def test_a_finished_video_is_written_while_the_next_takes_long(store, monkeypatch):
    monkeypatch.setattr(indexing, "WRITE_EVERY_SECONDS", 0.2)
    written, add_entries = threading.Semaphore(0), store.add_entries
    monkeypatch.setattr(store, "add_entries", lambda entries: (add_entries(entries), written.release()))
    with closing(indexing.Batches(store.add_entries)) as writer:
        for name in "ab":
            writer.add(Entry(Video(name, 1.0, 16, 9)), {"data": torch.ones(1, 2, dtype=torch.long)})
        assert written.acquire(timeout=30) and written.acquire(timeout=30)
        assert [video.id for video in store.videos()] == ["a", "b", "v1", "v2"]
