import random
import sqlite3
from contextlib import closing

import pytest
import torch

from tests.index.stores import INDEX_CONFIG, add, contents, shard_files
from vcd_torch.errors import VcdError
from vcd_torch.index import shard_file
from vcd_torch.index import store as stores
from vcd_torch.index.database import CATALOGUE_NAME
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import KEY, ROW
from vcd_torch.results import Video


@pytest.fixture
def store(tmp_path):
    (store := FolderStore(tmp_path)).create(INDEX_CONFIG)
    return store


@pytest.fixture
def large(monkeypatch):
    """Any index counts as too large to be read when it is opened."""
    monkeypatch.setattr(stores, "SMALL_BYTES", 0)
    monkeypatch.setattr(shard_file, "BLOCK_SIZE", 4096)


def flip(path, place, bit=0):
    with path.open("r+b") as file:
        file.seek(place % path.stat().st_size)
        (byte,) = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1 << bit]))


def execute(store, statement):
    with closing(sqlite3.connect(store.folder / CATALOGUE_NAME)) as connection, connection:
        connection.execute(statement)


DAMAGE = {
    "is missing": lambda path: path.unlink(),
    "has 9 bytes": lambda path: path.write_bytes(path.read_bytes()[:9]),
    "has changed": lambda path: flip(path, -99),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_shard_is_named_and_costs_only_its_videos(store, how):
    add(store, 1)
    add(store, 2, 3)
    store.snapshot()
    DAMAGE[how](shard := shard_files(store)[0])
    for use in (store.snapshot, store.check):
        with pytest.raises(VcdError, match=f"damaged: its shard {shard.stem} {how}.*--repair"):
            use()
    assert (store.repair(), store.repair()) == (["v1"], [])
    assert (contents(store.snapshot()), len(shard_files(store))) == ({"v2": 2, "v3": 3}, 1)


def test_a_large_index_checks_each_block_before_its_first_use(store, large):
    add(store, 1, 2, 3)
    flip(shard_files(store)[0], 24_000)
    library = store.snapshot()
    assert [int(library.tensor(video, "data").sum()) for video in (0, 2)] == [2000, 6000]
    for use in (lambda: library.tensor(1, "data"), store.check, lambda: store.remove(["v1"])):
        with pytest.raises(VcdError, match="has changed"):
            use()


def test_no_lookup_is_answered_from_damaged_postings(store, large, device):
    store.add([(Video("v", 1.0, 16, 9), {KEY: torch.arange(3000), ROW: torch.zeros(3000, dtype=torch.int32)})])
    flip(shard_files(store)[0], 12_000)
    with pytest.raises(VcdError, match="has changed"):
        store.snapshot().lookup(*torch.tensor([[0], [5]], device=device))


def test_a_mapped_shard_that_was_cut_is_not_touched_again(store, large):
    add(store, 1)
    assert contents(store.snapshot()) == {"v1": 1}
    shard_files(store)[0].write_bytes(b"")
    with pytest.raises(VcdError, match="has 0 bytes"):
        store.snapshot()


@pytest.mark.parametrize(
    ("statement", "lost"),
    [
        ("UPDATE videos SET duration = 7 WHERE slot = 1", ["v2"]),
        ("UPDATE videos SET slot = 0 WHERE slot = 1", ["v2"]),
        ("DELETE FROM videos WHERE slot = 1", []),
    ],
)
def test_a_changed_or_lost_row_is_named_and_costs_one_video(store, statement, lost):
    add(store, 1, 2, 3)
    execute(store, statement)
    for use in (store.snapshot, store.videos):
        with pytest.raises(VcdError, match=r"damaged: rows.*--repair"):
            use()
    assert (store.repair(), contents(store.snapshot())) == (lost, {"v1": 1, "v3": 3})


def test_a_lost_shard_row_is_named_and_deletes_no_file(store):
    add(store, 1)
    execute(store, "DELETE FROM shards")
    add(store, 2)
    with pytest.raises(VcdError, match="rows of its catalogue are missing"):
        store.snapshot()
    assert len(shard_files(store)) == 2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE recipe SET codebook = x'00'", "codebook have changed"),
        ("PRAGMA user_version = 99", "newer format 99"),
        ("PRAGMA user_version = 1", "damaged"),
        ("PRAGMA application_id = 1", "another program; choose"),
    ],
)
def test_a_catalogue_that_cannot_be_trusted_is_named(store, statement, message):
    execute(store, statement)
    with pytest.raises(VcdError, match=message):
        store.index_config()


@pytest.mark.parametrize("content", [b"", b"junk" * 999])
def test_a_lost_catalogue_is_not_replaced_by_a_new_one(store, content):
    add(store, 1)
    (store.folder / CATALOGUE_NAME).write_bytes(content)
    with pytest.raises(VcdError, match="damaged"):
        store.create(INDEX_CONFIG)
    assert len(shard_files(store)) == 1


def test_a_flipped_bit_never_changes_an_answer(store, large):
    def answer():
        library = (fresh := FolderStore(store.folder)).snapshot()
        return fresh.index_config(), library.videos, [library.tensor(video, "data").tolist() for video in range(3)]

    add(store, 1, 2, 3)
    expected, chance, named = answer(), random.Random(0), 0
    for path, end in ((store.folder / CATALOGUE_NAME, None), (shard_files(store)[0], 200)):
        used = [place for place, byte in enumerate(path.read_bytes()[:end]) if byte]
        for place in chance.sample(used, 150):
            flip(path, place, bit := chance.randrange(8))
            try:
                assert answer() == expected
            except VcdError:
                named += 1
            flip(path, place, bit)
    assert named > 150
