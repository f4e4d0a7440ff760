"""Learns codewords and assigns vectors to them: with faiss where it is installed, and with torch where not."""

from functools import cache
from types import ModuleType

import torch
from torch import Tensor

from vcd_torch.errors import VcdError

_BLOCK = 1024
_GPU_BLOCK = 1 << 16


@cache
def load_faiss() -> ModuleType | None:
    try:
        import faiss
    except ImportError:
        return None
    return faiss


def limit_faiss_threads() -> None:
    """For the calling thread only."""
    if faiss := load_faiss():
        faiss.omp_set_num_threads(1)


def nearest_words(vectors: Tensor, words: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
    """The squared distances and numbers (M, count) of the (L, D) words nearest to each of (M, D) vectors."""
    faiss = load_faiss()
    if faiss and vectors.is_cpu and len(vectors):
        distances, numbers = faiss.knn(vectors.numpy(), words.numpy(), count)
        return torch.from_numpy(distances), torch.from_numpy(numbers)
    lengths = words.square().sum(1)
    blocks = vectors.split(_BLOCK if vectors.is_cpu else _GPU_BLOCK)
    best = [torch.addmm(lengths, block, words.T, alpha=-2).topk(count, largest=False) for block in blocks]
    distances = torch.cat([block.values for block in best]) + vectors.square().sum(1, keepdim=True)
    return distances, torch.cat([block.indices for block in best])


def refine_words(vectors: Tensor, words: Tensor, iterations: int) -> Tensor:
    """Lloyd's algorithm: move (L, D) words to the means of their (M, D) vectors. A word without any stays put."""
    for _ in range(iterations):
        nearest = nearest_words(vectors, words)[1].expand_as(vectors)
        words = words.scatter_reduce(0, nearest, vectors, "mean", include_self=False)
    return words


def kmeans(vectors: Tensor, count: int, iterations: int = 25, seed: int = 0) -> Tensor:
    """(count, D) words for (M, D) vectors."""
    check_enough(len(vectors), count)
    order = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(seed))
    return refine_words(vectors, vectors[order[:count].to(vectors.device)], iterations)


def check_enough(samples: int, words: int) -> None:
    if samples < 4 * words:
        raise VcdError(f"the videos gave {samples} samples, too few to learn {words} words; train on more footage")
