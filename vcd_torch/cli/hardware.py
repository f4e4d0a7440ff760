"""Says which device, decoder and faiss a job would use by default, and why."""

import ctypes
import json
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

from vcd_torch.cli.terminal import show
from vcd_torch.options import core_count

Facts = dict[str, dict[str, str]]
"""For `device`, `decoder` and `faiss`: the `name` of what is used, and `why`."""

_PROBE_SECONDS = 180
_PROBE = "import sys; sys.path[:] = sys.argv[1:]; from vcd_torch.cli.hardware import _probe; _probe()"


def describe_hardware(as_json: bool) -> None:
    facts = _probed() if _has_driver() else _on_cpu("no NVIDIA driver is installed")
    if as_json:
        show(json.dumps(facts, indent=1))
        return
    for title, fact in zip(("Device", "Decoder", "faiss"), facts.values(), strict=True):
        show(f"{title:<10}{fact['name']}: {fact['why']}")


def find_facts() -> Facts:
    """Imports torch, and runs the self-test of each hardware path."""
    import torch

    from vcd_torch.engine.device import arithmetic, choose_device
    from vcd_torch.features.faiss_gpu import faiss_gpu
    from vcd_torch.video.gpu.decoders import DECODERS, decoding

    if not torch.cuda.is_available():
        lack = f"finds no GPU that CUDA {torch.version.cuda} can use" if torch.version.cuda else "is built without CUDA"
        return _on_cpu(f"torch {torch.__version__} {lack}")
    if fault := arithmetic.fault("cuda"):
        return _on_cpu(f"the GPU failed its self-test: {fault}")
    device = choose_device("cuda")
    card, others = torch.cuda.get_device_properties(device), torch.cuda.device_count() - 1
    more = f"; long jobs use {others} more" if others else ""
    faults = {name: decoding.fault((name, device)) for name in DECODERS}
    decoder = next((name for name, fault in faults.items() if not fault), "pyav")
    verdicts = [f"{name}: {fault}" if fault else f"{name} passed its self-test" for name, fault in faults.items()]
    fault = faiss_gpu.fault(device)
    return {
        "device": _fact(
            str(device), f"{card.name} with {card.total_memory / 2**30:.0f} GiB passed its self-test{more}"
        ),
        "decoder": _fact(decoder, "; ".join(verdicts)),
        "faiss": _fact("none", f"torch assigns codewords: {fault}")
        if fault
        else _fact("gpu", "it passed its self-test"),
    }


def _on_cpu(why: str) -> Facts:
    faiss = _fact("none", "it is not installed, so torch assigns codewords")
    if sys.platform != "linux":
        faiss = _fact("none", "it is used only on Linux, so torch assigns codewords")
    elif find_spec("faiss"):
        faiss = _fact("cpu", f"{_faiss_release()} is installed")
    return {
        "device": _fact("cpu", f"{why}; {core_count()} cores"),
        "decoder": _fact("pyav", "the others pay only on a GPU"),
        "faiss": faiss,
    }


def _fact(name: str, why: str) -> dict[str, str]:
    return {"name": name, "why": why}


def _faiss_release() -> str:
    for name in ("faiss-gpu", "faiss-cpu"):
        with suppress(PackageNotFoundError):
            return f"{name} {version(name)}"
    return "faiss"


def _has_driver() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return False


def _probed() -> Facts:
    """In a subprocess, which may crash or hang in the driver without taking the answer with it."""
    command = [sys.executable, "-c", _PROBE, *sys.path]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS)
        return json.loads(done.stdout.strip().rpartition("\n")[2])
    except subprocess.TimeoutExpired:
        why = f"took more than {_PROBE_SECONDS} s"
    except ValueError:
        last = done.stderr.strip().rpartition("\n")[2]
        why = f"crashed ({last or f'status {done.returncode}'})"
    return dict.fromkeys(("device", "decoder", "faiss"), _fact("unknown", f"trying the GPU {why}; use --device cpu"))


def _probe() -> None:
    print(f"\n{json.dumps(find_facts())}", flush=True)
