"""The coarse stage: a window at every position of the target, and which of them resemble the query.

A cheap bound rules out most windows, and only the rest get their signatures. It never changes the result.
"""

import math

import torch
from torch import Tensor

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
    for first in range(0, len(target), BLOCK):
        lengths = _window_lengths(query["distances"], target, first, settings)
        starts, bounds = first + _positions(lengths), _similarity_bounds(signature, target, first, lengths)
        hopeful = _reach_thresholds(bounds, len(query_set), target, (starts, lengths), settings, exactly=False)
        if len(kept := (hopeful & (lengths >= shortest)).nonzero()[:, 0]):
            starts, lengths = starts[kept], lengths[kept]
            similarities = _similarities(signature, target, starts, lengths, settings.window_hashes)
            passes = _reach_thresholds(similarities, len(query_set), target, (starts, lengths), settings, exactly=True)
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
    words = target.signature_words[:, first : first + len(lengths) + int(lengths.max())]
    present = torch.zeros_like(lengths, dtype=torch.int32)
    for lane in signature.long().split(bitsets.LANE):
        bit_of_word = present.new_zeros(target.vocabulary + 1)
        bit_of_word[lane] = 1 << _positions(lane).int()
        held = bit_of_word.index_select(0, words.flatten()).view_as(words).sum(0, dtype=torch.int32)
        present += bitsets.count_bits(windows.unions(held))
    return present / len(signature)


def _similarities(signature: Tensor, target: Target, starts: Tensor, lengths: Tensor, hashes: int) -> Tensor:
    """(P,) Eq. 6 and 8, reading only the frames that these windows cover."""
    frames = covered_frames(starts, lengths)
    sets = target.signature_sets.index_select(0, frames)[:, : lanes_that_matter(signature, target.vocabulary, hashes)]
    windows = bitsets.Ranges(torch.searchsorted(frames, starts), lengths)
    return minhash_similarities(signature, window_signatures(sets.contiguous(), windows, hashes), hashes)


def _reach_thresholds(
    similarities: Tensor,
    query_size: int,
    target: Target,
    windows: tuple[Tensor, Tensor],
    settings: SearchSettings,
    exactly: bool,
) -> Tensor:
    """(P,) whether each similarity reaches its threshold or, unless `exactly`, may do so.

    `windows` are the (P,) starts and lengths, and `query_size` is the number of the query's distinct words.
    """
    if not settings.adaptive_threshold:
        return similarities >= settings.slack * settings.threshold - _MARGIN

    every_size = torch.arange(target.vocabulary + 1, device=similarities.device)
    thresholds = settings.slack * adaptive_thresholds(query_size, every_size, settings.threshold) - _MARGIN

    def reached(values: Tensor, sizes: Tensor) -> Tensor:
        return values >= thresholds.index_select(0, sizes.int())

    # Eq. 14 peaks where the sizes are equal, so over a range it is lowest at one end.
    least, most = target.cardinalities.bounds(*windows)
    # It is 0 for a blank window, which would then pass with nothing in common.
    passes = (reached(similarities, least) | reached(similarities, most)) & (similarities > 0)
    if exactly:
        hardest = torch.full_like(least, query_size).clamp_(least, most)
        if len(doubtful := (passes & ~reached(similarities, hardest)).nonzero()[:, 0]):
            sizes = target.cardinalities.exact(*(values[doubtful] for values in windows))
            passes[doubtful] = reached(similarities[doubtful], sizes)
    return passes


def _positions(values: Tensor) -> Tensor:
    return torch.arange(len(values), device=values.device)
