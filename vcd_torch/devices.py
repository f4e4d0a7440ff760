"""Picks the device that tensors live on, and moves data there.

All work goes to CUDA's default stream, which FFmpeg's decoder uses too, so nothing needs an event to stay in order.
"""

import logging
from typing import Any

import torch
from torch import Tensor

from vcd_torch.errors import VcdError
from vcd_torch.trials import Trial

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU only if that computes what the CPU does. A device that is named is taken as it is."""
    if name == "auto" and torch.cuda.is_available():
        if (fault := arithmetic.fault("cuda")) is None:
            return choose_device("cuda")
        logging.getLogger("vcd_torch").warning("The GPU is not used: %s", fault)
    if name in ("auto", "cpu"):
        return CPU
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise VcdError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise VcdError(f"the device {name} is not available: torch sees {count} CUDA devices; use the device auto")
    if not torch.cuda.is_available():  # the count alone does not start the driver
        raise VcdError(f"the device {name} is not available: the NVIDIA driver does not suit this build of torch")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


@Trial
def arithmetic(name: str) -> None:
    from vcd_torch.features.checking import compare_with_cpu  # which imports this module

    compare_with_cpu(choose_device(name))


def upload(data: Any, device: torch.device) -> Tensor:
    """An array, list or tensor on the device. Through pinned memory, the copy does not wait for the GPU's queue."""
    tensor = torch.as_tensor(data)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def free_memory(device: torch.device) -> int:
    """The bytes of a GPU that new tensors can have, counting those that torch keeps for reuse."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
