"""The library in someone else's program, which must not notice it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vcd_torch
from tests.footage import RATE, clip, write_video

# No main guard, a running event loop as in a notebook, and the caller's own modes switched on.
HOST = """
import asyncio, logging, multiprocessing, os, random, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy, torch

def state():
    with ThreadPoolExecutor(1) as pool:
        in_new_thread = pool.submit(torch.get_num_threads).result()
    return {
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads(), in_new_thread),
        "seeds": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist(), random.getstate()),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")),
        "device": torch.get_default_device(),
        "arithmetic": (torch.get_default_dtype(), torch.get_float32_matmul_precision(), numpy.geterr()),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "environment": (dict(os.environ), os.getcwd(), list(sys.path), sys.excepthook, sys.getrecursionlimit()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "start method": multiprocessing.get_start_method(allow_none=True),
    }

def use(vcd_torch, video, frames):
    index, extractor = vcd_torch.Index(), vcd_torch.Extractor()
    extractor(frames)
    index.add({"file": video, "frames": vcd_torch.Frames(frames, 2)})
    matches = index.search(extractor.fingerprint(video))
    assert [match.ref_id for match in matches] == ["file"]
    vcd_torch.write_report(matches, video + ".html", index=index)
    vcd_torch.dedup({"one": video, "two": open(video, "rb").read()}, workers=0)
    vcd_torch.train(video, video + ".safetensors", config={"train": {"words": 16, "iterations": 1}}, workers=0)

async def cell():
    before = state()
    import vcd_torch
    for name in vcd_torch.__all__:
        getattr(vcd_torch, name)
    frames = torch.arange(4 * 90 * 160).remainder(251).byte().view(4, 90, 160)
    with torch.autocast("cpu"), torch.device("meta"):
        use(vcd_torch, sys.argv[1], frames)
        assert torch.is_autocast_enabled("cpu") and torch.empty(0).is_meta
    after = state()
    assert before == after, {name: (before[name], after[name]) for name in before if before[name] != after[name]}

torch.set_num_threads(2)
asyncio.run(cell())
print("done")
"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("guest") / "bikes.mp4", clip("bikes")[:75])


def python(*arguments, program=""):
    done = subprocess.run([sys.executable, *arguments], input=program, capture_output=True, text=True, timeout=300)
    return done.stdout + done.stderr


def test_the_host_is_left_as_it_was_and_hears_nothing(video):
    output = python("-", video, program=HOST)
    assert output == "done\n", output


def test_naming_videos_does_not_load_torch():
    program = """
import sys, numpy, vcd_torch, vcd_torch.video.decoding.worker
vcd_torch.Frames(numpy.zeros((5, 8, 8), "uint8"), 25), vcd_torch.Index(), vcd_torch.compare
print("torch" in sys.modules)
"""
    assert python("-", program=program) == "False\n"


def test_a_codebook_does_not_depend_on_autocast(video, tmp_path):
    for lowered in False, True:
        with torch.autocast("cpu", enabled=lowered):
            vcd_torch.train(video, tmp_path / f"{lowered}.safetensors", config={"train": {"words": 16}}, workers=0)
    assert (tmp_path / "True.safetensors").read_bytes() == (tmp_path / "False.safetensors").read_bytes()


def test_threads_share_an_index_an_extractor_and_a_file(video):
    index, extractor = vcd_torch.Index(workers=0), vcd_torch.Extractor(workers=0)
    index.add({"bikes": vcd_torch.Frames(torch.tensor(clip("bikes")[:75]), RATE)})

    def step(number):
        fingerprint = extractor.fingerprint(file)
        index.add({str(number): fingerprint})
        return {match.ref_id for match in index.search(fingerprint)} >= {"bikes", str(number)}

    with video.open("rb") as file, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(step, range(3))) == [True] * 3
    assert sorted(video.id for video in index.info().videos) == ["0", "1", "2", "bikes"]
