"""Sizes the batches of a GPU: as large as its memory allows, and shared between the threads that feed it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress

import torch
from torch import Tensor

from vcd_torch.devices import free_memory

Work = Callable[[Tensor], Sequence[Tensor]]
"""Takes (N, ...) items to several (N, ...) results, each item independently of the others."""

# Larger batches gain nothing, and their tensors would outgrow the 32-bit indices of some kernels.
_MOST_BYTES = 4 << 30
_CHUNKS_ON_A_GPU = 16

_turn, _entry = threading.Lock(), threading.Lock()
_waiting: dict[Hashable, list[tuple[Tensor, Future[Sequence[Tensor]]]]] = {}


def chunks_at_once(device: torch.device, on_cpu: int = 1) -> int:
    """How many chunks of a video to describe together. On a GPU the cost is in launching kernels, not in their size."""
    if device.type != "cuda":
        return on_cpu
    return max(on_cpu, min(_CHUNKS_ON_A_GPU, free_memory(device) >> 30))


def in_batches(work: Work, items: Tensor, item_bytes: int) -> list[Tensor]:
    """`work(items)` in batches that fit the free memory. `item_bytes` is a guess: a batch that fails is halved."""
    size = max(1, min(_MOST_BYTES, free_memory(items.device) // 4) // item_bytes)
    parts: list[Sequence[Tensor]] = []
    done = 0
    while done < len(items) or not parts:
        batch = items[done : done + size]
        try:
            parts.append(work(batch))
            done += len(batch)
        except torch.OutOfMemoryError:
            if len(batch) <= 1:
                raise
            size = len(batch) // 2
    return list(parts[0]) if len(parts) == 1 else [torch.cat(results) for results in zip(*parts, strict=True)]


def together(name: Hashable, work: Work, items: Tensor) -> Sequence[Tensor]:
    """`work(items)`, in one batch with what other threads ask under the same name meanwhile.

    Threads take turns, and each serves all that queued during the turn before: nobody waits for a batch to fill.
    """
    stream = torch.cuda.current_stream(items.device).cuda_stream
    key = name, items.shape[1:], items.dtype, items.device, stream
    mine: Future[Sequence[Tensor]] = Future()
    with _entry:
        _waiting.setdefault(key, []).append((items, mine))
    with _turn:
        if not mine.done():
            with _entry:
                queued = _waiting.pop(key, [])
            if len(queued) > 1:
                with suppress(torch.OutOfMemoryError):  # then each goes alone
                    sizes = [len(part) for part, _ in queued]
                    shares = [result.split(sizes) for result in work(torch.cat([part for part, _ in queued]))]
                    for (_, asker), share in zip(queued, zip(*shares, strict=True), strict=True):
                        asker.set_result(share)
        return mine.result() if mine.done() else work(items)
