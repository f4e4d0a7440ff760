"""Keeps the answers of a search in a file as they come, so that the same search can go on after an interruption."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from vcd_torch.config import Config
from vcd_torch.engine.tasks import Result
from vcd_torch.engine.wire import convert, encode
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.journal import Journal
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.parts import Part
from vcd_torch.sources.urls import Url


class Checkpoint:
    def __init__(self, path: Path, snapshot: Snapshot, config: Config, ignore: Iterable[Input]) -> None:
        shards = [shard.file and shard.file.name for shard, _ in snapshot.shards]
        ids = [video.id for video in snapshot.videos]
        self._journal = Journal(path, "search", config, shards, ids, list(map(_identity, ignore)))
        self._started: dict[Input, str] = {}

    def kept(self, source: Input, value_type: Any) -> Result | None:
        """The earlier result, if the file is still the same. Ask before reading it, since it may still be growing."""
        if (answer := self._journal.kept.get(identity := _identity(source))) is None:
            self._started[source] = identity
            return None
        return Result(convert(answer["video"], Video), convert(answer["value"], value_type))

    def keep(self, source: Input, result: Result) -> None:
        """Failures are not kept, since they may pass."""
        identity = self._started.pop(source)
        if result.video is not None and source.held is None:
            self._journal.write(identity, result)

    def close(self) -> None:
        self._journal.close()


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
