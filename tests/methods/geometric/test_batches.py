"""A batch of queries costs about as many calls and waits as one, and gives what each query gives alone."""

from functools import cache

import numpy as np
import pytest
import torch

import vcd_torch
from tests.footage import RATE, clip
from tests.pretend_gpu import GPU, PretendGpu
from vcd_torch.config import Config
from vcd_torch.devices import CPU
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.methods.geometric import retrieval
from vcd_torch.results import Video
from vcd_torch.sources.decoded import read_frames

FOOTAGE = ("bikes", "bigbuckbunny", "carphone_pristine")


def method_on(device):
    return build_method(new_index_config(Config()), Config(), device)


def chunks_of(frames, views):
    return list(read_frames(frames, views, "cpu"))


@cache
def library():
    """With a shard for each video."""
    method, shards = method_on(CPU), []
    for name in FOOTAGE[:2]:
        chunks = chunks_of(vcd_torch.Frames(clip(name), RATE), method.stored_views)
        shards += Snapshot.in_memory([(Video(name, chunks[-1].end, 320, 180), method.extract(chunks))]).shards
    return Snapshot(shards)


@cache
def query(number):
    """Six seconds, of which the first two are no copy."""
    copied = clip("bikes")[4 * number :][:100] if number % 4 else clip("bigbuckbunny")[number:][:100]
    copied = copied[:, :, ::-1] if number % 3 == 2 else copied
    frames = np.concatenate([clip("carphone_pristine")[number:][:50], copied])
    return chunks_of(vcd_torch.Frames(frames, RATE), method_on(CPU).query_views)


def searched(method, queries):
    with torch.inference_mode():
        found = list(method.search_many(map(method.prepare_query, queries), library()))
    return [
        [(video, one.query_start, one.query_end, one.ref_start, one.ref_end) for video, one in own] for own in found
    ]


class CountingGpu(PretendGpu):
    calls = 0

    def __torch_function__(self, func, *arguments, **keywords):
        self.calls += func.__name__ != "__get__"  # a tensor's shape or device is no operation
        return super().__torch_function__(func, *arguments, **keywords)


def test_32_queries_wait_12_times_at_most_and_make_few_more_calls_than_one():
    queries, counts = [query(number) for number in range(32)], []
    library()
    with CountingGpu() as gpu:
        method = method_on(GPU)
        for batch in (queries[:4], queries[1:2], queries):  # the first builds the constants
            gpu.calls = 0
            gpu.waits.clear()
            found = searched(method, batch)
            counts.append((gpu.calls, gpu.waits.total()))
    assert [len(own) for own in found] == [1] * 32
    (alone, _), (together, waits) = counts[1:]
    assert waits <= 12
    assert together <= 3 * alone


def test_a_batch_gives_what_each_query_gives_alone(device):
    method, queries = method_on(device), [query(1), [], query(4), query(2)]
    together = searched(method, queries)
    assert [len(own) for own in together] == [1, 0, 1, 1]
    for own, one in zip(together, queries, strict=True):
        np.testing.assert_allclose(own, searched(method, [one])[0], atol=0.01)


def test_leaving_weak_groups_on_the_device_changes_nothing(device, monkeypatch):
    method, queries, totals = method_on(device), [query(1), query(2)], retrieval._Groups.totals
    expected = searched(method, queries)
    monkeypatch.setattr(retrieval._Groups, "totals", lambda groups, only_strong: totals(groups, True))
    for own, wanted in zip(searched(method, queries), expected, strict=True):
        np.testing.assert_allclose(own, wanted, atol=0.01)


def test_a_frame_that_is_held_for_an_hour_is_passed_over():
    times = np.arange(250) / RATE + 3600 * (np.arange(250) >= 125)
    chunks = chunks_of(vcd_torch.Frames(clip("bikes"), timestamps=times), method_on(CPU).query_views)
    assert sum(chunk.end - chunk.start for chunk in chunks) < 20
    assert sorted(searched(method_on(CPU), [chunks])[0]) == [
        pytest.approx(row, abs=1.1) for row in ((0, 0, 5, 0, 5), (0, 5, 3605, 5, 5), (0, 3605, 3610, 5, 10))
    ]


def test_a_copy_goes_on_through_a_frame_that_both_videos_hold():
    frames = vcd_torch.Frames(clip("bikes"), timestamps=np.arange(250) / RATE + 100 * (np.arange(250) >= 125))
    (match,) = vcd_torch.compare(frames, frames)
    assert (match.query_start, match.query_end, match.ref_start, match.ref_end) == pytest.approx(
        (0, 110, 0, 110), abs=0.1
    )
