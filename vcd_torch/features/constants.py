"""Small tensors that are built once for each device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def constant(build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Turns `build(*arguments)`, which works on the CPU, into a cached `get(*arguments, device)`.

    The copy has arrived when `get` returns and is never freed, so any thread or stream may read it.
    """
    made: dict[tuple[Any, ...], Tensor] = {}

    def get(*key: Any) -> Tensor:
        if torch.compiler.is_compiling():
            return build(*key[:-1]).to(key[-1])
        if (tensor := made.get(key)) is None:
            # A tensor from inference mode would break a later caller that records gradients.
            with torch.inference_mode(False):
                tensor = build(*key[:-1]).to(key[-1])
            if type(tensor) is Tensor:  # and no tracer's stand-in
                tensor = made.setdefault(key, tensor)
        return tensor

    return get


@constant
def pair(x: float, y: float) -> Tensor:
    """(2,)"""
    return torch.tensor([x, y], dtype=torch.float32)
