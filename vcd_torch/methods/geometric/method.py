"""Joins the stages of the default method."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import torch
from msgspec import structs

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.geometric import extraction, training
from vcd_torch.methods.geometric.planning import Scope
from vcd_torch.methods.geometric.scoring import Scorer, shipped_weights
from vcd_torch.methods.geometric.search import Search
from vcd_torch.methods.geometric.settings import (
    QUERY_RATE,
    THUMBNAIL_RATE,
    DescribeSettings,
    SearchSettings,
    TrainSettings,
)
from vcd_torch.methods.geometric.stills import STILL_AREA, StillKeeper, still_shape
from vcd_torch.methods.geometric.thumbnails import shrink, thumbnail_shape
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks


class Geometric(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings
    train_settings_type = TrainSettings

    @property
    def stored_views(self) -> Views:
        return {"detail": extraction.STORED_VIEW, "small": View(THUMBNAIL_RATE, STILL_AREA)}

    @property
    def query_views(self) -> Views:
        motion = View(QUERY_RATE, 128 * 72, exact=False)
        return {"large": extraction.QUERY_VIEW, "close": extraction.CLOSE_VIEW, "motion": motion}

    @property
    def least_probability(self) -> float:
        return self.searching.min_score

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        parts, stills = [], StillKeeper()
        # One chunk has too few frames to outweigh the fixed cost of each tensor operation.
        for chunk in joined_chunks(chunks, chunks_at_once(self.device, on_cpu=4)):
            detail, small = self.frames(chunk, "detail"), self.frames(chunk, "small").float()
            thumbnails = shrink(small, thumbnail_shape(chunk.aspect)).flatten(1).round().byte()
            points = extraction.stored_points(detail, chunk.start, self.describing.points, self.codebook)
            parts.append({name: tensor.cpu() for name, tensor in (points | {"thumbnails": thumbnails}).items()})
            stills.add(shrink(small, still_shape(chunk.aspect)).cpu())  # it decides frame by frame
        return concatenate(parts) | stills.finish()

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        for chunk in chunks:
            (piece,) = self.prepare_query([chunk])
            clip = extraction.Clip.taken_from(piece, chunk.start)
            yield piece | extraction.query_points([clip], self.searching.points, self.codebook)[0]

    def prepare_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """Points are extracted later, for a whole batch at once."""
        for chunk in chunks:
            extent = torch.tensor([[chunk.end, chunk.aspect]], dtype=torch.float64)
            sizes = {name: self.frames(chunk, name) for name in ("large", "close")}
            yield sizes | {"pictures": self.frames(chunk, "motion"), "extent": extent}

    def extract_both(self, chunks: Iterable[Chunk]) -> tuple[Tensors, list[Tensors]]:
        pieces: list[Tensors] = []

        def passing() -> Iterator[Chunk]:
            for chunk in chunks:
                pieces.extend(self.extract_query([chunk]))
                yield replace(chunk, frames={name: chunk.frames[name] for name in self.stored_views})

        return self.extract(passing()), pieces

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        return next(self.search_many([pieces], snapshot))

    def search_many(self, queries: Iterable[Iterable[Tensors]], snapshot: Snapshot) -> Iterator[Found]:
        return self.searcher(snapshot, self.searching.min_score)((pieces, Scope()) for pieces in queries)

    def searcher(self, snapshot: Snapshot, min_score: float) -> Search:
        settings = structs.replace(self.searching, min_score=min_score)
        return Search(snapshot, settings, self.codebook, self.scorer, self.device)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(shipped_weights(), self.device)

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        generator = torch.Generator().manual_seed(0)
        for chunk in chunks:
            yield training.descriptor_pairs(self.frames(chunk, "large"), generator)

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return training.learn_codebook(samples, settings)
