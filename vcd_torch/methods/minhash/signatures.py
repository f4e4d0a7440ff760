"""Min-hash signatures and their similarity (Eq. 5 to 8 and 14). A codeword's number is its hash value."""

import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.methods.minhash import bitsets


def word_set(words: Tensor, vocabulary: int) -> Tensor:
    """Ω: the words, rising, that occur in (N, K) frames. Its first k are the signature of Eq. 5."""
    present = words.unique()
    return present[present < vocabulary]


def frame_signatures(words: Tensor, vocabulary: int, hashes: int) -> Tensor:
    """Eq. 7: the `hashes` smallest words of each of (N, K) sorted frames, padded as they are."""
    is_repeat = F.pad(words.diff(dim=1) == 0, (1, 0))
    return words.masked_fill(is_repeat, vocabulary).sort(1).values[:, :hashes]


def window_signatures(frames: Tensor, windows: bitsets.Ranges, hashes: int) -> Tensor:
    """Eq. 8: (P, B) signatures of P windows over (M, B) frame signatures, all as bits."""
    return bitsets.smallest(windows.unions(frames), hashes)


def lanes_that_matter(query: Tensor, vocabulary: int, hashes: int) -> int:
    """With k words in the query's signature, Eq. 6 divides by k, and words past its last one change nothing."""
    return bitsets.lanes_for(int(query[-1]) + 1 if len(query) == hashes else vocabulary)


def minhash_similarities(query: Tensor, windows: Tensor, hashes: int) -> Tensor:
    """Eq. 6: (P,) between the words of the query's signature, one at least, and (P, B) window signatures."""
    own = upload(bitsets.pack(query[None], windows.shape[1] * bitsets.LANE), windows.device)
    shared = bitsets.sizes(windows & own)
    if len(query) == hashes:
        return shared / hashes
    return shared / (len(query) + bitsets.sizes(windows) - shared).clamp_max_(hashes)


def adaptive_thresholds(query_size: int, window_sizes: Tensor, overlap: float) -> Tensor:
    """Eq. 14 without δ: (P,) the Jaccard coefficient at which two sets of these sizes overlap by `overlap`."""
    sizes = window_sizes.float()
    shared = sizes.clamp_max(query_size).mul_(overlap)
    return shared / (sizes + query_size).sub_(shared)
