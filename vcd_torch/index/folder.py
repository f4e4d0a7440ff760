"""An index in a folder. Only the methods that touch fingerprints import torch."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vcd_torch.index.catalogue import (
    CATALOGUE_NAME,
    Recipe,
    check_vacant,
    create_catalogue,
    holds_index,
    open_catalogue,
)
from vcd_torch.results import Video

if TYPE_CHECKING:
    from vcd_torch.index.library import Library
    from vcd_torch.index.shard import Tensors


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return f"the index at {self.folder}"

    def exists(self) -> bool:
        return holds_index(self.folder)

    def create(self, recipe: Recipe) -> None:
        """Does nothing if it exists."""
        if not self.exists():
            check_vacant(self.folder)
            create_catalogue(self.folder, recipe)

    def recipe(self) -> Recipe:
        with open_catalogue(self.folder) as catalogue:
            return catalogue.recipe()

    def videos(self) -> list[Video]:
        with open_catalogue(self.folder) as catalogue:
            return catalogue.videos()

    def size_bytes(self) -> int:
        with open_catalogue(self.folder) as catalogue:
            return (self.folder / CATALOGUE_NAME).stat().st_size + sum(shard.size for shard in catalogue.shards())

    def library(self) -> "Library":
        from vcd_torch.index.store import read_library

        return read_library(self.folder)

    def add(self, entries: Sequence[tuple[Video, "Tensors"]]) -> None:
        """Entries replace earlier ones with their ids."""
        from vcd_torch.index.shard import Shard
        from vcd_torch.index.store import add_shard

        add_shard(self.folder, Shard.of_videos(form for _, form in entries), [video for video, _ in entries])

    def absorb(self, library: "Library") -> None:
        """Add all videos of a library that was made under the same recipe."""
        from vcd_torch.index.store import add_shard

        for shard, videos in library.shards:
            if videos:
                add_shard(self.folder, shard.keep(list(videos)), list(videos.values()))

    def remove(self, ids: Iterable[str]) -> None:
        from vcd_torch.index.store import remove_videos

        remove_videos(self.folder, ids)
