"""Videos that are given in memory."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vcd_torch.video.frames import Chunk, Views


def is_held(video: object) -> bool:
    """Whether this is one video in memory, and no path or collection."""
    return isinstance(video, bytes)


def read_held(video: Any, views: Views, device: str, read_file: Callable[[Path], Iterator[Chunk]]) -> Iterator[Chunk]:
    # Through a file, so that encoded video meets the same guarded decoder as any other.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "video")).write_bytes(video)
        yield from read_file(path)
