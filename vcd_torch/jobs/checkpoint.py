"""Keeps the answers of a search in a file as they come, so that the same search can go on after an interruption.

The first line names the index and the settings. Each further one is JSON, with a query and its answer.
"""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any

from vcd_torch.config import Config
from vcd_torch.engine.tasks import Result
from vcd_torch.engine.wire import convert, decode, encode
from vcd_torch.errors import VcdError
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.parts import Part
from vcd_torch.sources.urls import Url

_MARK = "vcd-torch checkpoint "


class Checkpoint:
    def __init__(self, path: Path, snapshot: Snapshot, config: Config, ignore: Iterable[Input]) -> None:
        shards = [shard.file and shard.file.name for shard, _ in snapshot.shards]
        ids, release = (
            [video.id for video in snapshot.videos],
            [found.version for found in distributions(name="vcd-torch")],
        )
        search = encode([release, config, shards, ids, list(map(_identity, ignore))])
        self._path, self._heading = path, f"{_MARK}{hashlib.sha256(search.encode()).hexdigest()}\n"
        self._kept = self._read()
        self._started: dict[Input, str] = {}
        self._file: IO[str] | None = None
        self._has_failed = False

    def kept(self, source: Input, value_type: Any) -> Result | None:
        """The earlier result, if the file is still the same. Ask before reading it, since it may still be growing."""
        if (result := self._kept.get(identity := _identity(source))) is None:
            self._started[source] = identity
            return None
        return Result(result.video, convert(result.value, value_type))

    def keep(self, source: Input, result: Result) -> None:
        """Failures are not kept, since they may pass. A search goes on even where nothing can be written."""
        identity = self._started.pop(source)
        if result.video is None or source.held is not None or self._has_failed:
            return
        try:
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                mode, opening = ("a", "\n") if self._kept else ("w", self._heading)  # the last line may be torn
                self._path.touch(0o600)
                self._file = self._path.open(mode, buffering=1)
                self._file.write(opening)
            self._file.write(f"{encode((identity, result))}\n")
        except OSError as error:
            self._has_failed = True
            message = "This search cannot be resumed if it is interrupted: %s: %s"
            logging.getLogger("vcd_torch").warning(message, error.strerror, self._path)

    def close(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()

    def _read(self) -> dict[str, Result]:
        kept = {}
        with suppress(OSError), self._path.open(errors="replace") as lines:
            heading = lines.readline(len(self._heading))
            if not _MARK.startswith(heading[: len(_MARK)].rstrip("\0")):  # a power cut may leave zeros
                raise VcdError(f"{self._path} is not the checkpoint of a search; choose another name")
            for line in lines if heading == self._heading else ():
                with suppress(ValueError):
                    identity, result = decode(line, tuple[str, Result])
                    kept[identity] = result
        return kept


def _identity(source: Input) -> str:
    """Changes with the video. A URL is not asked again: it has the stamp of its listing, if any."""
    stamp: object = None
    file = part.file if (part := Part.at(source.location)) else source.location
    if source.digest:
        stamp = source.digest
    elif isinstance(file, Url):
        stamp = file.stamp
    elif file:
        with suppress(OSError):
            stamp = (status := Path(file).stat()).st_size, status.st_mtime_ns
    return encode([source.id, source.location, stamp])
