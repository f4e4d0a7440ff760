"""Tells which videos an index has not seen yet, short of decoding them, and makes entries follow files that moved."""

import hashlib
import os
import stat
import threading
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.files import SAMPLED_BYTES, sampled_digest
from vcd_torch.index.catalogue import Entry
from vcd_torch.index.disks import Disks, is_same_file
from vcd_torch.index.faults import CannotWrite
from vcd_torch.index.store import Store
from vcd_torch.results import Additions, Problem, Video
from vcd_torch.sources import remote
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.parts import Part
from vcd_torch.video.decoding import process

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
    stamps = {source: _held_stamp(source.held) for source in known if source.held is not None or source.fault}
    stamps |= {source: Stamp(source.size, 0, source.digest) for source in known if source.digest}
    if clips := {source: part.file for source in known if source.clip and (part := Part.at(source.location))}:
        files = {file: Input(file, file) for file in clips.values()}
        whole = take_stamps(dict.fromkeys(files.values()), disks)
        stamps |= {source: _clip_stamp(whole[files[file]], source) for source, file in clips.items()}
    urls = [source for source in known if source not in stamps and not source.is_file]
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


def _clip_stamp(whole: Stamp, source: Input) -> Stamp:
    digest = hashlib.blake2b(whole.digest + repr(tuple(source.clip or ())).encode(), digest_size=16).digest()
    return Stamp(whole.size, whole.modified_ns, digest) if whole.size else Stamp()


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
    return stamp._replace(digest=sampled_digest(path, status.st_size))


def check_ids(inputs: Sequence[Input]) -> None:
    if not all(source.stored_id for source in inputs):
        raise VcdError(
            'a video in memory needs an id to be stored under: give {"some id": video}, or a dataset a column `id`'
        )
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
    disks, changed, amended = Disks(), {}, []
    for source, stamp in take_stamps(known, disks).items():
        if (entry := known[source]) and stamp.fits(entry.video):
            additions.unchanged.append(entry.video.id)
            if (current := stamp.entry(entry.video, source)) != entry:
                amended.append((entry, current))
        elif entry and _is_namesake(source, entry.video):
            reason = f"the index has another video with this key, from {entry.video.location}; remove that first"
            additions.skipped.append(Problem(source.id, reason))
        else:
            changed[source] = stamp
    with suppress(CannotWrite):  # only where the files lie has changed, and the next run can note that as well
        _amend(store, amended)

    earlier = _find_earlier_entries(store, changed, disks)
    # Files without compression can agree in size and samples and still differ. Their times will not agree too.
    moves = [
        (entry, changed[source].entry(entry.video, source))
        for source, entry in earlier.items()
        if changed[source].fits(entry.video) or entry.video.size <= SAMPLED_BYTES
    ]
    additions.moved += sorted(moved := _amend(store, moves))
    return {
        replace(source, id=source.stored_id): stamp._replace(
            replaces=bool((entry := known[source]) and stamp.digest and stamp.digest != entry.video.digest),
            perhaps_was=earlier[source].video.id if source in earlier else None,
        )
        for source, stamp in changed.items()
        if source.stored_id not in moved
    }


def _is_namesake(source: Input, stored: Video) -> bool:
    """Many datasets number the samples of each shard from 0. One shard must not push another's out of the index."""
    new, old = Part.at(source.location), Part.at(stored.location)
    return bool(source.digest and new and old and not old.clip and new.file != old.file)


def _amend(store: Store, changes: Sequence[tuple[Entry, Entry]]) -> set[str]:
    """Returns the new ids, but not of entries that another writer has changed meanwhile."""
    if not changes:
        return set()
    with store.catalogue(write=True) as catalogue:
        return {new.video.id for old, new in changes if catalogue.amend(old, new)}


def _find_earlier_entries(store: Store, stamps: Mapping[Input, Stamp], disks: Disks) -> dict[Input, Entry]:
    """For files that seem to have moved. Entries with ids that users chose stay as they are."""
    files = {source: stamp for source, stamp in stamps.items() if source.is_file and not source.named and stamp.digest}
    with store.catalogue() as catalogue:
        twins = {digest: catalogue.entries_with(digest) for digest in {stamp.digest for stamp in files.values()}}
    missing = {digest: list(filter(_is_missing, entries)) for digest, entries in twins.items()}
    earlier: dict[Input, Entry] = {}
    # The very file has the first claim on an entry, before any copy of it.
    for itself in (True, False):
        for source, stamp in files.items():
            for entry in missing[stamp.digest] if source not in earlier else []:
                path = Path(entry.video.id)
                if is_same_file(entry.origin, stamp.origin) if itself else disks.has_left(path, entry.origin):
                    missing[stamp.digest].remove(entry)
                    earlier[source] = entry
                    break
    return earlier


def _is_missing(entry: Entry) -> bool:
    return not entry.named and entry.video.id == entry.video.location and not os.path.lexists(entry.video.id)
