"""What travels to and from a remote worker. All of it is JSON, never a pickle or a frame."""

import json
import pkgutil
import uuid
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from vcd_torch.config import Config
from vcd_torch.engine.holding import RayHolder, Share
from vcd_torch.engine.tasks import Result, Task
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import IndexConfig, ShardFile
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.remote_shard import Address, RemoteShard
from vcd_torch.index.shard import Shard, Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.options import Runtime
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.urls import Url


class Report(NamedTuple):
    """A worker's answer to the inputs that it is sent."""

    results: list[tuple[int, Result]]
    """Inputs are numbered as they come, from 0."""
    seconds: float
    """Of video, read since the last report."""
    room: int
    """As `Pool.room`."""
    warnings: list[str]


class _SentShard(msgspec.Struct):
    """A shard never changes, so its name and its videos pin the snapshot, whatever the index does since."""

    videos: list[tuple[int, Video]]
    stored: tuple[str, ShardFile] | None = None
    """The folder of its index, and the file there."""
    saved: str | None = None
    """A safetensors file, for a shard that is in memory or has left its index."""
    tensors: Tensors | None = None
    """The same, for a worker on another machine."""
    held: tuple[str, str, dict[str, list[int]]] | None = None
    """For one that stays with a holder: the names of that and of the shard, and the shapes of its tensors."""

    def open(self, holders: Callable[[str], RayHolder]) -> Shard:
        if self.held:
            holder, name, shapes = self.held
            tensors = {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}
            return RemoteShard(tensors, holders(holder), Address(name))
        if self.stored:
            return shared_store(self.stored[0]).load(self.stored[1])
        return Shard(safetensors.torch.load_file(self.saved) if self.saved else self.tensors or {})


def write_assignment(
    index_config: IndexConfig, config: Config, task: Task, scratch: Path | None, holders: Mapping[str, str] = {}
) -> str:
    """`scratch` is a folder that the worker can see. `holders` names the actor that holds each shard, if any."""

    def sent(shard: Shard, videos: list[tuple[int, Video]]) -> _SentShard:
        if shard.file and (name := shard.file.name) in holders:
            return _SentShard(
                videos, held=(holders[name], name, {key: [*own.shape] for key, own in shard.tensors.items()})
            )
        if (folder := shard.folder) and shard.file and FolderStore(folder).path_of(shard.file.name).exists():
            return _SentShard(videos, stored=(str(folder.absolute()), shard.file))
        shard.check()
        if scratch is None:
            return _SentShard(videos, tensors=shard.tensors)
        copies = {name: tensor.clone() for name, tensor in shard.tensors.items()}  # safetensors refuses views
        safetensors.torch.save_file(copies, path := scratch / uuid.uuid4().hex)
        return _SentShard(videos, saved=str(path))

    fields = msgspec.structs.asdict(task)
    for name, value in fields.items():
        if isinstance(value, Snapshot):
            fields[name] = [sent(shard, list(videos.items())) for shard, videos in value.shards]
    return encode((index_config, config, f"{type(task).__module__}:{type(task).__name__}", fields))


def stored_shards(task: Task) -> list[tuple[str, ShardFile]]:
    """Those that it searches and that lie in an index, each with the folder of that."""
    snapshots = [value for value in msgspec.structs.astuple(task) if isinstance(value, Snapshot)]
    shards = [shard for snapshot in snapshots for shard, _ in snapshot.shards]
    return [(str(shard.folder.absolute()), shard.file) for shard in shards if shard.folder and shard.file]


def open_share(text: str) -> Share:
    """From some of the `stored_shards`."""
    return Share([(shared_store(folder), file) for folder, file in decode(text, list[tuple[str, ShardFile]])])


def write_opening(assignment: str, runtime: Runtime) -> str:
    """All that a worker starts from."""
    return f"[{assignment}, {encode(runtime)}]"


def read_opening(text: str) -> tuple[IndexConfig, Config, Runtime, Task]:
    (index_config, config, kind, fields), runtime = decode(text, tuple[tuple[IndexConfig, Config, str, Any], Runtime])
    return index_config, config, runtime, convert(fields, pkgutil.resolve_name(kind))


def shared_store(folder: str) -> FolderStore:
    if not (store := FolderStore(Path(folder))).exists():
        raise VcdError(f"it cannot see {folder}; an index must be on storage that all nodes have at the same path")
    return store


def write_inputs(inputs: list[Input]) -> str:
    """Unlike `encode`, this keeps the credentials of a URL."""
    return encode(
        [replace(one, location=one.location.full) if isinstance(one.location, Url) else one for one in inputs]
    )


def read_inputs(text: str) -> list[Input]:
    return [one if one.is_file else replace(one, location=Url(one.location)) for one in decode(text, list[Input])]


def encode(value: object) -> str:
    """One line of ASCII. Python's own encoder is used because it keeps file names that are no valid text."""

    def pack(part: Tensor | str) -> str:
        if isinstance(part, str):  # a subclass, such as `Url`
            return str(part)
        return b64encode(safetensors.torch.save({"": part.cpu().contiguous()})).decode()

    return json.dumps(msgspec.to_builtins(value, enc_hook=pack))


def decode(text: str, kind: Any) -> Any:
    return convert(json.loads(text), kind)


def convert(plain: Any, kind: Any) -> Any:
    """A value of this type from what JSON made of it."""

    def unpack(kind: type, packed: Any) -> object:
        if kind is Snapshot:
            holders = cache(RayHolder)
            return Snapshot([(shard.open(holders), dict(shard.videos)) for shard in convert(packed, list[_SentShard])])
        return safetensors.torch.load(b64decode(packed))[""]

    return msgspec.convert(plain, kind, dec_hook=unpack)
