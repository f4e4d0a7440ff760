"""Learns codewords and assigns vectors to them: with faiss where it is installed, and with torch where not."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.errors import VcdError
from vcd_torch.features.batching import in_batches
from vcd_torch.features.faiss_gpu import load_faiss, nearest_on_gpu

_GROUP = 64
_BLOCK = 256


def limit_faiss_threads() -> None:
    """For the calling thread only."""
    if faiss := load_faiss():
        faiss.omp_set_num_threads(1)


def nearest_words(vectors: Tensor, words: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
    """The squared distances and numbers (M, count) of the (L, D) words nearest to each of (M, D) vectors."""
    eager = not torch.compiler.is_compiling()
    faiss, on_gpu = eager and load_faiss(), eager and vectors.is_cuda
    if on_gpu and (found := nearest_on_gpu(vectors, words, count)):
        return found
    # For fewer values faiss takes a path without matrix products, which is four times as slow as torch.
    if faiss and vectors.is_cpu and vectors.numel() >= max(1, faiss.cvar.distance_compute_blas_threshold):
        distances, numbers = faiss.knn(vectors.numpy(), words.numpy(), count)
        return torch.from_numpy(distances), torch.from_numpy(numbers)
    padding = -len(words) % _GROUP
    lengths, words = F.pad(words.square().sum(1), (0, padding), value=torch.inf), F.pad(words, (0, 0, 0, padding))

    def nearest(block: Tensor) -> tuple[Tensor, Tensor]:
        return _smallest(torch.addmm(lengths, block, words.T, alpha=-2), count)

    if on_gpu:
        distances, numbers = in_batches(nearest, vectors, 5 * len(words))
    else:
        best = [nearest(block) for block in (vectors.split(_BLOCK) if vectors.is_cpu else [vectors])]
        distances, numbers = (torch.cat(parts) for parts in zip(*best, strict=True))
    return distances + vectors.square().sum(1, keepdim=True), numbers


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk` of (M, L) values, but most of them meet only a plain minimum, which is far faster."""
    grid = values.unflatten(1, (-1, _GROUP))
    columns = grid.amin(1).topk(count, largest=False).indices
    best, at = grid.gather(2, columns[:, None].expand(-1, grid.shape[1], -1)).flatten(1).topk(count, largest=False)
    return best, at // count * _GROUP + columns.gather(1, at % count)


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
