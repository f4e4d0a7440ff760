"""Section 4.2.1: tf-idf vectors of sub-shots, and their cosines by way of the inverted index."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot

# All references share one timeline, on which video v begins at frame v * VIDEO_STRIDE.
VIDEO_STRIDE = 1 << 32
SHELF_SUBSHOTS = 1 << 15
# A few seconds' worth of the training footage joins every library. Without it, a library of one steady pan would
# give its only word a weight of log 1.
_PRIOR_WORDS = 1000


@dataclass(frozen=True)
class Shelf:
    """The R sub-shots of some consecutive references: few enough that a similarity matrix against them is small."""

    frames: Tensor
    """(R, 2) on the shared timeline."""
    postings: Tensor
    """Sparse (R, K), in the order of words: the tf-idf vectors at unit length."""
    has_words: Tensor
    """(R,) false for a still sub-shot, whose words are all stopped."""

    def similarities(self, vectors: Tensor) -> Tensor:
        """Eq. 3: (Q, R) cosines with (Q, K) unit vectors."""
        return torch.sparse.mm(self.postings, vectors.T.contiguous()).T.contiguous()


def inverse_frequencies(occurrences: Tensor) -> Tensor:
    """The factor log(N / n_i) of Eq. 2, from (K,) n_i. A word that never occurs has no weight."""
    return torch.where(occurrences > 0, (occurrences.sum() / occurrences).log(), 0).float()


def unit_vectors(counts: Tensor, idf: Tensor) -> Tensor:
    """Eq. 2 for (S, K) counts. Scaling to unit length, as the cosine does, cancels the division by n_d."""
    return F.normalize(counts * idf, dim=1)


def weigh_snapshot(snapshot: Snapshot, dictionary: Tensors) -> tuple[Tensor, list[Shelf]]:
    """The (K,) inverse frequencies of the words in a library, and its posting lists weighted by them."""
    device, words = dictionary["words"].device, len(dictionary["words"])
    frames, offsets = snapshot.joined("frames", device)
    video = torch.repeat_interleave(offsets.diff())
    frames = frames + (video * VIDEO_STRIDE)[:, None]

    keys = torch.arange(words, device=device)
    hits = snapshot.lookup(keys, keys + 1)
    word, subshot, count = hits.probe, offsets[hits.video] + hits.row, hits.columns["count"].double()
    prior = _PRIOR_WORDS * dictionary["frequency"].double() * ~dictionary["stopped"]
    idf = inverse_frequencies(prior.index_add(0, word, count))
    weight = count.float() * idf[word]
    length = weight.new_zeros(len(frames)).index_add_(0, subshot, weight.square()).sqrt_()
    weight /= length[subshot].clamp_min(1e-12)

    # A reference goes whole onto the shelf where it begins.
    sizes = (offsets[video] // SHELF_SUBSHOTS).unique_consecutive(return_counts=True)[1]
    shelves, first = [], 0
    for size, mine in zip(sizes.tolist(), _by_shelf(subshot, sizes), strict=False):
        postings = _sparse(subshot[mine] - first, word[mine], weight[mine], (size, words))
        shelves.append(Shelf(frames[first : first + size], postings, length[first : first + size] > 0))
        first += size
    return idf, shelves


def _by_shelf(subshot: Tensor, sizes: Tensor) -> tuple[Tensor, ...]:
    """For shelves of (H,) consecutive sub-shots each: which of the postings of (M,) sub-shots lie on each, in order."""
    shelf = torch.repeat_interleave(sizes)[subshot]
    return shelf.argsort(stable=True).split(shelf.bincount(minlength=len(sizes)).tolist())


def _sparse(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """A matrix from its (M,) entries."""
    matrix = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, shape, check_invariants=True)
    return matrix if matrix.is_cpu else matrix.coalesce()  # or CUDA would sort them again for each product
