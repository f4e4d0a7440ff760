"""Min-hash signatures and their similarity (Eq. 5 to 8 and 14). A codeword's number is its hash value."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.minhash import bitsets


def word_set(words: Tensor, vocabulary: int) -> Tensor:
    """Ω: the words, rising, that occur in (N, K) frames. Its first k are the signature of Eq. 5."""
    present = words.unique()
    return present[present < vocabulary]


def frame_signatures(words: Tensor, vocabulary: int, hashes: int) -> Tensor:
    """Eq. 7: (B, N) sets of the `hashes` smallest words of each of (N, K) sorted frames."""
    is_new = F.pad(words.diff(dim=1) != 0, (1, 0), value=True)
    return bitsets.pack(words.masked_fill(~is_new | (is_new.cumsum(1) > hashes), vocabulary), vocabulary)


def window_signatures(frames: Tensor, windows: bitsets.Ranges, hashes: int) -> Tensor:
    """Eq. 8: (B, P) signatures of P windows over (B, M) frame signatures."""
    return bitsets.smallest(windows.unions(frames), hashes)


def minhash_similarities(query: Tensor, frames: Tensor, windows: bitsets.Ranges, hashes: int) -> Tensor:
    """Eq. 6: (P,) between the query's signature, which is not empty, and those of the windows."""
    is_full = len(query) == hashes
    if is_full:
        # The denominator is k whatever the window holds, so words past the query's last cannot matter.
        frames = frames[: bitsets.lanes_for(int(query[-1]) + 1)]
    signatures = window_signatures(frames, windows, hashes)
    shared = bitsets.sizes(signatures & bitsets.pack(query[None], len(frames) * bitsets.LANE))
    return shared / (hashes if is_full else (len(query) + bitsets.sizes(signatures) - shared).clamp_max_(hashes))


def adaptive_thresholds(query_size: int, window_sizes: Tensor, overlap: float) -> Tensor:
    """Eq. 14 without δ: (P,) the Jaccard coefficient at which two sets of these sizes overlap by `overlap`."""
    shared = overlap * torch.clamp_max(window_sizes, query_size)
    return shared / (query_size + window_sizes - shared)
