import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.index.postings import Nearby
from vcd_torch.index.shard import KEY, ROW, Shard
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.results import Video

postings = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5)), max_size=12)


def fingerprint(pairs):
    keys, rows = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    return {KEY: keys, ROW: rows.int(), "postings.extra": 3 * keys, "plain": torch.stack([keys, rows], 1)}


def video(number):
    return Video(str(number), 1.0, 16, 9)


@given(st.lists(st.tuples(postings, st.booleans()), min_size=2, max_size=6), st.booleans())
def test_lookups_equal_a_scan_whatever_was_merged_or_removed(entries, compact):
    shards = []
    for numbers in (range(len(entries) // 2), range(len(entries) // 2, len(entries))):
        shard = Shard.merge([Shard.of_video(fingerprint(entries[number][0])) for number in numbers])
        shards.append((shard, {slot: video(number) for slot, number in enumerate(numbers) if entries[number][1]}))
    library, ranges = Snapshot(shards).compacted() if compact else Snapshot(shards), [(0, 7), (5, 6), (9, 9), (3, 30)]

    hits = library.lookup(*torch.tensor(ranges).T.contiguous())
    ids = [library.videos[number].id for number in hits.video]
    found = zip(hits.probe.tolist(), ids, hits.columns["key"].tolist(), hits.row.tolist(), strict=True)
    assert sorted(found) == sorted(
        (probe, str(number), key, row)
        for probe, (low, high) in enumerate(ranges)
        for number, (pairs, live) in enumerate(entries)
        for key, row in pairs
        if live and low <= key < high
    )
    assert torch.equal(hits.columns["extra"], 3 * hits.columns["key"])
    for number, entry in enumerate(library.videos):
        assert list(map(tuple, library.tensor(number, "plain").tolist())) == entries[int(entry.id)][0]


def look_near(keys, near, limit, accept, device):
    library = Snapshot.in_memory([(video(0), fingerprint([(key, 0) for key in keys]))])
    return library.nearby(Nearby(torch.tensor([near], device=device), 6, limit, accept)).columns["key"].tolist()


@pytest.mark.parametrize(
    ("near", "limit", "read"),
    [(100, 16, (92, 108)), (65, 16, (64, 80)), (127, 16, (112, 128)), (100, 8, (96, 104)), (65, 8, (64, 69))],
)
def test_a_crowded_cell_is_read_around_the_key(device, near, limit, read):
    found = look_near(range(200), near, limit, lambda _, stored: stored % 3 == 1, device)
    assert found == [key for key in range(*read) if key % 3 == 1]


def test_joined_tensors_say_where_each_video_begins(device):
    library = Snapshot.in_memory([(video(count), fingerprint([(count, 0)] * count)) for count in (2, 0, 1)])
    joined, offsets = library.joined("plain", device)
    assert (joined[:, 0].tolist(), offsets.tolist()) == ([2, 2, 1], [0, 2, 2, 3])
