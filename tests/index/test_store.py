import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

from vcd_torch.errors import VcdError
from vcd_torch.index import store
from vcd_torch.index.catalogue import CATALOGUE_NAME, Recipe, create_catalogue
from vcd_torch.index.folder import FolderStore
from vcd_torch.results import Video


@pytest.fixture
def folder(tmp_path):
    create_catalogue(tmp_path, Recipe("any", {}, b""))
    return tmp_path


def add(folder, *numbers):
    FolderStore(folder).add([(Video(f"v{n}", 1.0, 16, 9), {"data": torch.full((1000, 2), n)}) for n in numbers])


def contents(library):
    return {video.id: int(library.tensor(number, "data")[-1, 0]) for number, video in enumerate(library.videos)}


def shard_files(folder):
    return list((folder / "shards").iterdir())


def test_many_additions_leave_few_shards(folder):
    for number in range(30):
        add(folder, number)
    assert contents(store.read_library(folder)) == {f"v{number}": number for number in range(30)}
    assert len(shard_files(folder)) < 4


def test_removal_frees_space_and_spares_open_readers(folder):
    add(folder, 1, 2, 3, 4)
    earlier, size = store.read_library(folder), shard_files(folder)[0].stat().st_size
    store.remove_videos(folder, ["v1", "v3"])
    assert contents(store.read_library(folder)) == {"v2": 2, "v4": 4}
    assert sum(file.stat().st_size for file in shard_files(folder)) < 0.6 * size
    assert len(contents(earlier)) == 4


def test_two_writers_lose_nothing(folder):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda number: add(folder, number), range(20)))
    assert sorted(contents(store.read_library(folder)).values()) == list(range(20))


def test_an_interrupted_write_is_ignored_and_then_cleared(folder):
    add(folder, 1)
    (stray := folder / "shards" / "half.safetensors").write_bytes(b"half")
    assert contents(store.read_library(folder)) == {"v1": 1}
    add(folder, 2)
    assert not stray.exists()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_missing_or_cut_shard_is_named(folder, damage):
    add(folder, 1)
    damage(shard := shard_files(folder)[0])
    with pytest.raises(VcdError, match=f"damaged: its shard {shard.stem}"):
        store.read_library(folder)


def test_changed_bytes_are_not_merged_into_a_new_shard(folder):
    add(folder, 1, 2)
    shard = shard_files(folder)[0]
    shard.write_bytes(shard.read_bytes()[:-99] + b"x" + shard.read_bytes()[-98:])
    with pytest.raises(VcdError, match="has changed"):
        store.remove_videos(folder, ["v1"])


def test_a_newer_format_or_a_broken_catalogue_is_named(folder):
    with closing(sqlite3.connect(folder / CATALOGUE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(VcdError, match="newer format 99"):
        store.read_library(folder)
    (folder / CATALOGUE_NAME).write_bytes(b"junk" * 999)
    with pytest.raises(VcdError, match="damaged"):
        store.read_library(folder)
