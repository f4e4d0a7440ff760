"""Videos that are given in memory: encoded, as frames, or as a fingerprint."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from vcd_torch.errors import VcdError
from vcd_torch.sources.decoded import as_frames, read_frames
from vcd_torch.sources.encoded import as_file, is_encoded
from vcd_torch.video.arrays import is_array
from vcd_torch.video.frames import Chunk, Views

FINGERPRINT = "vcd_fingerprint"
"""The entry that marks a dict as a fingerprint. It holds the number of its format."""


def is_held(video: object) -> bool:
    """Whether this is one video in memory, and no path or collection. Raises `VcdError` for one that is unusable."""
    return is_fingerprint(video) or as_frames(video) is not None or is_encoded(video)


def is_fingerprint(video: object) -> bool:
    if not (isinstance(video, Mapping) and is_array(video.get(FINGERPRINT))):
        return False
    if video[FINGERPRINT].shape:
        raise VcdError(
            "these fingerprints were collated into a batch; give the DataLoader batch_size=None or collate_fn=list"
        )
    return True


def read_held(video: Any, views: Views, device: str, read_file: Callable[[Path], Iterator[Chunk]]) -> Iterator[Chunk]:
    if is_fingerprint(video):
        raise VcdError("a fingerprint cannot stand in for its video here; pass the video itself")
    if frames := as_frames(video):
        yield from read_frames(frames, views, device)
    else:
        with as_file(video) as path:
            yield from read_file(path)
