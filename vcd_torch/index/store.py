"""What an index does, wherever it is kept. Only the methods that touch fingerprints import torch.

A shard is written once, and only then entered in the catalogue, so an interrupted write leaves at most a shard that
nothing refers to.
"""

import sqlite3
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, DamagedIndex, DamagedRows, Entry, Recipe, ShardFile
from vcd_torch.index.tiers import due_for_rewriting
from vcd_torch.results import Video

if TYPE_CHECKING:
    from torch import Tensor

    from vcd_torch.index.library import Library
    from vcd_torch.index.shard import Shard, Tensors

# Up to this size an index is read and checked whole when it is opened.
SMALL_BYTES = 1 << 26
_REPAIR = "restore it, or drop the damaged part with `vcd index VIDEOS --index DIR --repair`"


class CannotWrite(VcdError):
    """The disk is full, or not ours to write to."""


class Store(ABC):
    """Safe to use from several threads."""

    folder: Path | None = None

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shards: dict[str, tuple[Hashable, Shard]] = {}
        self._rows: dict[ShardFile, dict[int, Video]] = {}
        self._library: tuple[object, Library] | None = None

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self, recipe: Recipe) -> None:
        """Does nothing if it exists."""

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
    def _saved(self) -> Collection[str]: ...

    @abstractmethod
    def _delete(self, name: str) -> None: ...

    @abstractmethod
    def _shrink_catalogue(self) -> None: ...

    @contextmanager
    def catalogue(self, write: bool = False) -> Iterator[Catalogue]:
        with self._named_errors(), self._transaction(write) as connection:
            yield Catalogue(connection)

    def recipe(self) -> Recipe:
        with self.catalogue() as catalogue:
            return catalogue.recipe()

    def videos(self) -> list[Video]:
        with self.catalogue() as catalogue:
            return catalogue.videos()

    def size_bytes(self) -> int:
        with self.catalogue() as catalogue:
            return catalogue.size_bytes() + sum(file.size for file in catalogue.shards())

    def library(self) -> "Library":
        """What the index holds now: the same object for as long as that stays the same."""
        from vcd_torch.index.library import Library

        with self._lock, self.catalogue() as catalogue:
            shards = self._open(files := catalogue.shards())
            state = [(file, self._shards[file.name][0]) for file in files]
            if self._library is None or self._library[0] != state:
                catalogue.check_count(files)
                self._rows = {file: self._rows.get(file) or _videos(catalogue.entries_in(file)) for file in files}
                self._library = state, Library(list(zip(shards, self._rows.values(), strict=True)), self.folder)
            return self._library[1]

    def add(self, entries: Sequence[tuple[Video, "Tensors"]]) -> None:
        """Entries replace earlier ones with their ids."""
        self.add_entries([(Entry(video), form) for video, form in entries])

    def add_entries(self, entries: Sequence[tuple[Entry, "Tensors"]]) -> None:
        from vcd_torch.index.shard import Shard

        if entries:
            self.add_shard(Shard.of_videos(form for _, form in entries), [entry for entry, _ in entries])

    def add_shard(self, shard: "Shard", entries: Sequence[Entry]) -> None:
        with self.catalogue(write=True) as catalogue:
            self._sweep(catalogue)  # what an interrupted run left may fill the disk
            self._enter(catalogue, shard, entries)
        self._tidy()

    def absorb(self, library: "Library") -> None:
        """Add all videos of a library that was made under the same recipe."""
        for shard, videos in library.shards:
            if videos:
                self.add_shard(shard.keep(list(videos)), [Entry(video) for video in videos.values()])

    def contents(self) -> list[tuple["Shard", dict[int, Entry]]]:
        """Each shard, and its entries by slot."""
        with self.catalogue() as catalogue:
            catalogue.check_count(files := catalogue.shards())
            return [(self._load(file), catalogue.entries_in(file)) for file in files]

    def move_if_same(self, video_id: str, entry: Entry, form: "Tensors") -> bool:
        """If exactly this fingerprint is stored under the id, give it the entry."""
        from vcd_torch.index.shard import Shard

        with self.catalogue(write=True) as catalogue:
            if not ((old := catalogue.entry(video_id)) and (place := catalogue.place_of(video_id))):
                return False
            shards = [self._load(file).keep([place[1]]) for file in catalogue.shards() if file.name == place[0]]
            return any(map(Shard.of_videos([form]).equals, shards)) and catalogue.amend(old, entry)

    def remove(self, ids: Iterable[str]) -> None:
        """Their space is freed at once, if the disk has room for rewriting their shards."""
        with self.catalogue(write=True) as catalogue:
            for video_id in ids:
                catalogue.drop_video(video_id)
        self._tidy(thoroughly=True)

    def finish_tidying(self) -> None:
        """What an interrupted writer left undone. Writes nothing if there is none."""
        with self.catalogue() as catalogue:
            files = catalogue.shards()
            undone = len(self._saved()) > len(files) or due_for_rewriting(files, no_waste=False)
        if undone:
            self._tidy()

    def check(self, fully: bool = True) -> None:
        """Raises `DamagedIndex`. Unless `fully`, it reads no more of the shards than opening the index does."""
        if not fully:
            with self._lock, self.catalogue() as catalogue:
                self._open(catalogue.shards())
            return
        with self.catalogue() as catalogue:
            catalogue.recipe()
            catalogue.videos()
            catalogue.check_structure()
        contents = self.contents()
        while contents:
            contents.pop()[0].check()

    def repair(self) -> list[str]:
        """Drop what is damaged, and return the ids of the videos that were in it."""
        with self.catalogue(write=True) as catalogue:
            catalogue.recipe()
            damaged = []
            for file in catalogue.shards():
                try:
                    self._load(file).check()
                except DamagedIndex:
                    damaged.append(file.name)
            lost = catalogue.mend(damaged)
        self._tidy(thoroughly=bool(lost))
        return lost

    def damaged(self, file: ShardFile, how: str) -> DamagedIndex:
        return _damaged_shard(str(self), file.name, how)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except DamagedRows as error:
            raise DamagedIndex(f"{self} is damaged: {error}; {_REPAIR}") from None
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR):
                raise CannotWrite(f"cannot use {self}: {error}") from None
            raise DamagedIndex(f"{self} is damaged ({error}); restore it or index again") from None

    def _open(self, files: Sequence[ShardFile]) -> list["Shard"]:
        small = sum(file.size for file in files) <= SMALL_BYTES
        opened = {}
        for file in files:
            stamp, known = self._stamp(file), self._shards.get(file.name)
            opened[file.name] = known if known and known[0] == stamp else (stamp, self._load(file, whole=small))
        self._shards = opened
        return [shard for _, shard in opened.values()]

    def _load(self, file: ShardFile, whole: bool = False) -> "Shard":
        from vcd_torch.index.shard_file import decode

        shard = decode(file, self._content(file, whole), partial(_damaged_shard, str(self), file.name))
        if whole:
            shard.check()
        return shard

    def _enter(self, catalogue: Catalogue, shard: "Shard", entries: Iterable[Entry]) -> None:
        from vcd_torch.index.shard_file import encode

        file, pieces = encode(uuid.uuid4().hex, shard)
        self._save(file.name, pieces)
        catalogue.add_shard(file, entries)

    def _tidy(self, thoroughly: bool = False) -> None:
        """Merge small shards, and rewrite those that hold removed videos: many, or if `thoroughly` any."""
        # The change itself is safe by now, and a full disk is no reason to say otherwise.
        with suppress(CannotWrite):
            while self._tidy_once(thoroughly):
                pass
            if thoroughly:
                with self._named_errors():
                    self._shrink_catalogue()
        if thoroughly:
            with self._lock:  # a deleted file keeps its space for as long as it is mapped
                self._shards, self._rows, self._library = {}, {}, None

    def _tidy_once(self, thoroughly: bool) -> bool:
        with self.catalogue(write=True) as catalogue:
            self._sweep(catalogue)
            if due := due_for_rewriting(catalogue.shards(), thoroughly):
                self._rewrite(catalogue, due)
            return bool(due)

    def _rewrite(self, catalogue: Catalogue, files: Sequence[ShardFile]) -> None:
        from vcd_torch.index.shard import Shard

        shards: list[Shard] = []
        entries: list[Entry] = []
        for file in files:
            if live := catalogue.entries_in(file):
                shards.append(self._load(file).keep(list(live)))
                entries += live.values()
            catalogue.drop_shard(file.name)
        if shards:
            self._enter(catalogue, Shard.merge(shards), entries)

    def _sweep(self, catalogue: Catalogue) -> None:
        """Before the transaction's own changes. Both tables are asked, so that one damaged row deletes nothing."""
        for name in set(self._saved()) - {file.name for file in catalogue.shards()}:
            if not catalogue.refers_to(name):
                self._delete(name)


def _damaged_shard(index: str, name: str, how: str) -> DamagedIndex:
    return DamagedIndex(f"{index} is damaged: its shard {name} {how}; {_REPAIR}")


def _videos(entries: Mapping[int, Entry]) -> dict[int, Video]:
    return {slot: entry.video for slot, entry in entries.items()}
