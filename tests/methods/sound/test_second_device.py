"""The search by sound under CUDA's rules, on the CPU."""

import numpy as np
import pytest
import torch

from tests.pretend_gpu import GPU, PretendGpu, mark
from tests.sounds import cut, tune
from vcd_torch.devices import CPU
from vcd_torch.index.shard import SOUND
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.factory import shipped_codebook
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook, stored_fingerprints
from vcd_torch.methods.sound.method import search_sound
from vcd_torch.results import Segment, Video
from vcd_torch.video.samples import SAMPLE_RATE, Samples


def codebook(device):
    return sound_codebook(shipped_codebook("sound"), device)


def extracted(extraction, samples):
    extraction(Samples(0, samples[::2].copy(), 0.0))
    return extraction.finish()


def library_on(device):
    """Of two shards."""
    shards = []
    for seed in (1, 2):
        stored = extracted(Extraction.stored(codebook(device)), tune(seed, 20))
        section = {SOUND + name: tensor for name, tensor in stored.items()}
        shards += Snapshot.in_memory([(Video(f"{seed}", 20, 0, 0), section)]).shards
    return Snapshot(shards)


def searched(device, tunes, library):
    """The first query's pictures have shown its first four seconds."""
    queries = [extracted(Extraction.query(device), samples) for samples in tunes]
    shown = Segment(score=0.9, query_start=0, query_end=4, ref_start=5, ref_end=9, speed=1)
    pictures = [[(0, shown)]] + [[]] * (len(tunes) - 1)
    return search_sound(queries, pictures, library, codebook(device), 0.5)


def figures(found):
    return [(one.score, one.query_start, one.query_end, one.ref_start, one.pitch) for own in found for _, one in own]


@pytest.mark.parametrize("room", [64 << 30, 0], ids=["roomy", "too small for the index"])
def test_it_finds_what_the_cpu_finds(room, monkeypatch):
    monkeypatch.setattr("vcd_torch.index.snapshot.free_memory", lambda _: room)
    tunes = [cut(tune(1, 20), 5, 13), cut(tune(2, 20, 1.25, 3.86), 2, 8), tune(3, 4), np.zeros(0, np.float32)]
    with torch.inference_mode():
        expected = searched(CPU, tunes, library_on(CPU))
        with PretendGpu():
            found = searched(GPU, tunes, library_on(GPU))
    assert [[(video, one.signal) for video, one in own] for own in found] == [[(0, "both")], [(1, "sound")], [], []]
    np.testing.assert_allclose(figures(found), figures(expected), atol=0.01)


def test_describing_a_batch_waits_at_most_once():
    waveforms = mark(torch.randn(3, 4 * SAMPLE_RATE))
    with PretendGpu() as pretend, torch.inference_mode():
        for _ in range(2):  # the first builds the constants
            pretend.waits.clear()
            stored_fingerprints(waveforms, codebook(GPU))
    assert pretend.waits.total() <= 1


def test_searching_more_queries_waits_no_more_often():
    waits = []
    with PretendGpu() as pretend, torch.inference_mode():
        library = library_on(GPU)
        for count in (2, 2, 8):
            pretend.waits.clear()
            searched(GPU, [cut(tune(1, 20), 5, 13)] * count, library)
            waits.append(dict(pretend.waits))
    assert waits[2] == waits[1]
    assert sum(waits[1].values()) < 30
