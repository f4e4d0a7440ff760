"""Tells which videos an index has not seen yet, and makes its entries follow files that have moved."""

import hashlib
import stat
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry
from vcd_torch.index.disks import Disks, is_same_file
from vcd_torch.index.store import CannotWrite, Store
from vcd_torch.results import Additions, Video
from vcd_torch.video import remote
from vcd_torch.video.inputs import Input

_SAMPLES, _SAMPLE_BYTES = 8, 1 << 14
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
        facts = {"size": self.size, "modified_ns": self.modified_ns, "digest": self.digest}
        stamped = video._replace(id=source.stored_id, location=source.location, **facts)  # type: ignore[arg-type]
        return Entry(stamped, source.named, self.origin)

    def fits(self, video: Video) -> bool:
        return bool(self.size) and self[:3] == (video.size, video.modified_ns, video.digest)


def check_ids(inputs: Sequence[Input]) -> None:
    for source in inputs:
        if not source.stored_id:
            raise VcdError('a video needs an id of its own to be stored, unless it is a file: give {"some id": video}')
    for video_id, count in Counter(source.stored_id for source in inputs).most_common(1):
        if count > 1:
            raise VcdError(f"{count} videos have the id {video_id}; each needs its own")


def find_new(store: Store, inputs: Sequence[Input], additions: Additions) -> dict[Input, Stamp]:
    """The inputs that must be decoded, with their stored ids. The others are noted in `additions`.

    Stamps are taken before decoding, so a file that is still being written is indexed again next time.
    """
    check_ids(inputs)
    with store.catalogue() as catalogue:
        known = {source: catalogue.entry(source.stored_id) for source in inputs}
    disks, new, amended = Disks(), {}, {}
    for source, stamp in _stamps(known, disks).items():
        entry = known[source]
        if entry and stamp.fits(entry.video):
            additions.unchanged.append(entry.video.id)
            if (current := stamp.entry(entry.video, source)) != entry:
                amended[entry.video.id] = current
        else:
            replaces = bool(entry and stamp.digest and stamp.digest != entry.video.digest)
            new[source] = stamp._replace(replaces=replaces)
    if amended:
        with suppress(CannotWrite), store.catalogue(write=True) as catalogue:  # nothing depends on it yet
            for video_id, entry in amended.items():
                if (held := catalogue.entry(video_id)) and held.video.digest == entry.video.digest:
                    catalogue.amend(video_id, entry)
    _follow_moves(store, new, disks, additions)
    return {replace(source, id=source.stored_id): stamp for source, stamp in new.items()}


def _follow_moves(store: Store, new: dict[Input, Stamp], disks: Disks, additions: Additions) -> None:
    """Takes the files that have moved out of `new`."""
    files = {source: stamp for source, stamp in new.items() if source.is_file and not source.named and stamp.digest}
    with store.catalogue() as catalogue:
        twins = {digest: catalogue.entries_with(digest) for digest in {stamp.digest for stamp in files.values()}}
    missing = {
        digest: [entry for entry in entries if _is_known_by_path(entry) and not _is_there(entry)]
        for digest, entries in twins.items()
    }
    moves: dict[Input, Entry] = {}
    # The very file has the first claim on an entry, before any copy of it.
    for itself in (True, False):
        for source, stamp in files.items():
            for entry in missing[stamp.digest] if source not in moves else []:
                path = Path(entry.video.id)
                if is_same_file(entry.origin, stamp.origin) if itself else disks.has_left(path, entry.origin):
                    missing[stamp.digest].remove(entry)
                    moves[source] = entry
                    break
    sure = {}
    for source, entry in moves.items():
        # Files without compression can agree in size and samples and still differ. Their times will not agree too.
        if files[source].fits(entry.video) or entry.video.size <= _SAMPLES * _SAMPLE_BYTES:
            sure[source] = entry
        else:
            new[source] = files[source]._replace(perhaps_was=entry.video.id)
    if sure:
        with store.catalogue(write=True) as catalogue:
            for source, entry in sure.items():
                if catalogue.amend(entry.video.id, files[source].entry(entry.video, source)):
                    additions.moved.append(source.stored_id)
                    del new[source]
        additions.moved.sort()


def _is_known_by_path(entry: Entry) -> bool:
    return not entry.named and entry.video.id == entry.video.location


def _is_there(entry: Entry) -> bool:
    with suppress(OSError):
        return bool(Path(entry.video.id).lstat())
    return False


def _stamps(known: dict[Input, Entry | None], disks: Disks) -> dict[Input, Stamp]:
    urls = [source for source in known if source.held is None and not source.is_file]
    pool = ThreadPoolExecutor(_URLS_AT_ONCE)
    try:
        asked = dict(zip(urls, pool.map(_url_stamp, urls), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return {source: asked.get(source) or _local_stamp(source, entry, disks) for source, entry in known.items()}


def _url_stamp(source: Input) -> Stamp:
    with suppress(OSError, VcdError):
        size, version = remote.stamp(source.location)
        return Stamp(size, version % 2**63)
    return Stamp()


def _local_stamp(source: Input, entry: Entry | None, disks: Disks) -> Stamp:
    if isinstance(source.held, bytes):
        return Stamp(len(source.held), 0, hashlib.blake2b(source.held, digest_size=16).digest())
    with suppress(OSError):
        if source.held is None and stat.S_ISREG((status := (path := Path(source.location)).stat()).st_mode):
            digest = entry.video.digest if entry else b""
            stamp = Stamp(status.st_size, status.st_mtime_ns, digest, disks.origin(path, status))
            if entry and stamp.fits(entry.video) and entry.origin == stamp.origin:
                return stamp
            return stamp._replace(digest=_digest(path, status.st_size))
    return Stamp()


def _digest(path: Path, size: int) -> bytes:
    """Of the size and of samples spread over the file: reading all of it would take as long as decoding it."""
    digest = hashlib.blake2b(size.to_bytes(8), digest_size=16)
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
