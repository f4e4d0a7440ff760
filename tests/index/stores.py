"""Made-up videos: number n has the id `vn`, and 16 kB that all say n."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import torch

from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.results import Video

INDEX_CONFIG = IndexConfig("any", {"points": 1}, b"a codebook")


def add(store, *numbers):
    store.add([(Video(f"v{n}", 1.0, 16, 9, size=1), {"data": torch.full((1000, 2), n)}) for n in numbers])


def contents(library):
    return {video.id: int(library.tensor(number, "data")[-1, 0]) for number, video in enumerate(library.videos)}


def shard_files(store):
    return sorted((store.folder / "shards").iterdir(), key=lambda path: path.stat().st_size)


@contextmanager
def read_only(folder):
    """A copy that cannot be written to. Root could write anyway, so it becomes another user for the time."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        copy = shutil.copytree(folder, Path(scratch, "index"))
        for path in (copy, *copy.rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            yield copy
        finally:
            os.seteuid(user)
