"""Made-up videos: number n has the id `vn`, and 16 kB that all say n."""

import torch

from vcd_torch.index.catalogue import Recipe
from vcd_torch.results import Video

RECIPE = Recipe("any", {"points": 1}, b"a codebook")


def add(store, *numbers):
    store.add([(Video(f"v{n}", 1.0, 16, 9, size=1), {"data": torch.full((1000, 2), n)}) for n in numbers])


def contents(library):
    return {video.id: int(library.tensor(number, "data")[-1, 0]) for number, video in enumerate(library.videos)}


def shard_files(store):
    return sorted((store.folder / "shards").iterdir(), key=lambda path: path.stat().st_size)
