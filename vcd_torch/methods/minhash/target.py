"""The references as one long sequence, with what every search needs of it worked out once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.methods.minhash import bitsets
from vcd_torch.methods.minhash.cardinality import Cardinalities
from vcd_torch.methods.minhash.pairwise import number_repeats
from vcd_torch.methods.minhash.signatures import frame_signatures

_BLOCK = 1 << 16
_BYTES_A_WORD = 100  # at the peak of building


@dataclass(frozen=True)
class Target:
    """M frames of V videos, end to end."""

    vocabulary: int
    starts: Tensor
    """(V + 1,) where each video begins."""
    remaining: Tensor
    """(M,) frames from each to the end of its video, itself included."""
    distance_before: Tensor
    """(M + 1,) the running sum of the distance feature."""
    tokens: Tensor
    """(M, K) the histograms, as `number_repeats` gives them."""
    sizes: Tensor
    """(M,) descriptors in each frame."""
    cardinalities: Cardinalities
    signature_words: Tensor
    """(g, M) by Eq. 7."""
    signature_sets: Tensor
    """(M, B) the same as bits."""

    def __len__(self) -> int:
        return len(self.remaining)


def target_of(library: Library, vocabulary: int, frame_hashes: int, device: torch.device) -> Target:
    """On the device if it has room, and otherwise on the CPU."""

    def size() -> int:
        return _BYTES_A_WORD * sum(library.tensor(video, "words").numel() for video in range(len(library.videos)))

    key = "minhash", "target", frame_hashes
    return library.placed(key, device, size, lambda place: _build(library, vocabulary, frame_hashes, place))


def _build(library: Library, vocabulary: int, frame_hashes: int, device: torch.device) -> Target:
    words, starts = library.joined("words", device)

    def by_block(convert: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([convert(block) for block in words.split(_BLOCK)])

    def frames() -> dict[str, Any]:
        return {
            "remaining": starts[1:].repeat_interleave(starts.diff()) - torch.arange(len(words), device=device),
            "distance_before": F.pad(library.joined("distances", device)[0].double().cumsum(0), (1, 0)),
            "tokens": by_block(lambda block: number_repeats(block, vocabulary)),
            "sizes": (words < vocabulary).sum(1, dtype=torch.float32),
            "cardinalities": Cardinalities(words, vocabulary, int(starts.diff().max())),
        }

    def signatures() -> dict[str, Any]:
        smallest = by_block(lambda block: frame_signatures(block, vocabulary, frame_hashes))
        sets = torch.cat([bitsets.pack(block, vocabulary) for block in smallest.split(_BLOCK)])
        return {"signature_words": smallest.T.int().contiguous(), "signature_sets": sets}

    parts = library.cached(("minhash", device), frames) | library.cached(("minhash", frame_hashes, device), signatures)
    return Target(vocabulary, starts, **parts)
