"""Runs a task in another process or on another machine. All that travels is JSON, never a pickle or a frame."""

import json
import pkgutil
import uuid
from base64 import b64decode, b64encode
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from torch import Tensor

from vcd_torch.config import Config
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Recipe
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.library import Library
from vcd_torch.index.shard import Shard, Tensors
from vcd_torch.methods.recipes import build_method
from vcd_torch.options import Runtime
from vcd_torch.passes.lanes import Lanes
from vcd_torch.passes.placing import choose_device
from vcd_torch.passes.progress import Progress
from vcd_torch.passes.reader import Reader
from vcd_torch.passes.tasks import Finished, Task, Tools
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.urls import Url


class BatchTask(Task):
    """For Ray, whose workers take several inputs at a time."""

    def conclude(self, batch: list[Finished], recipe: Recipe) -> None:
        """May replace the values, before they are sent back."""
        raise NotImplementedError


class Worker:
    def __init__(self, recipe: Recipe, config: Config, task: Task, runtime: Runtime) -> None:
        self.recipe, self.task = recipe, task
        self._method = build_method(recipe, config, choose_device(runtime.device))
        self._lanes = Lanes(runtime, self._method.device, runtime.workers or 1, Progress())

    @classmethod
    def assigned(cls, assignment: str, runtime: Runtime) -> "Worker":
        """`assignment` is from `write_assignment`."""
        recipe, config, kind, fields = decode(assignment, tuple[Recipe, Config, str, Any])
        return cls(recipe, config, _convert(fields, pkgutil.resolve_name(kind)), runtime)

    def submit(self, source: Input) -> Future[Finished]:
        return self._lanes.submit(self._finish, source)

    def close(self) -> None:
        self._lanes.close()

    def _finish(self, source: Input, reader: Reader) -> Finished:
        return self.task.finish(source, Tools(self.recipe, self._method, reader))


def write_assignment(recipe: Recipe, config: Config, task: Task, scratch: Path | None = None) -> str:
    """A library travels as the name of its folder. One in memory is saved under `scratch`, or else travels whole."""

    def packed(library: Library) -> object:
        if library.folder is not None:
            return str(library.folder.absolute())
        if scratch is None:
            for shard, _ in library.shards:
                shard.check()
            return [(shard.tensors, list(videos.items())) for shard, videos in library.shards]
        store = FolderStore(folder := scratch.absolute() / uuid.uuid4().hex)
        store.create(recipe)
        store.absorb(library)
        return str(folder)

    fields = {
        name: packed(value) if isinstance(value, Library) else value
        for name, value in msgspec.structs.asdict(task).items()
    }
    return encode((recipe, config, f"{type(task).__module__}:{type(task).__name__}", fields))


def shared_store(folder: str) -> FolderStore:
    if not (store := FolderStore(Path(folder))).exists():
        raise VcdError(f"it cannot see {folder}; an index must be on storage that all nodes have at the same path")
    return store


def write_input(source: Input) -> str:
    """Unlike `encode`, this keeps the credentials of a URL."""
    return encode(replace(source, location=source.location.full) if isinstance(source.location, Url) else source)


def read_input(text: str) -> Input:
    source = decode(text, Input)
    return source if source.is_file else replace(source, location=Url(source.location))


def read_finished(text: str, task: Task) -> Finished:
    finished = decode(text, Finished)
    if finished.error is None:
        finished.value = _convert(finished.value, task.value_type)
    return finished


def encode(value: object) -> str:
    """One line of ASCII. Python's own encoder is used because it keeps file names that are no valid text."""

    def pack(part: Tensor | Url) -> str:
        if isinstance(part, Url):
            return str(part)
        return b64encode(safetensors.torch.save({"": part.cpu().contiguous()})).decode()

    return json.dumps(msgspec.to_builtins(value, enc_hook=pack))


def decode(text: str, kind: Any) -> Any:
    return _convert(json.loads(text), kind)


def _convert(plain: Any, kind: Any) -> Any:
    def unpack(kind: type, packed: Any) -> object:
        if kind is not Library:
            return safetensors.torch.load(b64decode(packed))[""]
        if isinstance(packed, str):
            return shared_store(packed).library()
        shards = _convert(packed, list[tuple[Tensors, list[tuple[int, Video]]]])
        return Library([(Shard(tensors), dict(videos)) for tensors, videos in shards])

    return msgspec.convert(plain, kind, dec_hook=unpack)
