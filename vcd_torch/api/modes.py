"""Keeps the caller's torch modes out of the work that is done in the caller's thread."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vcd_torch.errors import VcdError


@contextmanager
def plain_modes() -> Iterator[None]:
    """Full float32, and new tensors on the CPU. Also a decorator. Nobody has set a mode unless torch is loaded."""
    with ExitStack() as stack:
        if "torch" in sys.modules:
            import torch

            from vcd_torch.precision import full_precision

            # This default is one for all threads, so it cannot be set aside for the time of a call.
            if (dtype := torch.get_default_dtype()) != torch.float32:
                raise VcdError(f"torch's default dtype is {dtype}; call torch.set_default_dtype(torch.float32) first")
            stack.enter_context(full_precision())
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(kind, enabled=False))
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
        yield
