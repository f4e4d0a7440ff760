"""The coarse stage: a window at every position of the target, and which of them resemble the query.

A cheap bound rules out most windows, and only the rest get their signatures. It never changes the result.
The query is small and stays on the host, where nothing has to wait for the device to learn about it.
"""

import math

import torch
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.minhash import bitsets
from vcd_torch.methods.minhash.settings import SearchSettings
from vcd_torch.methods.minhash.signatures import (
    adaptive_thresholds,
    lanes_that_matter,
    minhash_similarities,
    window_signatures,
    word_set,
)
from vcd_torch.methods.minhash.target import Target

BLOCK = 1 << 16
"""Positions at a time. It bounds the memory of a search, whatever the size of the library."""
STILL = 1e-4
"""Frame diagonals a frame: a mean distance below this is no motion."""
# Keeps rounding from deciding the case in which a similarity equals its threshold.
_MARGIN = 1e-6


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
    query_set = word_set(query["words"], target.vocabulary)
    signature = query_set[: settings.window_hashes]  # Eq. 5
    shortest = math.ceil(len(query["words"]) / settings.max_speed)
    candidates = torch.zeros_like(target.remaining)
    if not len(query_set):
        return candidates
    thresholds = upload(_thresholds(len(query_set), target.vocabulary, settings), candidates.device)
    for first in range(0, len(target), BLOCK):
        lengths = _window_lengths(query["distances"], target, first, settings)
        least, most = target.cardinalities.bounds(first + _positions(lengths), lengths)
        # Eq. 14 peaks where the sizes are equal, so over a range of sizes it is lowest at one end.
        lowest = torch.minimum(thresholds.index_select(0, least.int()), thresholds.index_select(0, most.int()))
        hopeful = (_similarity_bounds(signature, target, first, lengths) >= lowest) & (lengths >= shortest)
        if len(kept := hopeful.nonzero()[:, 0]):
            starts, lengths = first + kept, lengths[kept]
            similarities = _similarities(signature, target, starts, lengths, settings.window_hashes)
            highest = thresholds[most[kept].clamp_max_(len(query_set)).maximum(least[kept]).long()]
            passes = similarities >= lowest[kept]
            if len(doubtful := (passes & (similarities < highest)).nonzero()[:, 0]):
                sizes = target.cardinalities.exact(starts[doubtful], lengths[doubtful])
                passes[doubtful] = similarities[doubtful] >= thresholds[sizes]
            candidates[starts] = lengths * passes
    return candidates


def covered_frames(starts: Tensor, lengths: Tensor) -> Tensor:
    """(F,) the frames, rising, that lie in any of (P,) windows with rising starts. Eq. 17 is F / M."""
    ends = (starts + lengths).cummax(0).values
    added = ends - torch.maximum(starts, torch.cat([starts[:1], ends[:-1]]))
    offsets = (ends - added.cumsum(0)).repeat_interleave(added)
    return offsets + _positions(offsets)


def _window_lengths(query_distances: Tensor, target: Target, first: int, settings: SearchSettings) -> Tensor:
    """(P,) for a block of positions. Snippets and windows end with their video."""
    remaining = target.remaining[first : first + BLOCK]
    if not settings.varied_length:
        return remaining.clamp_max(len(query_distances))
    snippets, before = remaining.clamp_max(settings.snippet), target.distance_before[first:]
    moved = before.index_select(0, _positions(snippets) + snippets) - before[: len(snippets)]
    return varied_lengths(query_distances, moved, snippets, settings.max_speed).clamp_max_(remaining)


def _similarity_bounds(signature: Tensor, target: Target, first: int, lengths: Tensor) -> Tensor:
    """(P,) Eq. 6 for a block of positions, were no window's signature cut down to k words: it can only be lower."""
    windows = bitsets.Ranges(_positions(lengths), lengths)
    words = target.signature_words[:, first : first + windows.extent]
    present = []
    for lane in signature.long().split(bitsets.LANE):
        bit_of_word = lane.new_zeros(target.vocabulary + 1).index_put_((lane,), 1 << _positions(lane))
        held = upload(bit_of_word, words.device).index_select(0, words.flatten()).view_as(words).sum(0)
        present.append(bitsets.count_bits(windows.unions(held)))
    return sum(present[1:], present[0]) / len(signature)


def _similarities(signature: Tensor, target: Target, starts: Tensor, lengths: Tensor, hashes: int) -> Tensor:
    """(P,) Eq. 6 and 8, reading only the frames that these windows cover."""
    frames = covered_frames(starts, lengths)
    sets = target.signature_sets.index_select(0, frames)[:, : lanes_that_matter(signature, target.vocabulary, hashes)]
    windows = bitsets.Ranges(torch.searchsorted(frames, starts), lengths)
    return minhash_similarities(signature, window_signatures(sets.contiguous(), windows, hashes), hashes)


def _thresholds(query_size: int, vocabulary: int, settings: SearchSettings) -> Tensor:
    """(L + 1,) the least similarity of a candidate, for each number of distinct words that its window may hold."""
    sizes = torch.arange(vocabulary + 1)
    if not settings.adaptive_threshold:
        return torch.full(sizes.shape, settings.slack * settings.threshold - _MARGIN)
    # Eq. 14 is 0 for a blank window, which would then pass with nothing in common.
    return (settings.slack * adaptive_thresholds(query_size, sizes, settings.threshold) - _MARGIN).clamp_min_(_MARGIN)


def _positions(values: Tensor) -> Tensor:
    return torch.arange(len(values), device=values.device)
