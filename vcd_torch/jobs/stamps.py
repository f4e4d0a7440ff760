"""What tells whether a video has changed since it was stored, short of decoding it."""

import hashlib
import stat
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry
from vcd_torch.index.disks import Disks
from vcd_torch.results import Video
from vcd_torch.sources import remote
from vcd_torch.sources.inputs import Input
from vcd_torch.video.decoding import process

_SAMPLES, _SAMPLE_BYTES = 8, 1 << 14
SAMPLED_BYTES = _SAMPLES * _SAMPLE_BYTES
_URLS_AT_ONCE = 16


class Stamp(NamedTuple):
    """Empty for a video that cannot be looked at: the decoder will say what is wrong with it."""

    size: int = 0
    modified_ns: int = 0
    digest: bytes = b""
    origin: bytes = b""
    replaces: bool = False
    """The entry with its id is of other content."""
    perhaps_was: str | None = None
    """The id of a vanished file that looks the same. Only the fingerprints can tell."""

    def entry(self, video: Video, source: Input) -> Entry:
        video = video._replace(size=self.size, modified_ns=self.modified_ns, digest=self.digest)
        return Entry(video._replace(id=source.stored_id, location=source.location), source.named, self.origin)

    def fits(self, video: Video) -> bool:
        return bool(self.size) and self[:3] == (video.size, video.modified_ns, video.digest)


def take_stamps(known: Mapping[Input, Entry | None], disks: Disks) -> dict[Input, Stamp]:
    """Of each input, given its entry. A file that looks untouched is not opened."""
    stamps = {source: _held_stamp(source.held) for source in known if source.held is not None}
    urls = [source for source in known if source.held is None and not source.is_file]
    pool = ThreadPoolExecutor(_URLS_AT_ONCE)
    try:
        stamps.update(zip(urls, pool.map(_url_stamp, urls), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    waiting = deque(source for source in known if source not in stamps)

    def work() -> None:
        with suppress(IndexError):
            while source := waiting.popleft():
                with suppress(OSError):
                    stamps[source] = _file_stamp(Path(source.location), known[source], disks)

    # In a thread that can be left behind, since a read may never return.
    try:
        while waiting:
            (thread := threading.Thread(target=work, daemon=True)).start()
            silent = 0
            while thread.is_alive() and silent < process.STALL_SECONDS:
                left = len(waiting)
                thread.join(1)
                silent = silent + 1 if len(waiting) == left else 0
    finally:
        waiting.clear()
    return {source: stamps.get(source, Stamp()) for source in known}


def _held_stamp(held: object) -> Stamp:
    return Stamp(len(held), 0, hashlib.blake2b(held, digest_size=16).digest()) if isinstance(held, bytes) else Stamp()


def _url_stamp(source: Input) -> Stamp:
    with suppress(OSError, VcdError):
        return Stamp(*remote.stamp(source.location))
    return Stamp()


def _file_stamp(path: Path, entry: Entry | None, disks: Disks) -> Stamp:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        return Stamp()
    stamp = Stamp(status.st_size, status.st_mtime_ns, entry.video.digest if entry else b"", disks.origin(path, status))
    if entry and stamp.fits(entry.video) and entry.origin == stamp.origin:
        return stamp
    return stamp._replace(digest=_digest(path, status.st_size))


def _digest(path: Path, size: int) -> bytes:
    """Of the size and of samples spread over the file: reading all of it would take as long as decoding it."""
    digest = hashlib.blake2b(size.to_bytes(8), digest_size=16)
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
