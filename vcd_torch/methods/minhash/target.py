"""The references as one long sequence, with what every search needs of it worked out once."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.methods.minhash.pairwise import number_repeats
from vcd_torch.methods.minhash.signatures import frame_signatures

_BLOCK = 1 << 16


@dataclass(frozen=True)
class Target:
    """M frames of V videos, end to end."""

    vocabulary: int
    starts: Tensor
    """(V + 1,) where each video begins."""
    remaining: Tensor
    """(M,) frames from each to the end of its video, itself included."""
    tokens: Tensor
    """(M, K) the histograms, as `number_repeats` gives them."""
    sizes: Tensor
    """(M,) descriptors in each frame."""
    distance_before: Tensor
    """(M + 1,) the running sum of the distance feature."""
    word_sets: Tensor
    """(B, M) all the words of each frame."""
    signatures: Tensor
    """(B, M) by Eq. 7."""

    def __len__(self) -> int:
        return len(self.remaining)


def target_of(library: Library, vocabulary: int, frame_hashes: int, device: torch.device) -> Target:
    def shared_parts() -> tuple[Tensor, ...]:
        words, starts = library.joined("words", device)
        distances, _ = library.joined("distances", device)
        remaining = starts[1:].repeat_interleave(starts.diff()) - torch.arange(len(words), device=device)
        tokens = torch.cat([number_repeats(block, vocabulary) for block in words.split(_BLOCK)])
        sizes = (words < vocabulary).sum(1, dtype=torch.float32)
        distance_before = F.pad(distances.double().cumsum(0), (1, 0))
        return starts, remaining, tokens, sizes, distance_before, signatures(words.shape[1])

    def signatures(hashes: int) -> Tensor:
        blocks = library.joined("words", device)[0].split(_BLOCK)
        return torch.cat([frame_signatures(block, vocabulary, hashes) for block in blocks], dim=1)

    parts = (
        *library.cached(("minhash", device), shared_parts),
        library.cached(("minhash", frame_hashes, device), lambda: signatures(frame_hashes)),
    )
    return Target(vocabulary, *parts)
