"""Joins the stages of the default method."""

from collections.abc import Iterable, Iterator

import torch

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
        return {"detail": describing.QUERY_VIEW, "motion": View(QUERY_RATE, 128 * 72)}

    def describe(self, chunks: Iterable[Chunk]) -> Tensors:
        parts, stills = [], StillKeeper()
        # One chunk has too few pictures to outweigh the fixed cost of each tensor operation.
        for chunk in joined_chunks(chunks, 4):
            detail, small = self.pictures(chunk, "detail"), self.pictures(chunk, "small").float()
            thumbnails = shrink(small, thumbnail_shape(chunk.aspect)).flatten(1).round().byte()
            points = describing.stored_points(detail, chunk.start, self.describing.points, self.codebook)
            parts.append({name: tensor.cpu() for name, tensor in (points | {"thumbnails": thumbnails}).items()})
            stills.add(shrink(small, still_shape(chunk.aspect)))
        return concatenate(parts) | stills.finish()

    def describe_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        for chunk in chunks:
            detail = self.pictures(chunk, "detail")
            yield describing.query_points(detail, chunk.start, self.searching.points, self.codebook) | {
                "pictures": self.pictures(chunk, "motion"),
                "extent": torch.tensor([[chunk.end, chunk.aspect]], dtype=torch.float64),
            }

    def search(self, pieces: Iterable[Tensors], library: Library) -> Found:
        return search_query(pieces, library, self.searching)

    def training_samples(self, chunks: Iterable[Chunk], settings: TrainSettings) -> Iterator[Tensors]:
        generator = torch.Generator().manual_seed(0)
        for chunk in chunks:
            yield training.descriptor_pairs(self.pictures(chunk, "detail"), generator)

    def train(self, samples: Tensors, settings: TrainSettings) -> Tensors:
        return training.learn_codebook(samples, settings)
