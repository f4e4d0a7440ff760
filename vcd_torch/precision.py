"""Keeps products and convolutions in full float32. TF32 or bfloat16 would give a frame other keys than an index has.

torch's switches hold for the whole process. So the first caller in turns them, and the last one out turns them back.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PRODUCTS = (
    *(getattr(owner, name) for owner in (torch, Tensor) for name in ("matmul", "mm", "bmm", "addmm", "baddbmm")),
    *(Tensor.__matmul__, torch.conv1d, torch.conv2d),
)
_backends: Any = torch.backends
_lock, _restoring, _callers = threading.Lock(), ExitStack(), 0


@contextmanager
def full_precision() -> Iterator[None]:
    """For any number of threads at once. Also a decorator."""
    global _callers
    try:
        with _lock:
            _callers += 1
            products = _backends.cuda.matmul, _backends.mkldnn.matmul
            _set_aside(products, (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"))
            _set_aside([_backends.mkldnn.conv])
            if torch.cuda.is_initialized():  # cuDNN rounds by default
                cudnn = _backends.cudnn
                older = partial(getattr, cudnn, "allow_tf32"), partial(setattr, cudnn, "allow_tf32"), False
                _set_aside([cudnn.conv, cudnn.rnn], older)
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _restoring.close()


class ProductsInDouble(TorchFunctionMode):
    """For compiled code, which cannot turn the switches. None of them affects float64."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.unflatten:  # torch 2.11 cannot trace the method from within a mode
            func = torch.unflatten
        if func not in _PRODUCTS or args[0].dtype != torch.float32:
            return func(*args, **(kwargs or {}))
        return func(*(arg.double() if isinstance(arg, Tensor) else arg for arg in args), **(kwargs or {})).float()


def _set_aside(
    switches: Sequence[Any], older: tuple[Callable[[], Any], Callable[[Any], None], Any] | None = None
) -> None:
    """`older` gets and sets the same in torch's older interface, with its value for float32: the two must agree."""
    if not any(map(_is_lowered, switches)):
        return
    for switch in switches:
        _restoring.callback(_restore, switch, switch.fp32_precision)
    if older:
        read, write, full = older
        with suppress(RuntimeError):  # it cannot be read in a program that uses the newer one
            _restoring.callback(write, read())
            write(full)
    for switch in switches:
        switch.fp32_precision = "ieee"


def _is_lowered(switch: Any) -> bool:
    return switch.fp32_precision not in ("none", "ieee")


def _restore(switch: Any, value: str) -> None:
    """A switch that had its value from a more general one goes on following that."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != value:
        switch.fp32_precision = value
