"""Shares out a cluster's cores and GPUs, and the files of a pass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.options import Runtime


class Pool(NamedTuple):
    actors: int
    lanes: int
    """Files in progress in each actor."""
    gpus: int
    cpus: float
    """These two are what each actor reserves."""

    @property
    def total(self) -> int:
        return self.actors * self.lanes


def plan_pool(nodes: Sequence[Mapping[str, float]], runtime: Runtime, files: int) -> Pool:
    """An actor for each GPU, with its share of the node's cores for decoding; without GPUs, one for each core."""
    with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1 and runtime.device != "cpu"]
    if with_gpus:
        actors = min(sum(int(node["GPU"]) for node in with_gpus), runtime.workers or files, files)
        cores = min(node.get("CPU", 0) // int(node["GPU"]) for node in with_gpus)
        lanes = max(1, runtime.workers // actors if runtime.workers else int(cores))
        return Pool(actors, lanes, 1, min(cores, lanes))
    if runtime.device == "cuda":
        raise VcdError("the Ray cluster has no GPU; use the device auto")
    if not (actors := runtime.workers or sum(int(node.get("CPU", 0)) for node in nodes)):
        raise VcdError("the Ray cluster has no CPUs; if it starts nodes on demand, give a number of workers")
    return Pool(min(actors, files), 1, 0, 1)


def shrinking_batches(sizes: Mapping[int, int], lanes: int, largest: int) -> Iterator[list[int]]:
    """Of up to `largest` bytes, and down to single files at the end, so that all lanes finish together."""
    left, room = sum(sizes.values()), 0
    batch: list[int] = []
    for number, size in sizes.items():
        if size > room:
            if batch:
                yield batch
            batch, room = [], min(largest, left // (3 * lanes))
        batch.append(number)
        left, room = left - size, room - size
    yield batch
