"""Gives the decoder a local file for an input, wherever that lies."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vcd_torch.errors import UnreadableVideo
from vcd_torch.sources import remote
from vcd_torch.sources.copies import Copy, recent, take_in
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.labels import LabelChoice
from vcd_torch.sources.manifests import read_row_group
from vcd_torch.sources.parts import Part
from vcd_torch.sources.places import AUDIO_SUFFIXES, VIDEO_SUFFIXES
from vcd_torch.sources.shards import read_shard
from vcd_torch.sources.urls import Url

Stopped = Callable[[], bool]
_PIECE = 1 << 26


@contextmanager
def local_file(source: Input, stopped: Stopped) -> Iterator[Path]:
    """For the time of the block. Of a clip, it is the whole file. Raises `UnreadableVideo`."""
    if source.fault:
        raise UnreadableVideo(source.fault)
    with ExitStack() as stack:
        if source.is_file:
            path = source.location
        elif source.copy and os.path.exists(source.copy):  # noqa: PTH110 - it never raises
            path = source.copy
        elif part := Part.at(source.location):
            path = _read_again(source, part, stopped)
        else:
            path = str(stack.enter_context(remote.fetched(source.location, stopped)))
        yield Path(path)


def _read_again(source: Input, part: Part, stopped: Stopped) -> str:
    """A sample or a row is known by its digest, so one that has changed since is never taken for it."""
    try:
        if part.clip:
            return _whole(part.file, stopped)
        with suppress(OSError):  # not every server sends ranges
            if part.kind == "sample":
                digest, copy = take_in(_pieces(part.file, part.block, source.size), Copy())
                if digest == source.digest:
                    return copy
        # A compressed shard can only be read from its start, and a row group only whole.
        key = part.file, _stamp(part.file), part.kind == "row" and part.block
        if found := recent(key, lambda: _copies(part, stopped)).get(source.digest):
            return found
    except (OSError, ValueError) as error:
        raise UnreadableVideo(f"cannot read {part.file}: {getattr(error, 'strerror', None) or error}") from None
    raise UnreadableVideo(f"{part.file} no longer holds it")


def _whole(file: str, stopped: Stopped) -> str:
    """The parts of one file share a download."""

    def download() -> Copy:
        with remote.fetched(file, stopped) as path:
            path.replace(copy := Copy())
        return copy

    return recent((file, _stamp(file)), download) if isinstance(file, Url) else file


def _stamp(file: str) -> tuple[int, int]:
    return remote.stamp(file) if isinstance(file, Url) else ((status := Path(file).stat()).st_size, status.st_mtime_ns)


def _pieces(file: str, offset: int, size: int) -> Iterator[bytes]:
    for start in range(offset, offset + size, _PIECE):
        count = min(_PIECE, offset + size - start)
        if isinstance(file, Url):
            yield remote.read_range(file, start, count)
        else:
            with Path(file).open("rb") as opened:
                opened.seek(start)
                yield opened.read(count)


def _copies(part: Part, stopped: Stopped) -> dict[bytes, str]:
    """Of all videos in its shard or row group, by digest."""
    if part.kind == "sample":
        samples = read_shard(part.file, VIDEO_SUFFIXES | AUDIO_SUFFIXES, LabelChoice(), lambda _: Copy())
        return {sample.digest: sample.copy for sample in samples}
    file = _whole(part.file, stopped)
    entries = read_row_group(Path(file), part.block)
    return dict(take_in([entry.content], Copy()) for entry in entries if entry.content is not None)
