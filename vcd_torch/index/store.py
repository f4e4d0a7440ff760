"""Reads and writes the shard files of an index.

A shard is written once, flushed to disk, and only then entered in the catalogue, so an interrupted write leaves at
most a file that nothing refers to. Small shards are merged as they pile up, which keeps their number logarithmic.
"""

import math
import os
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import safetensors
import safetensors.torch

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Catalogue, ShardFile, open_catalogue
from vcd_torch.index.library import Library
from vcd_torch.index.shard import Shard
from vcd_torch.results import Video

_MERGE_COUNT = 4
_SMALLEST_TIER_BYTES = 1 << 22
# Larger shards are left alone, which bounds the memory and time of a merge.
_FULL_BYTES = 1 << 26
_MOST_WASTE = 0.2


def read_library(folder: Path) -> Library:
    with open_catalogue(folder) as catalogue:
        return Library(
            [(_map(folder, file), catalogue.videos_by_slot(file.name)) for file in catalogue.shards()], folder
        )


def add_shard(folder: Path, shard: Shard, videos: Sequence[Video]) -> None:
    with open_catalogue(folder, write=True) as catalogue:
        catalogue.add_shard(_write(folder, shard), videos)
    tidy(folder)


def remove_videos(folder: Path, ids: Iterable[str]) -> None:
    with open_catalogue(folder, write=True) as catalogue:
        for video_id in ids:
            catalogue.drop_video(video_id)
    tidy(folder)


def tidy(folder: Path) -> None:
    """Merge small shards, rewrite those that hold many removed videos, and delete files that nothing refers to."""
    while True:
        with open_catalogue(folder, write=True) as catalogue:
            files = catalogue.shards()
            for stray in {*(folder / "shards").glob("*.safetensors")} - {_path(folder, file.name) for file in files}:
                stray.unlink()
            if not (due := _due_for_rewriting(catalogue, files)):
                return
            _rewrite(folder, catalogue, due)


def _due_for_rewriting(catalogue: Catalogue, files: list[ShardFile]) -> list[ShardFile]:
    tiers = defaultdict(list)
    for file in files:
        if catalogue.count_in(file.name) < (1 - _MOST_WASTE) * file.slots:
            return [file]
        if file.size < _FULL_BYTES:
            tiers[max(-1, math.floor(math.log(file.size / _SMALLEST_TIER_BYTES, _MERGE_COUNT)))].append(file)
    return next((tier[:_MERGE_COUNT] for tier in tiers.values() if len(tier) >= _MERGE_COUNT), [])


def _rewrite(folder: Path, catalogue: Catalogue, files: list[ShardFile]) -> None:
    shards: list[Shard] = []
    videos: list[Video] = []
    for file in files:
        if live := catalogue.videos_by_slot(file.name):
            shard = _map(folder, file)
            # Damage must not be copied into a new file under a fresh checksum.
            if _checksum(_path(folder, file.name)) != file.crc32:
                raise _damaged(folder, file, "has changed")
            shards.append(shard.keep(list(live)))
            videos += live.values()
        catalogue.drop_shard(file.name)
    if shards:
        catalogue.add_shard(_write(folder, Shard.merge(shards)), videos)


def _write(folder: Path, shard: Shard) -> ShardFile:
    name = uuid.uuid4().hex
    path = _path(folder, name)
    content = safetensors.torch.save(shard.tensors)
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise VcdError(f"cannot write to the index at {folder}: {error.strerror}") from None
    return ShardFile(name, len(content), zlib.crc32(content), len(shard))


def _map(folder: Path, file: ShardFile) -> Shard:
    try:
        return Shard(safetensors.torch.load_file(_path(folder, file.name)))
    except (OSError, safetensors.SafetensorError) as error:
        raise _damaged(folder, file, f"cannot be read ({error})") from None


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _damaged(folder: Path, file: ShardFile, how: str) -> VcdError:
    return VcdError(f"the index at {folder} is damaged: its shard {file.name} {how}; restore it or index again")


def _path(folder: Path, name: str) -> Path:
    return folder / "shards" / f"{name}.safetensors"
