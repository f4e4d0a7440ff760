"""The public functions. Each checks its arguments before it imports torch, so that mistakes show at once."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from vcd_torch.config import Config, ConfigLike, load_config
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import CATALOGUE_NAME, FORMAT_VERSION, open_catalogue
from vcd_torch.jobs.progress import Progress
from vcd_torch.methods import check_method_name
from vcd_torch.options import DecoderName, Runtime
from vcd_torch.results import Additions, Matches, Outcome, Video
from vcd_torch.video.discovery import PathLike, Paths, as_paths, find_videos


class Options(TypedDict, total=False):
    """Keyword arguments that `Index`, `compare` and `train` share."""

    method: str | None
    """The default is the index's own method, or `geometric`."""
    config: ConfigLike
    """A TOML file, or a mapping of the same form."""
    codebook: PathLike | None
    """A file made by `train`, in place of the shipped one."""
    device: str
    decoder: DecoderName
    workers: int | None
    progress: Progress | None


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
        self._config, self._runtime, self._progress = resolve_options(**options)

    def add(self, videos: Paths) -> Additions:
        """Store the files that are new or changed. The index is created if need be."""
        files = find_videos(videos)
        from vcd_torch.jobs.indexing import index_files

        return index_files(self.folder, files, self._config, self._runtime, self._progress)

    def search(self, videos: Paths) -> Matches:
        """Find the stretches of these videos that were copied from stored ones."""
        files = find_videos(videos)
        with open_catalogue(self.folder) as catalogue:
            if not catalogue.shards():
                raise VcdError(f"the index at {self.folder} is empty; add videos to it first")
        from vcd_torch.index.store import read_library
        from vcd_torch.jobs.indexing import stored_recipe
        from vcd_torch.jobs.job import Job
        from vcd_torch.jobs.searching import search_files

        job = Job(stored_recipe(self.folder, self._config), self._config, self._runtime, self._progress)
        return search_files(job, files, read_library(self.folder), Matches())

    def remove(self, videos: Paths) -> list[str]:
        """Forget these files, or all files under these folders, and return their ids. They need not exist any more."""
        stored = [video.id for video in self.info().videos]
        removed: set[str] = set()
        for path in as_paths(videos):
            target = os.path.realpath(path)
            inside = target.rstrip(os.sep) + os.sep
            if not (found := [name for name in stored if name == target or name.startswith(inside)]):
                raise VcdError(f"{path} is not in the index, so nothing was removed; `vcd info --videos` lists it")
            removed.update(found)
        from vcd_torch.index.store import remove_videos

        remove_videos(self.folder, removed)
        return sorted(removed)

    def info(self) -> IndexInfo:
        with open_catalogue(self.folder) as catalogue:
            recipe = catalogue.recipe()
            size = (self.folder / CATALOGUE_NAME).stat().st_size + sum(shard.size for shard in catalogue.shards())
            return IndexInfo(FORMAT_VERSION, recipe.method, recipe.settings, size, catalogue.videos())


def compare(queries: Paths, references: Paths, **options: Unpack[Options]) -> Matches:
    """Find the stretches of `queries` that were copied from `references`, without keeping an index."""
    config, runtime, progress = resolve_options(**options)
    query_files, reference_files = find_videos(queries), find_videos(references)
    from vcd_torch.jobs.job import Job
    from vcd_torch.jobs.searching import compare_files
    from vcd_torch.methods.recipes import new_recipe

    return compare_files(Job(new_recipe(config), config, runtime, progress), query_files, reference_files)


def train(videos: Paths, output: PathLike, **options: Unpack[Options]) -> Outcome:
    """Learn a codebook from videos and write it to `output`, a safetensors file."""
    config, runtime, progress = resolve_options(**options)
    files, output = find_videos(videos), Path(output)
    if output.suffix != ".safetensors" or not output.parent.is_dir():
        raise VcdError(f"cannot write the codebook {output}: give a name ending in .safetensors, in an existing folder")
    from vcd_torch.jobs.training import train_codebook

    return train_codebook(files, output, config, runtime, progress)


def resolve_options(
    method: str | None = None,
    config: ConfigLike = None,
    codebook: PathLike | None = None,
    device: str = "auto",
    decoder: DecoderName = "auto",
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[Config, Runtime, Progress | None]:
    chosen = load_config(config, method, codebook)
    if chosen.method is not None:
        check_method_name(chosen.method)
    return chosen, Runtime(device, decoder, workers), progress
