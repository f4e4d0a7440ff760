"""A second device on the CPU: tensors are marked as lying on it, and every call is held to CUDA's rules.

It raises where CUDA would (mixed devices, `.numpy()`, integer matrix products), and counts the calls that would wait
for the GPU's queue. It sees the calling thread only.
"""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# A number that no real GPU has, so that cached constants cannot get mixed up.
GPU = torch.device("cuda", 99)

_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__", "equal", "allclose"}
_SIZED_BY_DATA = {"nonzero", "argwhere", "unique", "unique_consecutive", "bincount", "masked_select"}
_CHECKED_ON_THE_HOST = {"linalg_inv", "inverse", "linalg_solve", "linalg_cholesky", "linalg_eigh", "linalg_svd"}
_WAITING = _READS | _SIZED_BY_DATA | _CHECKED_ON_THE_HOST | {"linalg_lstsq", "quantile"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "addmm", "mv", "dot", "einsum"}
_SHAPE_ONLY = {"view_as", "expand_as", "reshape_as"}


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from tensors_in(part)
    elif isinstance(value, slice):
        yield from tensors_in([value.start, value.stop])


def is_there(tensor):
    return "on_gpu" in tensor.__dict__


def mark(value):
    for tensor in tensors_in(value):
        tensor.on_gpu = True
    return value


class PretendGpu(TorchFunctionMode):
    def __init__(self, free_bytes=64 << 30):
        super().__init__()
        self.free_bytes = free_bytes
        self.waits = Counter()
        """By the line of the package that caused them."""

    def __enter__(self):
        self._patches = ExitStack()
        for name, stand_in in {
            "mem_get_info": lambda _: (self.free_bytes, self.free_bytes),
            "memory_reserved": lambda _: 0,
            "memory_allocated": lambda _: 0,
            "current_stream": lambda _: SimpleNamespace(cuda_stream=1),  # not the default one, which keeps faiss out
        }.items():
            self._patches.enter_context(patch.object(torch.cuda, name, stand_in))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__" and is_there(args[0]):
            facts = {"device": GPU, "is_cuda": True, "is_cpu": False}
            return facts[asked] if (asked := func.__self__.__name__) in facts else mark(func(*args))
        if name == "pin_memory":
            (pinned := args[0].clone()).pinned = True
            return pinned
        if name in ("to", "cpu", "as_tensor") and isinstance(args[0], Tensor):
            return self._move(name, *args, **kwargs)
        given = list(tensors_in([*args, *kwargs.values()]))
        there = any(map(is_there, given[:1] if name in _SHAPE_ONLY else given))
        if (device := kwargs.get("device")) is not None:
            there, kwargs["device"] = torch.device(device) == GPU, "cpu"
        if not there:
            return func(*args, **kwargs)

        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
        elif name not in _SHAPE_ONLY and not name.endswith("_like"):
            self._check_call(name, given, args, kwargs)
        return mark(func(*args, **kwargs))

    def _move(self, name, tensor, *args, non_blocking=False, **kwargs):
        place = "cpu" if name == "cpu" else kwargs.pop("device", None)
        if args and isinstance(args[0], torch.device | str | None):
            place, *args = args
            args = args[:1] if args and args[0] else []
        there = is_there(tensor) if place is None else torch.device(place) == GPU
        if args and isinstance(args[0], Tensor):
            there = is_there(args[0])
        moves = there != is_there(tensor)
        if moves and not (non_blocking and "pinned" in tensor.__dict__):
            self._wait()
        copy = kwargs.pop("copy", False) or moves
        result = tensor.to(*args, **kwargs, copy=copy) if args or kwargs else tensor.clone() if copy else tensor
        return mark(result) if there else result

    def _check_call(self, name, given, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become an array")
        lone_numbers_mix = name not in ("stack", "cat") and not (name.endswith("_") and name[0] != "_")
        for place, tensor in enumerate(given):
            if not is_there(tensor) and (tensor.dim() or not (lone_numbers_mix or (place and name[-1] == "_"))):
                raise RuntimeError(f"{name} got tensors on two devices")
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} got a generator of the CPU")
        if name in _PRODUCTS and not (given[0].is_floating_point() or given[0].is_complex()):
            raise RuntimeError("CUDA has no product of integer matrices")
        by_tensor = name == "repeat_interleave" and (len(given) > 1 or len(args) == 1) and "output_size" not in kwargs
        if name in _WAITING or by_tensor or name in ("tensor", "as_tensor", "new_tensor"):
            self._wait()

    def _check_indexing(self, tensor, index, value=None):
        parts = index if isinstance(index, tuple) else (index,)
        indices = [part for part in parts if isinstance(part, Tensor) and part.dim()]
        if not is_there(tensor) and any(map(is_there, indices)):
            raise RuntimeError("a tensor on the CPU is indexed by one on the GPU")
        if indices and isinstance(value, Tensor) and value.dim() and is_there(value) != is_there(tensor):
            raise RuntimeError("indexed assignment got tensors on two devices")
        lone = [part for part in tensors_in(parts) if not part.dim() and is_there(part)]
        masks = [part for part in indices if part.dtype == torch.bool]
        from_host = any(isinstance(part, list) for part in parts) or not all(map(is_there, indices))
        if isinstance(value, Tensor):
            from_host |= is_there(value) != is_there(tensor)
        elif value is not None:
            from_host, masks = from_host or len(indices) > len(masks), []  # a number under a mask is a plain fill
        if lone or masks or from_host:
            self._wait()

    def _wait(self):
        frame = sys._getframe()
        while frame.f_back and "vcd_torch" not in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1
