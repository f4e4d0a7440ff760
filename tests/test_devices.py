"""What must hold on a GPU, checked on the CPU under CUDA's rules."""

import subprocess
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.footage import clip
from tests.pretend_gpu import GPU, PretendGpu
from vcd_torch.cli import hardware
from vcd_torch.config import Config
from vcd_torch.devices import CPU
from vcd_torch.engine import device as placing
from vcd_torch.features import batching, faiss_gpu
from vcd_torch.features.codebook import nearest_words
from vcd_torch.features.constants import constant
from vcd_torch.features.points import extract_points
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.demo import sample_clip
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.methods.trajectory.extraction import cut_spans, follow_corners
from vcd_torch.results import Video
from vcd_torch.self_test import SelfTest, Unfit, rehearse
from vcd_torch.video.decoding.reading import read_video

METHODS = ["geometric", "minhash", "trajectory"]


def method_on(name, device):
    return build_method(new_index_config(Config(method=name)), Config(), device)


@cache
def chunks_of(name, form, footage="bikes"):
    return list(read_video(sample_clip(footage), getattr(method_on(name, CPU), f"{form}_views")))


@cache
def stored(name, footage):
    chunks = chunks_of(name, "stored", footage)
    return Video(footage, chunks[-1].end, chunks[-1].width, chunks[-1].height), method_on(name, CPU).extract(chunks)


def snapshot_of(name):
    """Of two shards."""
    parts = [Snapshot.in_memory([stored(name, footage)]) for footage in ("carphone_pristine", "bikes")]
    return Snapshot([shard for part in parts for shard in part.shards])


def searched(name, device, library):
    method = method_on(name, device)
    with torch.inference_mode():
        found = method.search(method.extract_query(chunks_of(name, "query")), library)
    return np.array([(video, part.query_start, part.query_end, part.ref_start, part.ref_end) for video, part in found])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda here, there: here + there,
        lambda here, there: torch.cat([there, here]),
        lambda here, there: here[there.long()],
        lambda here, there: (2 * there)[1:].numpy(),
        lambda here, there: there.long() @ there.long(),
    ],
)
def test_the_pretended_gpu_refuses_what_cuda_refuses(mistake):
    with PretendGpu(), pytest.raises((RuntimeError, TypeError), match=r"GPU|devices|CUDA"):
        mistake(torch.zeros(3), torch.zeros(3, device=GPU))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("room", [64 << 30, 0], ids=["roomy", "too small for the index"])
def test_a_search_on_a_second_device_finds_what_the_cpu_finds(name, room, monkeypatch):
    monkeypatch.setattr("vcd_torch.index.snapshot.free_memory", lambda _: room)
    expected = searched(name, CPU, library := snapshot_of(name))
    with PretendGpu():
        found = searched(name, GPU, library)
    assert expected[0, 0] == 1
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_shards_go_to_the_device_while_it_has_room():
    library = snapshot_of("geometric")
    expected = library.lookup(torch.tensor([0]), torch.tensor([2**62]))
    first = sum(data.nbytes for name, data in library.shards[0][0].tensors.items() if name.startswith("postings."))
    with PretendGpu(2 * first + 2):
        hits = library.lookup(torch.tensor([0], device=GPU), torch.tensor([2**62], device=GPU))
        assert [shard.bytes_on(GPU) for shard, _ in library.shards] == [first, 0]
        assert hits.row.device == GPU
    assert torch.equal(hits.columns["key"], expected.columns["key"])
    assert torch.equal(hits.video, expected.video)


def test_what_an_earlier_snapshot_uploaded_is_counted_once(monkeypatch):
    shards = snapshot_of("geometric").shards
    sizes = [
        sum(data.nbytes for name, data in one.tensors.items() if name.startswith("postings.")) for one, _ in shards
    ]
    monkeypatch.setattr(
        "vcd_torch.index.snapshot.free_memory", lambda _: 2 * sum(sizes) - sum(one.bytes_on(GPU) for one, _ in shards)
    )
    with PretendGpu():
        for count in (1, 2):
            Snapshot(shards[:count]).lookup(torch.tensor([0], device=GPU), torch.tensor([2**62], device=GPU))
    assert [shard.bytes_on(GPU) for shard, _ in shards] == sizes


@pytest.mark.parametrize("name", METHODS)
def test_describing_more_pictures_waits_no_more_often(name):
    (chunk,) = chunks_of(name, "stored")
    short = replace(chunk, frames={view: pixels[:20] for view, pixels in chunk.frames.items()})
    waits = []
    with PretendGpu() as pretend, torch.inference_mode():
        method = method_on(name, GPU)
        for chunks in ([short], [short], [short] * 4):  # the first builds the constants
            pretend.waits.clear()
            method.extract(chunks)
            waits.append(dict(pretend.waits))
    assert waits[2] == waits[1]
    assert sum(waits[1].values()) < 30


def test_points_codewords_and_tracks_never_wait():
    grey = torch.tensor(clip("bikes", 96, 54)[:30, :, :, 1])
    spans = next(cut_spans([grey], 0, 8))
    expected = follow_corners(spans, 16, 0.9)
    with PretendGpu() as pretend, torch.inference_mode():
        spans = replace(spans, frames=spans.frames.to(GPU), repeated=spans.repeated.to(GPU))
        for _ in range(2):
            pretend.waits.clear()
            descriptors = extract_points(spans.frames, [8, 8, 4]).descriptor.flatten(0, 1)
            nearest_words(descriptors, descriptors[:100], 3)
            found = follow_corners(spans, 16, 0.9)
    assert not pretend.waits
    assert expected.begins.sum() > len(spans.cuts) - 1  # so some began within a span
    assert torch.equal(found.begins, expected.begins)
    torch.testing.assert_close(found.moves, expected.moves)


def test_a_batch_follows_free_memory_and_is_halved_when_that_runs_out():
    tried = []

    def work(batch):
        tried.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return [2 * batch]

    with PretendGpu(free_bytes=4 * 8 * 100):
        items, room = torch.arange(10, device=GPU), 3
        assert batching.in_batches(work, items, 100)[0].tolist() == list(range(0, 20, 2))
        assert tried == [8, 4, 2, 2, 2, 2, 2]
        room = 0
        with pytest.raises(torch.OutOfMemoryError):
            batching.in_batches(work, items, 100)


def test_threads_that_queue_share_one_batch():
    batches, results = [], {}

    def work(items):
        batches.append(len(items))
        return [10 * items]

    def ask(count):
        results[count] = batching.together("tens", work, torch.full((count,), count))[0].tolist()

    threads = [threading.Thread(target=ask, args=(count,)) for count in (1, 2, 3)]
    with PretendGpu():
        with batching._turn:
            for thread in threads:
                thread.start()
            while sum(map(len, list(batching._waiting.values()))) < 3:
                threads[0].join(0.01)
        for thread in threads:
            thread.join()
    assert (batches, results) == ([6], {1: [10], 2: [20, 20], 3: [30, 30, 30]})


def test_a_constant_from_inference_mode_serves_gradients():
    twos = constant(lambda count: torch.full((count,), 2.0))
    with torch.inference_mode():
        first = twos(3, CPU)
    ((weights := torch.ones(3, requires_grad=True)) * twos(3, CPU)).sum().backward()
    assert twos(3, CPU) is first
    assert weights.grad.tolist() == [2, 2, 2]


def test_a_device_must_compute_what_the_cpu_computes(device, monkeypatch):
    placing.compare_with_cpu(device)
    extract, noise = placing.extract_points, iter([0, 1])
    monkeypatch.setattr(placing, "extract_points", lambda frames, *rest: extract(frames.roll(next(noise), 0), *rest))
    with pytest.raises(Unfit, match="of its points"):
        placing.compare_with_cpu(device)


def test_the_trial_of_a_device_passes_on_the_gpus_own_branches():
    with PretendGpu() as pretend:
        placing.compare_with_cpu(GPU)
    assert any(place.startswith("device.py") for place in pretend.waits)


def test_auto_takes_the_cpu_if_the_gpu_fails_its_trial(monkeypatch, caplog):
    def attempt(_):
        raise RuntimeError("no kernel image\nand advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(placing, "arithmetic", SelfTest(attempt))
    assert placing.choose_device("auto") == CPU
    assert caplog.messages == ["The GPU is not used: RuntimeError: no kernel image"]
    assert hardware.find_facts()["device"]["why"].startswith(
        "the GPU failed its self-test: RuntimeError: no kernel image"
    )


def test_a_library_that_ends_its_process_costs_only_the_rehearsal():
    with pytest.raises(Unfit, match="unknown GPU 7"):
        rehearse("import os; print('unknown GPU', sys.argv[1], file=sys.stderr, flush=True); os._exit(134)", 7)


@pytest.mark.cuda
def test_faiss_gpu_assigns_the_words_that_torch_does():
    device = placing.choose_device("cuda")
    if fault := faiss_gpu.faiss_gpu.fault(device):
        (pytest.skip if "not installed" in fault else pytest.fail)(fault)
    vectors, words = torch.randn(50_000, 16, device=device), torch.randn(1024, 16, device=device)
    expected = torch.cdist(vectors, words).argmin(1, keepdim=True)
    assert (faiss_gpu.search_on_gpu(vectors, words)[1] == expected).float().mean() > 0.999


@pytest.mark.parametrize(
    ("probe", "said"),
    [(None, "cpu: no NVIDIA driver"), ("raise SystemExit('driver fault')", "crashed (driver fault)")],
)
def test_info_says_what_is_used_and_why(monkeypatch, capsys, probe, said):
    def load_driver(name):
        if not probe:
            raise OSError(name)
        return name

    run = subprocess.run
    monkeypatch.setattr(hardware.ctypes, "CDLL", load_driver)
    monkeypatch.setattr(subprocess, "run", lambda command, **options: run([command[0], "-c", probe], **options))
    hardware.describe_hardware(as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["Device", "Decoder", "faiss"]
    assert said in lines[0]
