import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

from tests.index.stores import INDEX_CONFIG, add, contents, shard_files
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue
from vcd_torch.index.database import transaction
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.memory import MemoryStore
from vcd_torch.index.merging import common_index_config, merge
from vcd_torch.index.shard import KEY, ROW
from vcd_torch.results import Video


@pytest.fixture(params=["folder", "memory"])
def store(request, tmp_path):
    store = FolderStore(tmp_path / "index") if request.param == "folder" else MemoryStore()
    store.create(INDEX_CONFIG)
    return store


def test_many_additions_leave_few_shards(store):
    for number in range(30):
        add(store, number)
    assert contents(store.snapshot()) == {f"v{number}": number for number in range(30)}
    assert len(store.snapshot().shards) == len(store.saved()) < 4


def test_removing_one_video_frees_its_space_and_spares_open_readers(store):
    add(store, *range(20))
    earlier, size = store.snapshot(), store.size_bytes()
    store.remove(["v1"])
    assert contents(store.snapshot()) == {f"v{number}": number for number in range(20) if number != 1}
    assert size - store.size_bytes() >= 16_000
    assert (len(contents(earlier)), len(store.saved())) == (20, 1)


def test_removal_shrinks_the_catalogue(store):
    empty = store.size_bytes()
    store.add([(Video(f"{number:0200}", 1.0, 16, 9), {"data": torch.ones(1)}) for number in range(300)])
    store.remove([video.id for video in store.videos()])
    assert store.size_bytes() == empty


def test_readers_see_whole_additions_while_two_writers_lose_nothing(store):
    def step(number):
        add(store, 2 * number, 2 * number + 1)
        return set(contents(store.snapshot()).values())

    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(step, range(15)))
    assert all(number ^ 1 in numbers for numbers in seen for number in numbers)
    assert sorted(contents(store.snapshot()).values()) == list(range(30))


def test_the_library_is_opened_again_only_after_a_change(store):
    add(store, 1, 2)
    library = store.snapshot()
    assert store.snapshot() is library
    with store.catalogue(write=True) as catalogue:
        entry = catalogue.entry("v1")
        catalogue.amend(entry, entry._replace(video=entry.video._replace(id="moved")))
    assert contents(store.snapshot()) == {"moved": 1, "v2": 2}


def test_a_small_addition_reads_no_rows_of_large_shards_again(store, monkeypatch):
    add(store, *range(300))
    large = store.snapshot().shards[0]
    read, entries_in = [], Catalogue.entries_in
    monkeypatch.setattr(Catalogue, "entries_in", lambda *args: read.append(args[1].slots) or entries_in(*args))
    add(store, 300)
    assert all(new is old for new, old in zip(store.snapshot().shards[0], large, strict=True))
    assert read == [1]


def test_an_addition_leaves_earlier_postings_on_the_device(store, device):
    def uploaded_after_adding(name):
        store.add([(Video(name, 1.0, 16, 9), {KEY: torch.arange(9), ROW: torch.zeros(9, dtype=torch.int32)})])
        return store.snapshot().shards[0][0].postings(device)

    assert (postings := uploaded_after_adding("a")) is uploaded_after_adding("b")
    assert postings[KEY].equal(torch.arange(9, device=device))


def test_many_locations_are_looked_up_in_one_scan(tmp_path):
    (store := FolderStore(tmp_path)).create(INDEX_CONFIG)
    places = ["/a", "/a/x", "/a/y/z", "/a.mp4", "/a0", "/ab/x", "/a/\udcff"]
    form = {"data": torch.ones(1)}
    store.add([(Video(str(number), 1.0, 16, 9, location=place), form) for number, place in enumerate(places)])
    with transaction(store.folder, write=True) as connection:
        catalogue = Catalogue(connection)
        connection.set_trace_callback((statements := []).append)
        assert catalogue.ids_at("/a", "/a/") == ["0", "1", "2", "6"]
        assert (catalogue.ids_at("/a.mp4", "/a.mp4/"), catalogue.ids_at("/b", "/b/")) == (["3"], [])
        assert len(catalogue.ids_at("/", "/")) == len(places)
        assert sum("WHERE id =" not in statement for statement in statements) == 1
        entry = catalogue.entry("3")
        catalogue.amend(entry, entry._replace(video=entry.video._replace(location="/b")))
        assert catalogue.ids_at("/b", "/b/") == ["3"]


def test_what_is_stored_is_a_copy(store):
    store.add([(Video("v", 1.0, 16, 9, location="s3://bucket/v"), {"data": (data := torch.ones(1, 2))})])
    data.zero_()
    assert (contents(store.snapshot()), store.videos()[0].location) == ({"v": 1}, "s3://bucket/v")


def test_merging_twice_is_merging_once(store, tmp_path):
    first, second = MemoryStore(), FolderStore(tmp_path / "second")
    for other, numbers in ((first, (1, 2)), (second, (3,))):
        other.create(INDEX_CONFIG)
        add(other, *numbers)
    second.add([(Video("v2", 1.0, 16, 9, size=5), {"data": torch.full((1, 2), 22)})])
    add(store, 0)
    assert merge(store, [first, second]).added == ["v1", "v2", "v3"]
    assert merge(store, [first, second, store]).added == []
    assert contents(store.snapshot()) == {"v0": 0, "v1": 1, "v2": 22, "v3": 3}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "other"}, "the method other, not any"),
        ({"settings": {"points": 2}}, "points = 2, not 1"),
        ({"codebook": b"other"}, "another codebook"),
    ],
)
def test_another_recipe_is_refused_by_name(store, change, message):
    (other := MemoryStore()).create(INDEX_CONFIG._replace(**change))
    with pytest.raises(VcdError, match=f"cannot join the index in memory with {store}: .*{message}; index"):
        common_index_config([store, other])


def test_a_shard_is_a_safetensors_file(tmp_path):
    (store := FolderStore(tmp_path)).create(INDEX_CONFIG)
    form = {
        "odd": torch.arange(3).byte(),
        "strided": torch.arange(12.0).view(3, 4).T,
        "empty": torch.empty(0, 5, dtype=torch.int32),
        "flags": torch.tensor([True]),
        "half": torch.ones(1, 3).half()[:, 0],
    }
    store.add([(Video("v", 1.0, 16, 9), form)])
    theirs, ours = safetensors.torch.load_file(shard_files(store)[0]), copy.deepcopy(store).snapshot()
    assert all(tensor.equal(theirs[name]) and tensor.equal(ours.tensor(0, name)) for name, tensor in form.items())


def test_an_interrupted_write_is_cleared_but_other_files_stay(tmp_path):
    (store := FolderStore(tmp_path)).create(INDEX_CONFIG)
    add(store, 1)
    stray, foreign = (tmp_path / "shards" / f"{name}.safetensors" for name in ("0" * 32, "model"))
    stray.write_bytes(b"half")
    foreign.write_bytes(b"someone's")
    assert contents(store.snapshot()) == {"v1": 1}
    merge(store, [store])
    assert (stray.exists(), foreign.exists()) == (False, True)
