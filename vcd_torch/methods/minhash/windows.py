"""The coarse stage: a window at every position of the target, and which of them resemble the query."""

import math

import torch
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.methods.minhash import bitsets
from vcd_torch.methods.minhash.settings import SearchSettings
from vcd_torch.methods.minhash.signatures import adaptive_thresholds, minhash_similarities, word_set
from vcd_torch.methods.minhash.target import Target

# Positions at a time. It bounds the memory of a search, whatever the size of the library.
BLOCK = 1 << 16
STILL = 1e-4
"""Frame diagonals a frame: a mean distance below this is no motion."""


def varied_lengths(query_distances: Tensor, snippet_distances: Tensor, snippets: Tensor, max_speed: float) -> Tensor:
    """Eq. 2 and 3: (P,) window lengths, from the query's (N,) distances and (P,) snippets' sums and lengths.

    Where either side shows no motion, Eq. 3 says nothing, and the window is as long as the query.
    """
    count, travelled = len(query_distances), float(query_distances.double().sum())
    if travelled < STILL * count:
        return torch.full_like(snippets, count)
    pace = snippet_distances / snippets
    lengths = (travelled / pace).masked_fill_(pace < STILL, count)
    return lengths.round_().clamp_(math.ceil(count / max_speed), int(count * max_speed)).long()


def candidate_lengths(query: Tensors, target: Target, settings: SearchSettings) -> Tensor:
    """(M,) the length of the window that starts at each frame if it is a candidate, and otherwise 0."""
    count = len(query["words"])
    query_set = word_set(query["words"], target.vocabulary)
    signature, query_size = query_set[: settings.window_hashes], len(query_set)  # Eq. 5
    shortest = math.ceil(count / settings.max_speed)
    candidates = torch.zeros_like(target.remaining)
    for first in range(0, len(target) if query_size else 0, BLOCK):
        remaining = target.remaining[first : first + BLOCK]
        lengths = torch.full_like(remaining, count)
        if settings.varied_length:
            snippets = remaining.clamp_max(settings.snippet)
            before = target.distance_before[first:]
            moved = before.index_select(0, _positions(snippets) + snippets) - before[: len(snippets)]
            lengths = varied_lengths(query["distances"], moved, snippets, settings.max_speed)
        # A window ends with its video. One too short to hold the query at any speed is dropped below.
        lengths = lengths.clamp_max_(remaining)
        fits = lengths >= shortest
        windows = bitsets.Ranges(lengths)
        similarities = minhash_similarities(signature, target.signatures[:, first:], windows, settings.window_hashes)
        threshold: Tensor | float = settings.threshold
        if settings.adaptive_threshold:
            window_sizes = windows.union_sizes(target.word_sets[:, first:])
            threshold = adaptive_thresholds(query_size, window_sizes, settings.threshold)
            fits &= window_sizes > 0
        # The margin keeps rounding from deciding the case in which both sides are equal.
        candidates[first : first + BLOCK] = lengths * (fits & (similarities >= settings.slack * threshold - 1e-6))
    return candidates


def covered_frames(lengths: Tensor) -> Tensor:
    """(F,) the frames, rising, that lie in any window of (M,) `candidate_lengths`. Eq. 17 is F / M."""
    positions = _positions(lengths)
    return ((positions + lengths).cummax(0).values > positions).nonzero()[:, 0]


def _positions(values: Tensor) -> Tensor:
    return torch.arange(len(values), device=values.device)
