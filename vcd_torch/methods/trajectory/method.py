"""Joins the stages of Wu et al.'s method."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse

import torch
from torch import Tensor

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.trajectory.dictionary import learn_dictionary, stored_form
from vcd_torch.methods.trajectory.extraction import (
    CODES,
    code_histograms,
    cut_spans,
    enlarged_inset,
    follow_corners,
    is_inset,
)
from vcd_torch.methods.trajectory.search import search_query
from vcd_torch.methods.trajectory.settings import AREA, DescribeSettings, SearchSettings, TrainSettings
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks


class Trajectory(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings
    train_settings_type = TrainSettings

    @property
    def stored_views(self) -> Views:
        return {"grey": View(self.describing.rate, AREA)}

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        return self.store(self._sub_shots(self._batches(chunks)))

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """Sub-shots as `code_histograms` gives them, which no dictionary has touched yet.

        The corners and the cuts of a frame are those of its background. So where a chunk has an inset, that is
        tracked by itself too, and gives further pieces, whose `inset` (1,) is true.
        """
        of_insets: list[Tensors] = []

        def looked_at() -> Iterator[Chunk]:
            for chunk in chunks:
                if (inset := enlarged_inset(self.frames(chunk, "grey"), self.describing.rate)) is not None:
                    of_insets.extend(self._sub_shots([inset], round(chunk.start * self.describing.rate), inset=True))
                yield chunk

        yield from self._sub_shots(self._batches(looked_at()))
        yield from of_insets

    def _batches(self, chunks: Iterable[Chunk]) -> Iterator[Tensor]:
        return (self.frames(chunk, "grey") for chunk in joined_chunks(chunks, chunks_at_once(self.device)))

    def _sub_shots(self, batches: Iterable[Tensor], first: int = 0, inset: bool = False) -> Iterator[Tensors]:
        settings = self.describing
        for spans in cut_spans(batches, settings.peak_radius, settings.longest):
            trajectories = follow_corners(spans, settings.points, settings.survival)
            yield code_histograms(trajectories, settings.still_radius, first + spans.first) | {
                "inset": torch.tensor([inset])
            }

    def store(self, pieces: Iterable[Tensors]) -> Tensors:
        """The stored form of a video, from its query form."""
        # A video of one frame has no pieces, but its stored form needs every tensor all the same.
        nothing = torch.zeros(0, 2, dtype=torch.long, device=self.device)
        empty = {"frames": nothing, "histograms": torch.zeros(0, CODES, device=self.device), "owner": nothing[:, 0]}
        parts, rows = [stored_form(empty, self.codebook, 0)], 0
        for piece in filterfalse(is_inset, pieces):
            parts.append(stored_form(piece, self.codebook, rows))
            rows += len(piece["frames"])
        return concatenate(parts)

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        return search_query(pieces, snapshot, self.codebook, self.searching, self.describing.rate)

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        for piece in self._sub_shots(self._batches(chunks)):
            yield {"histograms": piece["histograms"]}

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return learn_dictionary(samples["histograms"], settings)
