"""A library of reference videos that is kept between calls."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from vcd_torch.api.options import Filters, Options, resolve_filters, resolve_options
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import FORMAT_VERSION
from vcd_torch.index.folder import FolderStore
from vcd_torch.results import Additions, Matches, Video
from vcd_torch.video.discovery import find_videos
from vcd_torch.video.inputs import PathLike, Videos


@dataclass(frozen=True)
class IndexInfo:
    format: int
    method: str
    settings: dict[str, Any]
    size_bytes: int
    videos: list[Video]

    @property
    def seconds(self) -> float:
        return sum(video.duration for video in self.videos)


class Index:
    """A library of reference videos, kept in a folder.

    >>> library = Index("library")
    >>> library.add("originals/")
    >>> matches = library.search("uploads/")
    """

    def __init__(self, folder: PathLike, **options: Unpack[Options]) -> None:
        self.folder = Path(folder)
        self.store = FolderStore(self.folder)
        self._setup = resolve_options(**options)

    def add(self, videos: Videos) -> Additions:
        """Store the videos that are new or changed. The index is created if need be."""
        inputs = find_videos(videos)
        from vcd_torch.jobs.indexing import index_files, job_for

        return index_files(job_for(self.store, *self._setup, create=True), self.store, inputs)

    def search(self, videos: Videos, **filters: Unpack[Filters]) -> Matches:
        """Find the stretches of these videos that were copied from stored ones."""
        inputs, controls = find_videos(videos), resolve_filters(**filters)
        self.store.recipe()  # a wrong folder shows before torch is imported
        from vcd_torch.jobs.indexing import job_for
        from vcd_torch.jobs.searching import search_files

        if not (library := self.store.library()).videos:
            raise VcdError(f"{self.store} is empty; add videos to it first")
        return search_files(job_for(self.store, *self._setup), inputs, library, Matches(), controls)

    def remove(self, videos: PathLike | Iterable[PathLike]) -> list[str]:
        """Forget these files, or all files under these folders, and return their ids. They need not exist any more."""
        stored = [video.id for video in self.store.videos()]
        removed: set[str] = set()
        for path in [videos] if isinstance(videos, str | os.PathLike) else videos:
            target = os.path.realpath(path)
            inside = target.rstrip(os.sep) + os.sep
            if not (found := [name for name in stored if name == target or name.startswith(inside)]):
                raise VcdError(f"{path} is not in the index, so nothing was removed; `vcd info --videos` lists it")
            removed.update(found)
        self.store.remove(removed)
        return sorted(removed)

    def info(self) -> IndexInfo:
        recipe = self.store.recipe()
        return IndexInfo(FORMAT_VERSION, recipe.method, recipe.settings, self.store.size_bytes(), self.store.videos())
