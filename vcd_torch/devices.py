"""Readies a device, and moves data to it.

All work goes to CUDA's default stream, which FFmpeg's decoder uses too, so nothing needs an event to stay in order.
"""

import threading
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

CPU = torch.device("cpu")
_preparing = threading.Lock()


def use_in_this_thread(device: torch.device) -> None:
    """Call it before a thread computes."""
    if device.type == "cuda":
        torch.cuda.set_device(device)  # or pinning memory would start a context on the first GPU as well
        with _preparing:
            _prepare_cuda()


@cache
def _prepare_cuda() -> None:
    # From 2.14, torch hands any `bmm` of inner size 1 to Triton, which needs a C compiler. cuBLAS gives the same.
    if native := getattr(torch.backends, "python_native", None):
        native.disable_operations("bmm")
    # torch loads all of its solvers at the first call of any, and raises if two threads make that call at once.
    with suppress(RuntimeError):  # a full GPU fails only after the loading
        torch.linalg.inv_ex(torch.eye(2, device="cuda"))


def upload(data: Any, device: torch.device) -> Tensor:
    """An array, list or tensor on the device. Through pinned memory, the copy does not wait for the GPU's queue."""
    tensor = torch.as_tensor(data)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def download(*tensors: Tensor) -> list[NDArray]:
    """Arrays on the host, for one wait in all."""
    if all(tensor.is_cpu for tensor in tensors):
        return [tensor.numpy() for tensor in tensors]
    # The widest types go first, which aligns them all.
    order = sorted(range(len(tensors)), key=lambda at: -tensors[at].itemsize)
    packed = torch.cat([tensors[at].flatten().contiguous().view(torch.uint8) for at in order]).cpu()
    parts = dict(zip(order, packed.split([tensors[at].nbytes for at in order]), strict=True))
    return [parts[at].view(tensor.dtype).view(tensor.shape).numpy() for at, tensor in enumerate(tensors)]


def free_memory(device: torch.device) -> int:
    """The bytes of a GPU that new tensors can have, counting those that torch keeps for reuse."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
