"""Keeps the stored and query forms of videos on disk, so that search settings can be swept without decoding again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch

from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.evaluation.workspace import digest, file_facts
from vcd_torch.files import whole_or_absent
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Method
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.options import Runtime
from vcd_torch.results import Outcome, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views


class Fingerprint(msgspec.Struct):
    """One video as a method describes it."""

    video: Video
    pieces: list[Tensors]
    """What `Method.extract_query` yields; a stored form has one piece. All are on the CPU, except a query's."""

    @property
    def size_bytes(self) -> int:
        return sum(tensor.nbytes for piece in self.pieces for tensor in piece.values())


class _Header(msgspec.Struct, array_like=True):
    video: Video
    pieces: int


class Fingerprints:
    """A method under one config, with its cache: a folder for each index config, and in it a file for each video.

    Query forms are made under the config's own search settings. The key knows the package's version but not its
    code: after changing what a method describes, delete that method's folders.
    """

    def __init__(self, cache: Path, config: Config, runtime: Runtime, progress: Progress | None = None) -> None:
        self.config, self.index_config = config, new_index_config(config)
        self.engine = Engine(self.index_config, config, runtime, progress)
        self._folder = cache / f"{self.index_config.method}-{digest(version('vcd-torch'), self.index_config)}"

    def method(self, **search: Any) -> Method:
        """The method with some search settings changed. They must not be ones that shape the query form."""
        config = msgspec.structs.replace(self.config, search=self.config.search | search)
        return build_method(self.index_config, config, self.engine.method.device)

    def stored(self, videos: Sequence[Video]) -> list[Fingerprint]:
        """The stored forms, in the same order."""
        method, paths = self.engine.method, [Path(video.id) for video in videos]
        files = self._fill("Describing", lambda chunks: [method.extract(chunks)], paths, method.stored_views, ())
        return [_load(file, path, "cpu") for file, path in zip(files, paths, strict=True)]

    def snapshot(self, videos: Sequence[Video]) -> Snapshot:
        return snapshot_of(self.stored(videos))

    def queries(self, paths: Sequence[Path]) -> Iterator[Fingerprint]:
        """The query forms in the same order, on the method's device. Each is loaded only when its turn comes."""
        method = self.engine.method
        variant = ("query", sorted(self.config.search.items()))
        files = self._fill(
            "Describing queries", lambda chunks: list(method.extract_query(chunks)), paths, method.query_views, variant
        )
        return (_load(file, path, str(method.device)) for file, path in zip(files, paths, strict=True))

    def _fill(
        self,
        stage: str,
        describe: Callable[[Iterator[Chunk]], list[Tensors]],
        paths: Sequence[Path],
        views: Views,
        variant: object,
    ) -> list[Path]:
        """The cache file of each path, made now if need be."""
        files = {path: self._folder / f"{digest(file_facts(path), views, variant)}.safetensors" for path in paths}
        if missing := [Input.of_file(path) for path, file in files.items() if not file.exists()]:
            outcome = Outcome()
            for video, pieces in self.engine.map(stage, describe, missing, views, outcome):
                _save(Fingerprint(video, pieces), files[Path(video.id)])
            if outcome.skipped:
                problem = outcome.skipped[0]
                raise VcdError(f"cannot describe {problem.path}: {problem.reason}; remove it and run again")
        return [files[path] for path in paths]


def snapshot_of(stored: Iterable[Fingerprint]) -> Snapshot:
    """Videos are numbered in the order given."""
    return Snapshot.in_memory((fingerprint.video, fingerprint.pieces[0]) for fingerprint in stored)


def _save(fingerprint: Fingerprint, file: Path) -> None:
    tensors = {
        f"{number}/{name}": tensor.cpu().contiguous().clone()  # safetensors refuses tensors that share memory
        for number, piece in enumerate(fingerprint.pieces)
        for name, tensor in piece.items()
    }
    header = msgspec.json.encode(_Header(fingerprint.video._replace(id=""), len(fingerprint.pieces)))
    with whole_or_absent(file) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {"facts": header.decode()}))


def _load(file: Path, path: Path, device: str) -> Fingerprint:
    try:
        with safetensors.safe_open(file, "pt", device) as content:
            header = msgspec.json.decode(content.metadata()["facts"], type=_Header)
            pieces: list[Tensors] = [{} for _ in range(header.pieces)]
            for key in content.keys():  # noqa: SIM118 - it is no mapping
                number, name = key.split("/", 1)
                pieces[int(number)][name] = content.get_tensor(key)
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise VcdError(f"the cached file {file} is damaged ({error}); delete it and run again") from None
    return Fingerprint(header.video._replace(id=str(path)), pieces)
