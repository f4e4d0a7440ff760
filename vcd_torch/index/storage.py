"""What a place must offer to hold an index, and how shards go in and out of it.

A shard is written once, and only then entered in the catalogue, so an interrupted write leaves at most a shard that
nothing refers to.
"""

import sqlite3
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vcd_torch.index.catalogue import Catalogue, Entry, IndexConfig, ShardFile
from vcd_torch.index.faults import damaged_shard, named_errors

if TYPE_CHECKING:
    from torch import Tensor

    from vcd_torch.index.shard import Shard


class Storage(ABC):
    """Its `str` names it in messages."""

    folder: Path | None = None

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, index_config: IndexConfig) -> None:
        """Does nothing if it exists."""

    @abstractmethod
    def saved(self) -> Collection[str]:
        """The names of all shards, whether or not the catalogue knows them."""

    @abstractmethod
    def shrink_catalogue(self) -> None: ...

    @abstractmethod
    def _transaction(self, write: bool) -> AbstractContextManager[sqlite3.Connection]: ...

    @abstractmethod
    def _save(self, name: str, pieces: Sequence[memoryview]) -> None: ...

    @abstractmethod
    def _content(self, file: ShardFile, whole: bool) -> "Tensor":
        """The bytes of a shard. Unless `whole`, they may be read only once they are touched."""

    @abstractmethod
    def _stamp(self, file: ShardFile) -> Hashable:
        """Changes if the shard is tampered with."""

    @abstractmethod
    def _delete(self, name: str) -> None: ...

    @contextmanager
    def catalogue(self, write: bool = False) -> Iterator[Catalogue]:
        with named_errors(str(self)), self._transaction(write) as connection:
            yield Catalogue(connection)

    def load(self, file: ShardFile, whole: bool = False) -> "Shard":
        from vcd_torch.index.shard_file import decode

        shard = decode(file, self._content(file, whole), partial(damaged_shard, str(self), file.name), self.folder)
        if whole:
            shard.check()
        return shard

    def enter(self, catalogue: Catalogue, shard: "Shard", entries: Iterable[Entry]) -> None:
        from vcd_torch.index.shard_file import encode

        file, pieces = encode(uuid.uuid4().hex, shard)
        self._save(file.name, pieces)
        catalogue.add_shard(file, entries)

    def sweep(self, catalogue: Catalogue) -> None:
        """Before the transaction's own changes. Both tables are asked, so that one damaged row deletes nothing."""
        for name in set(self.saved()) - {file.name for file in catalogue.shards()}:
            if not catalogue.refers_to(name):
                self._delete(name)
