"""Joins the stages of the default method."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from vcd_torch.features.batching import chunks_at_once
from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.geometric import describing, training
from vcd_torch.methods.geometric.searching import search_query
from vcd_torch.methods.geometric.settings import (
    QUERY_RATE,
    THUMBNAIL_RATE,
    DescribeSettings,
    SearchSettings,
    TrainSettings,
)
from vcd_torch.methods.geometric.stillness import STILL_AREA, StillKeeper, still_shape
from vcd_torch.methods.geometric.thumbnails import shrink, thumbnail_shape
from vcd_torch.video.frames import Chunk, View, Views, joined_chunks


class Geometric(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings
    train_settings_type = TrainSettings

    @property
    def stored_views(self) -> Views:
        return {"detail": describing.STORED_VIEW, "small": View(THUMBNAIL_RATE, STILL_AREA)}

    @property
    def query_views(self) -> Views:
        return {"large": describing.QUERY_VIEW, "motion": View(QUERY_RATE, 128 * 72)}

    def describe(self, chunks: Iterable[Chunk]) -> Tensors:
        parts, stills = [], StillKeeper()
        # One chunk has too few pictures to outweigh the fixed cost of each tensor operation.
        for chunk in joined_chunks(chunks, chunks_at_once(self.device, on_cpu=4)):
            detail, small = self.pictures(chunk, "detail"), self.pictures(chunk, "small").float()
            thumbnails = shrink(small, thumbnail_shape(chunk.aspect)).flatten(1).round().byte()
            points = describing.stored_points(detail, chunk.start, self.describing.points, self.codebook)
            parts.append({name: tensor.cpu() for name, tensor in (points | {"thumbnails": thumbnails}).items()})
            stills.add(shrink(small, still_shape(chunk.aspect)).cpu())  # it decides picture by picture
        return concatenate(parts) | stills.finish()

    def describe_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        for chunk in chunks:
            large = self.pictures(chunk, "large")
            yield describing.query_points(large, chunk.start, self.searching.points, self.codebook) | {
                "pictures": self.pictures(chunk, "motion"),
                "extent": torch.tensor([[chunk.end, chunk.aspect]], dtype=torch.float64),
            }

    def describe_both(self, chunks: Iterable[Chunk]) -> tuple[Tensors, list[Tensors]]:
        pieces: list[Tensors] = []

        def passing() -> Iterator[Chunk]:
            for chunk in chunks:
                pieces.extend(self.describe_query([chunk]))
                yield replace(chunk, pictures={name: chunk.pictures[name] for name in self.stored_views})

        return self.describe(passing()), pieces

    def search(self, pieces: Iterable[Tensors], library: Library) -> Found:
        return search_query(pieces, library, self.searching).copies

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        generator = torch.Generator().manual_seed(0)
        for chunk in chunks:
            yield training.descriptor_pairs(self.pictures(chunk, "large"), generator)

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return training.learn_codebook(samples, settings)
