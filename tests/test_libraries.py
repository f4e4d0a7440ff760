"""What the code assumes of torch and faiss."""

import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from vcd_torch import devices
from vcd_torch.engine.threads import computing_threads
from vcd_torch.video.frames import View
from vcd_torch.video.shrinking import Shrinker

ELSEWHERE = """
import sys, torch
from vcd_torch.features.codebook import nearest_words
from vcd_torch.engine.threads import computing_threads
words = torch.eye(128)
for sys.platform in "darwin", "win32":
    found = computing_threads(1, words.device).submit(nearest_words, words.repeat(20, 1), words).result()[1]
    assert found[:, 0].tolist() == list(range(128)) * 20
    assert "faiss" not in sys.modules
    sys.modules["vcd_torch.features.faiss_gpu"].load_faiss.cache_clear()
"""

WITHOUT_TRITON = """
import torch
from vcd_torch.devices import use_in_this_thread
torch.cuda.set_device = torch.linalg.inv_ex = torch.eye = lambda *_, **__: None
overridden = lambda: "_native/" in torch._C._dispatch_dump("aten::bmm").replace("ATen/native", "")
print(overridden())
use_in_this_thread(torch.device("cuda", 0))
print(overridden())
"""


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_faiss_is_loaded_only_on_linux():
    assert python(ELSEWHERE + "print('done')") == ["done"]


def test_no_thread_computes_until_the_solvers_are_loaded(monkeypatch):
    def load(_):
        calls.append("began")
        time.sleep(0.05)
        calls.append("loaded")

    calls = []
    fresh = runpy.run_path(devices.__file__)  # in which no device has been prepared yet
    monkeypatch.setattr("vcd_torch.engine.threads.use_in_this_thread", fresh["use_in_this_thread"])
    monkeypatch.setattr(torch.backends, "python_native", None, raising=False)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch, "eye", lambda *_, **__: None)
    monkeypatch.setattr(torch.linalg, "inv_ex", load)

    def job(_):
        with computing_threads(2, torch.device("cuda", 0)) as pool:
            list(pool.map(calls.append, ["solved"] * 2))

    with ThreadPoolExecutor(2) as callers:
        list(callers.map(job, range(2)))
    assert calls == ["began", "loaded", *["solved"] * 4]


def test_no_product_on_a_gpu_goes_to_triton():
    before, after = python(WITHOUT_TRITON)
    if before == "False":
        pytest.skip("this torch has no Triton kernel for bmm")
    assert after == "False"


@pytest.mark.parametrize("colour", [False, True])
def test_grey_frames_shrink_without_a_batched_product(colour):
    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            called.add(func)
            return func(*args, **(kwargs or {}))

    called, grey = set(), torch.arange(2 * 36 * 64).remainder(251).view(2, 1, 36, 64)
    shrink = Shrinker(36, 64, View(1, 576, colour), (0, 255), "cpu")
    with Noting():
        pictures = shrink(grey)
    assert called and torch.ops.aten.bmm.default not in called
    assert (pictures.int() - shrink(grey.repeat(1, 3, 1, 1))).abs().max() <= 1
