"""Searches a query window by window, so that its length does not matter."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import torch
from torch import Tensor

from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found
from vcd_torch.methods.totals import least_total, score_of
from vcd_torch.methods.trajectory.dictionary import count_words
from vcd_torch.methods.trajectory.extraction import is_inset
from vcd_torch.methods.trajectory.ridges import Ridge, crest_offsets, follow_crests, strongest_ridges
from vcd_torch.methods.trajectory.settings import SearchSettings
from vcd_torch.methods.trajectory.similarity import Shelf, unit_vectors, weigh_snapshot
from vcd_torch.results import Segment

# In sub-shots: about 36 s, of which the last 18 s are searched again with the next window.
_WINDOW, _HOP = 128, 64
_CRESTS = 512
_BYTES_A_POSTING = 150  # at the peak of weighing
# The total that scores 0.5, and the least that is worth keeping as the tail of a longer ridge.
_EVEN_TOTAL, _LEAST_PART = 2.5, 0.5


def search_query(
    pieces: Iterable[Tensors], snapshot: Snapshot, dictionary: Tensors, settings: SearchSettings, rate: float
) -> Found:
    def weigh(place: torch.device) -> tuple[Tensor, list[Shelf]]:
        return weigh_snapshot(snapshot, {name: tensor.to(place) for name, tensor in dictionary.items()})

    device = dictionary["words"].device
    idf, shelves = snapshot.placed("trajectory", device, lambda: _BYTES_A_POSTING * snapshot.postings, weigh)
    ridges: list[Ridge] = []

    def bag(piece: Tensors) -> tuple[Tensor, Tensor]:
        return piece["frames"].to(idf.device), unit_vectors(count_words(piece, dictionary).to(idf.device), idf)

    for frames, vectors in (one for _, own in groupby(pieces, is_inset) for one in _windows(map(bag, own))):
        for shelf in shelves:
            similarity = shelf.similarities(vectors)
            offsets = crest_offsets(similarity, frames, shelf.frames, settings.level, _CRESTS)
            ridges += follow_crests(similarity, frames, vectors.any(1), shelf, offsets, _LEAST_PART)
    least = least_total(settings.min_score, _EVEN_TOTAL)
    return [(ridge.video, _segment(ridge, rate)) for ridge in strongest_ridges(ridges, least)]


def _windows(bags: Iterable[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Regroups (S, 2) frames and their (S, K) vectors."""
    held: tuple[Tensor, Tensor] | None = None
    for frames, vectors in bags:
        if held is not None:
            frames, vectors = torch.cat([held[0], frames]), torch.cat([held[1], vectors])
        while len(frames) > _WINDOW:
            yield frames[:_WINDOW], vectors[:_WINDOW]
            frames, vectors = frames[_HOP:], vectors[_HOP:]
        held = frames, vectors
    if held is not None and len(held[0]):
        yield held


def _segment(ridge: Ridge, rate: float) -> Segment:
    start = max(ridge.start, -ridge.offset)
    return Segment(
        score=score_of(ridge.total, _EVEN_TOTAL),
        query_start=start / rate,
        query_end=ridge.end / rate,
        ref_start=(start + ridge.offset) / rate,
        ref_end=(ridge.end + ridge.offset) / rate,
    )
