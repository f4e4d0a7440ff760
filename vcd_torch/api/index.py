"""A library of reference videos that is kept between calls."""

from __future__ import annotations  # or help() spells out every type that a video may have

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Unpack

from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import Filters, Options, check_keywords, resolve_filters, resolve_options
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, Labels
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.joining import Joined
from vcd_torch.index.memory import MemoryStore
from vcd_torch.index.merging import common_index_config, merge
from vcd_torch.index.store import Store
from vcd_torch.jobs.changes import check_ids
from vcd_torch.results import Additions, Matches, Video
from vcd_torch.sources.discovery import find_lazily, stream_videos
from vcd_torch.sources.inputs import PathLike, Videos, user_path
from vcd_torch.sources.labels import LabelNames
from vcd_torch.sources.urls import Url, is_url

if TYPE_CHECKING:
    from vcd_torch.engine.engine import Engine
    from vcd_torch.index.snapshot import Snapshot


@dataclass(frozen=True)
class IndexInfo:
    format: int
    method: str
    settings: dict[str, Any]
    size_bytes: int
    videos: list[Video]
    sound: bool = False
    """Whether it holds sound."""

    @property
    def seconds(self) -> float:
        return sum(video.duration for video in self.videos)

    def __repr__(self) -> str:
        held = f"{len(self.videos):,} videos, {self.seconds:,.0f} s, {self.size_bytes:,} bytes"
        return f"<IndexInfo: {held}, method {self.method}, settings {self.settings}, format {self.format}>"


class Index:
    """A library of reference videos, kept in a folder or, without one, in memory. Several threads may use it.

    Options: `method`, `config`, `codebook`, `sound`, `device`, `decoder`, `workers`, `ray` and `progress`.

    >>> library = Index("library")
    >>> library.add("originals/")
    >>> matches = library.search("uploads/")
    """

    def __init__(self, folder: PathLike | Iterable[PathLike] | None = None, **options: Unpack[Options]) -> None:
        """A list of folders is searched as one index, but cannot be changed."""
        check_keywords(options, Options)
        given = [folder] if isinstance(folder, str | os.PathLike) else [] if folder is None else list(folder)
        folders = list({os.path.realpath(path): path for path in map(user_path, given)}.values())
        if folder is not None and not folders:
            raise VcdError("the list of indexes is empty; give at least one folder")
        self.folder = folders[0] if len(folders) == 1 else None
        self.joined = Joined([*map(FolderStore, folders)] or [MemoryStore()])
        self._setup = resolve_options(**options)
        self._kept_engine: Engine | None = None

    @property
    def store(self) -> Store:
        if len(self.joined.stores) > 1:
            raise VcdError("several indexes together can only be searched; give one of them")
        return self.joined.stores[0]

    def __repr__(self) -> str:
        folders = [str(store.folder) for store in self.joined.stores if store.folder]
        return f"Index({folders if len(folders) > 1 else repr(folders[0])})" if folders else "Index()"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept_engine": None}

    @plain_modes()
    def add(self, videos: Videos, *, labels: LabelNames = None) -> Additions:
        """Store the videos that are new or changed. The index is created if need be.

        With `sound=True`, those that were stored without their sound gain it.
        A video replaces the one stored under its id. One in memory needs an id: give `{"some id": video}`.
        `labels` names the further columns, or fields of a sample's JSON, to keep with each video; `True` keeps all.
        """
        if isinstance(inputs := find_lazily(videos, self._uses_sound(), labels), list):
            check_ids(inputs)
        from vcd_torch.jobs.indexing import index_files

        return index_files(self._engine(create=True), self.store, inputs)

    @plain_modes()
    def search(self, videos: Videos, *, checkpoint: PathLike | None = None, **filters: Unpack[Filters]) -> Matches:
        """Find the stretches of these videos that were copied from stored ones.

        Filters: `min_duration` in seconds, `min_coverage` from 0 to 1, and `ignore`, which takes videos such as intros.
        `exclude` takes patterns of paths, and `decisions` the file that a report saved.
        `checkpoint` is a file that keeps each answer as it comes, so that an interrupted call can be resumed.
        """
        check_keywords(filters, Filters)
        sound = self._uses_sound()
        inputs, match_filter, engine = (
            find_lazily(videos, sound, queries=True),
            resolve_filters(**filters, sound=sound),
            self._engine(),
        )
        from vcd_torch.jobs.searching import search_files

        kept_in = None if checkpoint is None else user_path(checkpoint)
        return self._labelled(search_files(engine, inputs, self._snapshot(), Matches(), match_filter, kept_in))

    @plain_modes()
    def search_each(self, videos: Videos, **filters: Unpack[Filters]) -> Iterator[Matches]:
        """As `search`, but yields the result of each video by itself, in the order in which they finish.

        Given an iterator, it draws a few dozen videos ahead and keeps none, so the memory does not grow.
        """
        check_keywords(filters, Filters)
        sound = self._uses_sound()
        match_filter, engine = resolve_filters(**filters, sound=sound), self._engine()
        found = (
            stream_videos(videos, sound) if isinstance(videos, Iterator) else find_lazily(videos, sound, queries=True)
        )
        inputs = match_filter.excluded.leave_lazily(found)
        from vcd_torch.jobs.searching import search_each

        return (self._labelled(own) for _, own in search_each(engine, inputs, self._snapshot(), match_filter))

    @plain_modes()
    def remove(self, videos: PathLike | Iterable[PathLike]) -> list[str]:
        """Forget these ids or files, or all files under these folders, and return their ids.

        The files need not exist any more.
        """
        names = [videos] if isinstance(videos, str | os.PathLike) else videos
        removed: set[str] = set()
        with self.store.catalogue() as catalogue:
            for given in (os.fspath(name) for name in names):
                if not (found := _ids_meant(given, catalogue)):
                    name = Url(given) if is_url(given) else given
                    raise VcdError(f"{name} is not in the index, so nothing was removed; `vcd info --videos` lists it")
                removed.update(found)
        self.store.remove(removed)
        return sorted(removed)

    def labels(self, ids: Iterable[str] | None = None) -> dict[str, Labels]:
        """By id, the labels of those of these videos that have any; by default, of all."""
        with self.store.catalogue() as catalogue:
            all_ids = (video.id for video in catalogue.videos()) if ids is None else ids
            return catalogue.labels([ids] if isinstance(ids, str) else all_ids)

    def set_labels(self, labels: Mapping[str, Labels]) -> None:
        """Keep a dict of plain JSON values with each of these ids, in place of the one that it has."""
        with self.store.catalogue(write=True) as catalogue:
            for video_id in filterfalse(catalogue.entry, labels):
                raise VcdError(f"{video_id} is not in the index, so nothing was set; `vcd info --videos` lists its ids")
            catalogue.set_labels(labels)

    @plain_modes()
    def merge(self, others: Index | PathLike | Iterable[Index | PathLike]) -> Additions:
        """Copy in the videos of other indexes, without decoding. This index is created if need be.

        All must have the same method, settings and codebook. Of videos with one id, the last given is kept.
        To save an index that is in memory: `Index("library").merge(index)`.
        """
        given = [others] if isinstance(others, Index | str | os.PathLike) else others
        stores = [other.store if isinstance(other, Index) else FolderStore(user_path(other)) for other in given]
        if not (sources := [store for store in stores if store.folder or store.exists()]):
            return Additions()
        index_config = common_index_config([self.store, *sources] if self.store.exists() else sources)
        from vcd_torch.methods.factory import check_index_config

        check_index_config(index_config, self._setup.config)
        self.store.create(index_config)
        self.store.admit_sound(index_config.sound)
        return merge(self.store, sources)

    @plain_modes()
    def check(self) -> None:
        """Compare every stored byte with its checksum, and raise `VcdError` if any is damaged."""
        self.store.check()

    @plain_modes()
    def repair(self) -> list[str]:
        """Drop the damaged parts, and return the ids of their videos, which the next `add` will read again."""
        return self.store.repair()

    def info(self) -> IndexInfo:
        """The stored videos, their `seconds`, and the method and settings that describe them."""
        if self.folder is None and not self.store.exists():
            fresh = Index()  # this one stays free to take another's index config in a merge
            fresh._setup = self._setup
            fresh._engine(create=True)
            return fresh.info()
        with self.store.catalogue() as catalogue:
            version, index_config, videos = catalogue.format(), catalogue.index_config(), catalogue.videos()
        return IndexInfo(
            version,
            index_config.method,
            index_config.settings,
            self.store.size_bytes(),
            videos,
            bool(index_config.sound),
        )

    def close(self) -> None:
        """End the processes that wait for the next call, as happens anyway when this object goes. It stays usable."""
        if self._kept_engine:
            self._kept_engine.close()

    def _labelled(self, result: Matches) -> Matches:
        if (labels := self.joined.labels(sorted(result.references))) is not None:
            result.labels, result.labelled = labels, True
        return result

    def _uses_sound(self) -> bool:
        asked, stores = self._setup.config.sound, self.joined.stores
        return asked if asked is not None else any(store.exists() and store.index_config().sound for store in stores)

    def _snapshot(self) -> Snapshot:
        if not (snapshot := self.joined.snapshot()).videos:
            raise VcdError(f"{self.joined} is empty; add videos to it first")
        return snapshot

    def _engine(self, create: bool = False) -> Engine:
        """Kept, with its decoders and its codebook on the device."""
        # A wrong folder shows before torch is imported.
        index_config = None if create and not self.store.exists() else self.joined.index_config()
        if (engine := self._kept_engine) is None or engine.index_config != index_config:
            from vcd_torch.jobs.indexing import engine_for, engine_over

            setup = self._setup
            engine = engine_for(self.store, *setup, create=True) if create else engine_over(self.joined, *setup)
            self._kept_engine = engine
        return engine


def _ids_meant(name: str, catalogue: Catalogue) -> list[str]:
    """An id as it is, or else the videos that were read from this file or folder."""
    if catalogue.entry(name):
        return [name]
    place, separator = (str(Url(name)), "/") if is_url(name) else (os.path.realpath(user_path(name)), os.sep)
    if (entry := catalogue.entry(place)) and not entry.named:
        return [place]
    return catalogue.ids_at(place, place.rstrip(separator) + separator) if name else []
