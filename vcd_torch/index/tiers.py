"""Chooses the shards to rewrite. Small ones are merged as they pile up, which keeps their number logarithmic."""

import math
from collections import defaultdict
from collections.abc import Sequence

from vcd_torch.index.catalogue import ShardFile

_MERGE_COUNT = 4
_SMALLEST_TIER_BYTES = 1 << 22
# Larger shards are left alone, which bounds the memory and time of a merge.
_FULL_BYTES = 1 << 26
_MOST_WASTE = 0.2


def due_for_rewriting(files: Sequence[ShardFile], no_waste: bool) -> list[ShardFile]:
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
