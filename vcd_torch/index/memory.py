"""An index in memory: the same catalogue and shards as in a folder."""

import sqlite3
import weakref
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, IndexConfig, ShardFile
from vcd_torch.index.store import Store

if TYPE_CHECKING:
    from torch import Tensor


class MemoryStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self._connection: sqlite3.Connection | None = None
        self._files: dict[str, bytearray] = {}

    def __str__(self) -> str:
        return "the index in memory"

    def exists(self) -> bool:
        return self._connection is not None

    def create(self, index_config: IndexConfig) -> None:
        with self._lock:
            if self._connection is None:
                connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                weakref.finalize(self, connection.close)
                Catalogue(connection).create(index_config)
                self._connection = connection

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        if self._connection is None:
            raise VcdError(f"{self} is empty; add videos to it first")
        with self._lock, self._connection as connection:
            connection.execute("BEGIN")
            yield connection

    def _save(self, name: str, pieces: Sequence[memoryview]) -> None:
        self._files[name] = bytearray().join(pieces)

    def _content(self, file: ShardFile, whole: bool) -> "Tensor":
        import torch

        return torch.frombuffer(self._files[file.name], dtype=torch.uint8)

    def _stamp(self, file: ShardFile) -> Hashable:
        return file.name

    def saved(self) -> Collection[str]:
        return self._files

    def _delete(self, name: str) -> None:
        del self._files[name]

    def shrink_catalogue(self) -> None:
        with self._lock:
            if self._connection and self._connection.execute("PRAGMA freelist_count").fetchone()[0]:
                self._connection.execute("VACUUM")
