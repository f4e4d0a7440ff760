"""The references as one long sequence, with what every search needs of it worked out once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.minhash import bitsets
from vcd_torch.methods.minhash.pairwise import number_repeats
from vcd_torch.methods.minhash.signatures import frame_signatures

_RUNGS_PER_OCTAVE = 10
_CELLS = 1 << 18
_BLOCK = 1 << 16
_BYTES_A_WORD = 100  # at the peak of building


class Cardinalities:
    """How many distinct words a window holds (Eq. 14), for windows of up to `longest` of (M, K) frames of words.

    A word counts in the first frame of a window that has it: the one whose last sighting lies before the window.
    """

    def __init__(self, words: Tensor, vocabulary: int, longest: int) -> None:
        ordered, order = words.flatten().sort(stable=True)
        frames = order // words.shape[1]
        seen_before = ordered.diff(prepend=ordered.new_full((1,), -1)) == 0
        gaps = torch.where(seen_before, frames - frames.roll(1), frames + 1) * (ordered < vocabulary)
        # Frames since the last sighting; 0, which never counts, for padding and for a repeat within a frame.
        self._gaps = torch.empty_like(gaps).scatter_(0, order, gaps).int().view_as(words)

        steps = math.ceil(math.log2(longest) * _RUNGS_PER_OCTAVE)
        rungs = sorted({round(2 ** (step / _RUNGS_PER_OCTAVE)) for step in range(steps + 1)})
        self._at_rungs = torch.stack([self._of_all_windows(length) for length in rungs], dim=1)
        ladder, lengths = torch.tensor(rungs, device=words.device), torch.arange(longest + 1, device=words.device)
        self._neighbours = torch.searchsorted(ladder, lengths, right=True) - 1, torch.searchsorted(ladder, lengths)

    def bounds(self, starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The least and the most (P,) that windows can hold: that of a slightly shorter and a slightly longer one."""
        rows, table = starts * self._at_rungs.shape[1], self._at_rungs.flatten()
        least, most = (table.index_select(0, rung.index_select(0, lengths).add_(rows)) for rung in self._neighbours)
        return least, most

    def exact(self, starts: Tensor, lengths: Tensor) -> Tensor:
        """(P,) for P >= 1 windows. It reads all their frames, so it is for those that `bounds` leaves in doubt."""
        steps = torch.arange(int(lengths.max()), dtype=torch.int32, device=starts.device)
        group = max(1, _CELLS // (len(steps) * self._gaps.shape[1]))
        counts = []
        for first, length in zip(starts.split(group), lengths.split(group), strict=True):
            frames = (first[:, None] + steps).clamp_max_(len(self._gaps) - 1)
            gaps = self._gaps.index_select(0, frames.flatten()).view(*frames.shape, -1)
            to_exceed = torch.where(steps < length[:, None], steps, len(self._gaps))
            counts.append(gaps.sub_(to_exceed[..., None]).clamp_(0, 1).flatten(1).sum(1, dtype=torch.int32))
        return torch.cat(counts)

    def _of_all_windows(self, length: int) -> Tensor:
        """(M,) int16. Each sighting counts for a range of window starts that ends at its own frame."""
        count, points = self._gaps.shape
        after = torch.arange(1, count + 1, dtype=torch.int32, device=self._gaps.device)
        opened = (after[:, None] - self._gaps.clamp_max(length)).flatten().bincount(minlength=count)[:count].cumsum(0)
        return (opened - points * (after - 1).long()).short()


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


def target_of(snapshot: Snapshot, vocabulary: int, frame_hashes: int, device: torch.device) -> Target:
    """On the device if it has room, and otherwise on the CPU."""

    def size() -> int:
        return _BYTES_A_WORD * sum(snapshot.tensor(video, "words").numel() for video in range(len(snapshot.videos)))

    key = "minhash", "target", frame_hashes
    return snapshot.placed(key, device, size, lambda place: _build(snapshot, vocabulary, frame_hashes, place))


def _build(snapshot: Snapshot, vocabulary: int, frame_hashes: int, device: torch.device) -> Target:
    words, starts = snapshot.joined("words", device)

    def by_block(convert: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.cat([convert(block) for block in words.split(_BLOCK)])

    def frames() -> dict[str, Any]:
        return {
            "remaining": starts[1:].repeat_interleave(starts.diff()) - torch.arange(len(words), device=device),
            "distance_before": F.pad(snapshot.joined("distances", device)[0].double().cumsum(0), (1, 0)),
            "tokens": by_block(lambda block: number_repeats(block, vocabulary)),
            "sizes": (words < vocabulary).sum(1, dtype=torch.float32),
            "cardinalities": Cardinalities(words, vocabulary, int(starts.diff().max())),
        }

    def signatures() -> dict[str, Any]:
        smallest = by_block(lambda block: frame_signatures(block, vocabulary, frame_hashes))
        sets = torch.cat([bitsets.pack(block, vocabulary) for block in smallest.split(_BLOCK)])
        return {"signature_words": smallest.T.int().contiguous(), "signature_sets": sets}

    parts = snapshot.cached(("minhash", device), frames) | snapshot.cached(
        ("minhash", frame_hashes, device), signatures
    )
    return Target(vocabulary, starts, **parts)
