"""Runs a task in another process or on another machine. All that travels is JSON, never a pickle or a frame."""

import json
import pkgutil
import uuid
from base64 import b64decode, b64encode
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from torch import Tensor

from vcd_torch.config import Config
from vcd_torch.devices import choose_device
from vcd_torch.index.catalogue import Recipe
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.library import Library
from vcd_torch.jobs.lanes import Lanes
from vcd_torch.jobs.progress import Progress
from vcd_torch.jobs.reader import Reader
from vcd_torch.jobs.tasks import Finished, Task, Tools
from vcd_torch.methods.recipes import build_method
from vcd_torch.options import Runtime
from vcd_torch.video.inputs import Input


class Worker:
    def __init__(self, assignment: str, runtime: Runtime) -> None:
        """`assignment` is from `write_assignment`."""
        self.recipe, config, kind, fields = decode(assignment, tuple[Recipe, Config, str, Any])
        self.task: Task = _convert(fields, pkgutil.resolve_name(kind))
        self._method = build_method(self.recipe, config, choose_device(runtime.device))
        self._lanes = Lanes(runtime, self._method.device, runtime.workers or 1, Progress())

    def submit(self, source: Input) -> Future[Finished]:
        return self._lanes.submit(self._finish, source)

    def close(self) -> None:
        self._lanes.close()

    def _finish(self, source: Input, reader: Reader) -> Finished:
        return self.task.finish(source, Tools(self.recipe, self._method, reader))


def write_assignment(recipe: Recipe, config: Config, task: Task, scratch: Path) -> str:
    """A library travels as the name of its folder. One in memory is saved under `scratch`, which workers must see."""

    def folder_of(library: Library) -> str:
        if library.folder is not None:
            return str(library.folder.absolute())
        store = FolderStore(folder := scratch.absolute() / uuid.uuid4().hex)
        store.create(recipe)
        store.absorb(library)
        return str(folder)

    fields = {
        name: folder_of(value) if isinstance(value, Library) else value
        for name, value in msgspec.structs.asdict(task).items()
    }
    return encode((recipe, config, f"{type(task).__module__}:{type(task).__name__}", fields))


def read_finished(text: str, task: Task) -> Finished:
    finished = decode(text, Finished)
    if finished.error is None:
        finished.value = _convert(finished.value, task.value_type)
    return finished


def encode(value: object) -> str:
    """One line of ASCII. Python's own encoder is used because it keeps file names that are no valid text."""

    def pack(tensor: Tensor) -> str:
        return b64encode(safetensors.torch.save({"": tensor.cpu().contiguous()})).decode()

    return json.dumps(msgspec.to_builtins(value, enc_hook=pack))


def decode(text: str, kind: Any) -> Any:
    return _convert(json.loads(text), kind)


def _convert(plain: Any, kind: Any) -> Any:
    def unpack(kind: type, text: str) -> object:
        return FolderStore(Path(text)).library() if kind is Library else safetensors.torch.load(b64decode(text))[""]

    return msgspec.convert(plain, kind, dec_hook=unpack)
