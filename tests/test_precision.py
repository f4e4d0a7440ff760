import subprocess
import sys
import threading
from contextlib import closing

import pytest
import torch

from tests.footage import RATE, clip
from vcd_torch import Extractor, Frames
from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine
from vcd_torch.engine.tasks import Apply
from vcd_torch.methods.factory import new_index_config
from vcd_torch.options import Runtime
from vcd_torch.precision import full_precision
from vcd_torch.sources.inputs import Input

# The switches cannot all be put back as torch has them at its start, so they are turned in another process.
HOST = """
import torch
from torch import backends
from vcd_torch.precision import full_precision

torch.cuda.is_initialized = lambda: True
switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
older = torch.get_float32_matmul_precision, lambda: backends.cuda.matmul.allow_tf32, lambda: backends.cudnn.allow_tf32

def read(switch):
    try:
        return switch()
    except RuntimeError:
        return "unreadable"

def state():
    return [switch.fp32_precision for switch in switches], list(map(read, older))

for setting in (
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'none'; assert backends.cuda.matmul.fp32_precision == 'none'",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "torch.set_float32_matmul_precision('highest'); backends.cuda.matmul.allow_tf32 = True",
    "backends.cuda.matmul.allow_tf32 = False; backends.cudnn.allow_tf32 = True",
    "backends.cuda.matmul.fp32_precision = backends.cudnn.conv.fp32_precision = 'tf32'",
    "backends.mkldnn.matmul.fp32_precision = backends.mkldnn.conv.fp32_precision = 'bf16'",
):
    exec(setting)
    before = state()
    with full_precision():
        newer, old = state()
        assert set(newer) <= {"ieee", "none"}, (setting, newer)
        assert old.count("unreadable") <= before[1].count("unreadable"), (setting, old)
    assert state() == before, (setting, before, state())
"""


@pytest.fixture
def lowered():
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


def test_every_switch_is_set_aside_and_put_back():
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_last_caller_to_leave_puts_the_switches_back(lowered):
    entered, may_leave = threading.Event(), threading.Event()
    with full_precision():
        (other := threading.Thread(target=full_precision()(lambda: (entered.set(), may_leave.wait())))).start()
        entered.wait()
    meanwhile = torch.get_float32_matmul_precision()
    may_leave.set()
    other.join()
    assert (meanwhile, torch.get_float32_matmul_precision()) == ("highest", "medium")


def test_a_pool_computes_in_full_precision_whoever_started_it(lowered):
    engine = Engine(new_index_config(Config()), Config(), Runtime("cpu", workers=0))
    with closing(engine.pool(Apply(lambda _: torch.get_float32_matmul_precision(), {}))) as pool:
        assert pool.submit([Input("unread")])[0].result().value == "highest"


def test_keys_do_not_depend_on_the_callers_precision(device, request):
    frames, extractor = torch.tensor(clip("bikes")[:50], device=device), Extractor(workers=0).to(device)

    def keys():
        return [extractor(frames).key, *extractor.fingerprint(Frames(frames, RATE), "stored").values()]

    plain = keys()
    request.getfixturevalue("lowered")
    assert all(map(torch.equal, keys(), plain))


def test_compiled_code_has_no_product_that_a_switch_could_round():
    kinds = set()

    def note(graph, _):
        for node in graph.graph.nodes:
            if any(name in str(node.target) for name in ("mm", "matmul", "conv2d", "einsum", "cdist")):
                kinds.add(node.meta["example_value"].dtype)
        return graph

    torch.compiler.reset()
    torch.compile(Extractor(), backend=note, fullgraph=True)(torch.tensor(clip("bikes")[:2]), (0, 255))
    assert kinds == {torch.float64}
