"""Rewrites shards. Small ones are merged as they pile up, which keeps their number logarithmic."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from vcd_torch.index.catalogue import Catalogue, Entry, ShardFile
from vcd_torch.index.faults import CannotWrite, named_errors
from vcd_torch.index.storage import Storage

_MERGE_COUNT = 4
_SMALLEST_TIER_BYTES = 1 << 22
# Larger shards are left alone, which bounds the memory and time of a merge.
_FULL_BYTES = 1 << 26
_MOST_WASTE = 0.2


def needs_compaction(storage: Storage) -> bool:
    with storage.catalogue() as catalogue:
        files = catalogue.shards()
        return len(storage.saved()) > len(files) or bool(_due_for_rewriting(files, no_waste=False))


def compact(storage: Storage, thoroughly: bool = False) -> None:
    """Merge small shards, and rewrite those that hold removed videos: many, or if `thoroughly` any."""
    # The change itself is safe by now, and a full disk is no reason to say otherwise.
    with suppress(CannotWrite):
        while _compact_once(storage, thoroughly):
            pass
        if thoroughly:
            with named_errors(str(storage)):
                storage.shrink_catalogue()


def _compact_once(storage: Storage, thoroughly: bool) -> bool:
    with storage.catalogue(write=True) as catalogue:
        storage.sweep(catalogue)
        if due := _due_for_rewriting(catalogue.shards(), thoroughly):
            _rewrite(storage, catalogue, due)
        return bool(due)


def _rewrite(storage: Storage, catalogue: Catalogue, files: Sequence[ShardFile]) -> None:
    from vcd_torch.index.shard import Shard

    shards: list[Shard] = []
    entries: list[Entry] = []
    for file in files:
        if live := catalogue.entries_in(file):
            shards.append(storage.load(file).keep(list(live)))
            entries += live.values()
        catalogue.drop_shard(file.name)
    if shards:
        storage.enter(catalogue, Shard.merge(shards), entries)


def _due_for_rewriting(files: Sequence[ShardFile], no_waste: bool) -> list[ShardFile]:
    """Those that should become one shard next."""
    wasteful = [file for file in files if file.live < file.slots * (1 if no_waste else 1 - _MOST_WASTE)]
    if wasteful:
        # The emptiest first: it needs the least room on the disk, and makes the most.
        return [min(wasteful, key=lambda file: file.size * file.live / max(file.slots, 1))]
    tiers = defaultdict(list)
    for file in files:
        if 0 < file.size < _FULL_BYTES:
            tiers[max(-1, math.floor(math.log(file.size / _SMALLEST_TIER_BYTES, _MERGE_COUNT)))].append(file)
    return next((tier[:_MERGE_COUNT] for tier in tiers.values() if len(tier) >= _MERGE_COUNT), [])
