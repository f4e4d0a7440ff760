"""Learns codewords and assigns vectors to them: with faiss where it is installed, and with torch where not."""

from itertools import takewhile

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.errors import VcdError
from vcd_torch.features.batching import in_batches
from vcd_torch.features.faiss_gpu import load_faiss, nearest_on_gpu

_BLOCK = 256


def limit_faiss_threads() -> None:
    """For the calling thread only."""
    if faiss := load_faiss():
        faiss.omp_set_num_threads(1)


def nearest_words(vectors: Tensor, words: Tensor, parts: int = 1) -> tuple[Tensor, Tensor]:
    """The squared distances and numbers (M, P) of the words nearest to each of (M, D) vectors.

    There is one from each of at most `parts` equal slices of the (L, D) words. The best of those are nearly always the
    nearest few of all, which would take twice as long to find.
    """
    eager, size = not torch.compiler.is_compiling(), -(-len(words) // parts)
    firsts = torch.arange(0, len(words), size, device=vectors.device)
    found = [*takewhile(bool, (_by_faiss(vectors, part) for part in words.split(size)))] if eager else []
    if len(found) == len(firsts):
        distances, numbers = (torch.cat(columns, dim=1) for columns in zip(*filter(None, found), strict=True))
        return distances, numbers + firsts
    padding = -len(words) % size
    lengths, words = F.pad(words.square().sum(1), (0, padding), value=torch.inf), F.pad(words, (0, 0, 0, padding))

    def nearest(block: Tensor) -> tuple[Tensor, Tensor]:
        return torch.addmm(lengths, block, words.T, alpha=-2).unflatten(1, (-1, size)).min(2)

    if eager and vectors.is_cuda:
        distances, numbers = in_batches(nearest, vectors, 5 * len(words))
    else:
        best = [nearest(block) for block in (vectors.split(_BLOCK) if vectors.is_cpu else [vectors])]
        distances, numbers = (torch.cat(columns) for columns in zip(*best, strict=True))
    return distances + vectors.square().sum(1, keepdim=True), numbers + firsts


def _by_faiss(vectors: Tensor, words: Tensor) -> tuple[Tensor, Tensor] | None:
    if vectors.is_cuda:
        return nearest_on_gpu(vectors, words)
    # For fewer values faiss takes a path without matrix products, which is four times as slow as torch.
    faiss = load_faiss()
    if not (faiss and vectors.is_cpu and vectors.numel() >= max(1, faiss.cvar.distance_compute_blas_threshold)):
        return None
    distances, numbers = faiss.knn(vectors.numpy(), words.numpy(), 1)
    return torch.from_numpy(distances), torch.from_numpy(numbers)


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
