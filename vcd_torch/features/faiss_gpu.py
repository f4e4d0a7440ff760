"""Assigns codewords with faiss-gpu, straight from the memory of torch's tensors."""

import sys
import threading
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from vcd_torch.self_test import SelfTest, Unfit, rehearse

# By default faiss would set aside 1.5 GB.
_SCRATCH_BYTES = 256 << 20
_REHEARSAL = (
    "import faiss, numpy; rows = numpy.eye(16, dtype='float32'); resources = faiss.StandardGpuResources(); "
    "resources.setTempMemory(1 << 24); faiss.knn_gpu(resources, rows, rows, 3, device=int(sys.argv[1]))"
)

_lock = threading.Lock()  # faiss's resources serve one thread at a time
_self_tests: dict[torch.device, threading.Thread] = {}


@cache
def load_faiss() -> ModuleType | None:
    """Only on Linux. Elsewhere faiss and torch each bring their own OpenMP, and the second one aborts the process."""
    if sys.platform != "linux":
        return None
    try:
        import faiss
    except (ImportError, OSError, RuntimeError):  # faiss-gpu raises the last where it lacks its CUDA libraries
        return None
    return faiss


def nearest_on_gpu(vectors: Tensor, words: Tensor) -> tuple[Tensor, Tensor] | None:
    """As `nearest_words`; `None` unless faiss-gpu has passed its self-test, which is slow and so runs meanwhile."""
    device = vectors.device
    if not len(vectors) or torch.cuda.current_stream(device).cuda_stream or not _has_gpu_build():
        return None
    with _lock:
        if device not in _self_tests:
            _self_tests[device] = threading.Thread(target=faiss_gpu.fault, args=(device,))
            _self_tests[device].start()
    if _self_tests[device].is_alive() or faiss_gpu.fault(device):
        return None
    try:
        return search_on_gpu(vectors, words)
    except torch.OutOfMemoryError:
        return None
    except RuntimeError as error:
        faiss_gpu.fail(device, error)
        return None


@SelfTest
def faiss_gpu(device: torch.device) -> None:
    if not _has_gpu_build():
        raise Unfit("faiss-gpu is not installed, or cannot be imported")
    rehearse(_REHEARSAL, device.index)
    generator = torch.Generator().manual_seed(0)
    for size in (16, 128, 5):  # faiss has other kernels for other shapes
        vectors, words = (torch.randn(rows, size, generator=generator) for rows in (300, 100))
        distances, numbers = (part.cpu() for part in search_on_gpu(vectors.to(device), words.to(device)))
        table = torch.cdist(vectors, words).square()
        nearest = table.amin(1, keepdim=True)
        if not all(torch.allclose(found, nearest, 1e-4, 1e-3) for found in (distances, table.gather(1, numbers))):
            raise Unfit("its codewords are not the nearest ones")


def _has_gpu_build() -> bool:
    return hasattr(load_faiss(), "StandardGpuResources")


def search_on_gpu(vectors: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
    """Without `faiss.contrib.torch_utils`, whose import rewrites faiss's classes for the whole process."""
    faiss: Any = load_faiss()
    vectors, words = vectors.float().contiguous(), words.float().contiguous()
    distances = vectors.new_empty(len(vectors), 1)
    numbers = torch.empty_like(distances, dtype=torch.long)
    task = faiss.GpuDistanceParams()  # by default: squared distances between rows of float32, and int64 numbers
    task.k, task.dims, task.device = 1, words.shape[1], vectors.device.index
    task.vectors, task.numVectors = faiss.cast_integer_to_float_ptr(words.data_ptr()), len(words)
    task.queries, task.numQueries = faiss.cast_integer_to_float_ptr(vectors.data_ptr()), len(vectors)
    task.outDistances = faiss.cast_integer_to_float_ptr(distances.data_ptr())
    task.outIndices = faiss.cast_integer_to_idx_t_ptr(numbers.data_ptr())
    with _lock:
        faiss.bfKnn(_resources(faiss), task)
    return distances, numbers


@cache
def _resources(faiss: Any) -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_SCRATCH_BYTES)
    resources.setPinnedMemory(0)
    resources.setDefaultNullStreamAllDevices()
    return resources
