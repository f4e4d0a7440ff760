"""The pairwise matrix: the Jaccard coefficient (Eq. 4) of every query frame's histogram with every candidate's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload


def number_repeats(words: Tensor, vocabulary: int) -> Tensor:
    """(N, K) int32 tokens for (N, K) sorted frames: the r-th repeat of word w is `w + r * (vocabulary + 1)`.

    The intersection of two histograms is then the number of tokens that they share.
    """
    places = torch.arange(words.shape[1], device=words.device)
    repeats = places - torch.searchsorted(words, words)
    return (words + repeats * (vocabulary + 1)).int()


class QueryHistograms:
    """The histograms of (N, K) query frames on the host, as a table on the device of which frames hold each token."""

    def __init__(self, words: Tensor, vocabulary: int, device: torch.device) -> None:
        frame, place = (words < vocabulary).nonzero(as_tuple=True)
        tokens, row = number_repeats(words, vocabulary)[frame, place].long().unique(return_inverse=True)
        # Row 0 stands for every token that the query lacks.
        rows = torch.zeros(words.shape[1] * (vocabulary + 1), dtype=torch.int32)
        rows[tokens] = torch.arange(1, len(tokens) + 1, dtype=torch.int32)
        holders = torch.zeros(len(tokens) + 1, len(words))
        holders[row + 1, frame] = 1
        self._rows, self._holders = upload(rows, device), upload(holders, device)
        self.sizes = self._holders.sum(0)

    def jaccard(self, tokens: Tensor, sizes: Tensor) -> Tensor:
        """(F, N) against frames with (F, K) tokens and (F,) descriptors; 0 between two empty frames."""
        return self._over_union(F.embedding_bag(self._rows_of(tokens), self._holders, mode="sum"), sizes[:, None])

    def jaccard_along(self, tokens: Tensor, sizes: Tensor) -> Tensor:
        """(P, N) of each query frame with one frame on each of P lines: (P, N, K) tokens and (P, N) descriptors."""
        count = len(self.sizes)
        cells = self._rows_of(tokens).long() * count + torch.arange(count, device=tokens.device)[:, None]
        return self._over_union(self._holders.take(cells).sum(2), sizes)

    def _rows_of(self, tokens: Tensor) -> Tensor:
        return self._rows.index_select(0, tokens.flatten()).view_as(tokens)

    def _over_union(self, shared: Tensor, sizes: Tensor) -> Tensor:
        return shared.div_((sizes + self.sizes.clamp_min(1)).sub_(shared))
