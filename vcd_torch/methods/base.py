"""What every method offers to the jobs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, ClassVar

import torch

from vcd_torch.config import Settings
from vcd_torch.devices import upload
from vcd_torch.errors import VcdError
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.results import Segment
from vcd_torch.video.frames import Chunk, Views

Found = list[tuple[int, Segment]]
"""Segments, each with the number of its reference in the library."""


class Method[Describe: Settings, Search: Settings](ABC):
    """Holds no state beyond its settings and codebook, so one instance serves several threads."""

    describe_settings_type: type[Describe]
    search_settings_type: type[Search]
    train_settings_type: ClassVar[type[Settings] | None] = None
    """`None` for a method that needs no codebook."""

    def __init__(self, describing: Describe, searching: Search, codebook: Tensors, device: torch.device) -> None:
        """`codebook` is empty while the method is being trained."""
        self.describing, self.searching, self.device = describing, searching, device
        self.codebook = {name: tensor.to(device) for name, tensor in codebook.items()}

    @property
    @abstractmethod
    def stored_views(self) -> Views:
        """The frames that `extract` needs."""

    @property
    def query_views(self) -> Views:
        """The frames that `extract_query` and `training_samples` need. A stored view's name means that view."""
        return self.stored_views

    @property
    def least_probability(self) -> float:
        """The score that a match by sound needs beside this method's."""
        return 0.5

    @abstractmethod
    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        """The stored form of a video: small, and all that a search knows of it."""

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """The query form of a video, in consecutive pieces so that a long one need not be held whole."""
        yield self.extract(chunks)

    def extract_both(self, chunks: Iterable[Chunk]) -> tuple[Tensors, list[Tensors]]:
        """Both forms, from chunks that hold the views of both. A method whose views differ must override this."""
        pieces = list(self.extract_query(chunks))
        return self.store(pieces), pieces

    def store(self, pieces: Iterable[Tensors]) -> Tensors:
        """The stored form from the query form, for a method that has the same views for both."""
        return concatenate(pieces)

    @abstractmethod
    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        """Every copy that a query holds, from a library that is not empty."""

    def prepare_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """As `extract_query`, but it may leave work to `search_many` that is cheaper for a whole batch."""
        return self.extract_query(chunks)

    def search_many(self, queries: Iterable[Iterable[Tensors]], snapshot: Snapshot) -> Iterator[Found]:
        """As `search` for each query, in order. It may read several to their ends before it answers the first.

        A query has no pieces if it has no frames.
        """
        for pieces in map(iter, queries):
            yield self.search(chain([first], pieces), snapshot) if (first := next(pieces, None)) else []

    def training_samples(self, chunks: Iterable[Chunk], settings: Any) -> Iterator[Tensors]:
        """What `train` learns from. The tensors of one batch share their first dimension."""
        raise VcdError("this method has nothing to train")

    def train(self, samples: Tensors, settings: Any) -> Tensors:
        """A codebook, from a random share of the samples of all training videos."""
        raise VcdError("this method has nothing to train")

    def frames(self, chunk: Chunk, view: str) -> torch.Tensor:
        """(N, H, W) or (N, 3, H, W) uint8 on the method's device."""
        return upload(chunk.frames[view], self.device)


def concatenate(parts: Iterable[Tensors]) -> Tensors:
    parts = list(parts)
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
