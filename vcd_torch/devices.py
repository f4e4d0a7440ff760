"""Moves data to a device.

All work goes to CUDA's default stream, which FFmpeg's decoder uses too, so nothing needs an event to stay in order.
"""

from typing import Any

import torch
from torch import Tensor

CPU = torch.device("cpu")


def upload(data: Any, device: torch.device) -> Tensor:
    """An array, list or tensor on the device. Through pinned memory, the copy does not wait for the GPU's queue."""
    tensor = torch.as_tensor(data)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def free_memory(device: torch.device) -> int:
    """The bytes of a GPU that new tensors can have, counting those that torch keeps for reuse."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
