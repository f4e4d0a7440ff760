"""Joins the stages of Wu et al.'s method."""

from collections.abc import Iterable, Iterator

import torch

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.trajectory.dictionary import learn_dictionary, stored_form
from vcd_torch.methods.trajectory.extraction import CODES, code_histograms, cut_spans, follow_corners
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
        return self.store(self.extract_query(chunks))

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """Sub-shots as `code_histograms` gives them, which no dictionary has touched yet."""
        settings = self.describing
        batches = (self.frames(chunk, "grey") for chunk in joined_chunks(chunks, chunks_at_once(self.device)))
        for spans in cut_spans(batches, settings.peak_radius, settings.longest):
            trajectories = follow_corners(spans, settings.points, settings.survival)
            yield code_histograms(trajectories, settings.still_radius, spans.first)

    def store(self, pieces: Iterable[Tensors]) -> Tensors:
        """The stored form of a video, from its query form."""
        # A video of one frame has no pieces, but its stored form needs every tensor all the same.
        nothing = torch.zeros(0, 2, dtype=torch.long, device=self.device)
        empty = {"frames": nothing, "histograms": torch.zeros(0, CODES, device=self.device), "owner": nothing[:, 0]}
        parts, rows = [stored_form(empty, self.codebook, 0)], 0
        for piece in pieces:
            parts.append(stored_form(piece, self.codebook, rows))
            rows += len(piece["frames"])
        return concatenate(parts)

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        return search_query(pieces, snapshot, self.codebook, self.searching, self.describing.rate)

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        for piece in self.extract_query(chunks):
            yield {"histograms": piece["histograms"]}

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return learn_dictionary(samples["histograms"], settings)
