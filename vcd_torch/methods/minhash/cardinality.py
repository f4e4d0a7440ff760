"""How many distinct words a window holds, which Eq. 14 needs, without building its histogram.

A word counts in the first frame of a window that has it: the one whose last sighting lies before the window.
"""

import math

import torch
from torch import Tensor

_RUNGS_PER_OCTAVE = 10
_CELLS = 1 << 18


class Cardinalities:
    """For windows of up to `longest` of (M, K) frames of words."""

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
