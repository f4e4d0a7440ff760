"""Tells which videos an index has not seen yet, and makes its entries follow files that have moved."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry
from vcd_torch.index.disks import Disks, is_same_file
from vcd_torch.index.faults import CannotWrite
from vcd_torch.index.store import Store
from vcd_torch.jobs.stamps import SAMPLED_BYTES, Stamp, take_stamps
from vcd_torch.results import Additions
from vcd_torch.sources.inputs import Input


def check_ids(inputs: Sequence[Input]) -> None:
    if not all(source.stored_id for source in inputs):
        raise VcdError('a video in memory needs an id to be stored under: give {"some id": video}')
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
