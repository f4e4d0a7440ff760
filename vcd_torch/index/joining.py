"""Several indexes that are searched as one, without being merged."""

import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from vcd_torch.index.catalogue import IndexConfig, Labels
from vcd_torch.index.merging import common_index_config
from vcd_torch.index.store import Store

if TYPE_CHECKING:
    from vcd_torch.index.snapshot import Snapshot


class Joined:
    """Of videos with one id the last counts, as in a merge."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores = stores
        self._latest: tuple[list[Snapshot], Snapshot] | None = None

    def __str__(self) -> str:
        return " with ".join(map(str, self.stores))

    def __reduce__(self) -> tuple[type, tuple[Sequence[Store]]]:
        return Joined, (self.stores,)

    def index_config(self) -> IndexConfig:
        return common_index_config(self.stores)

    def snapshot(self) -> "Snapshot":
        """The same object for as long as all of them stay the same."""
        parts = [store.snapshot() for store in self.stores]
        if len(parts) == 1:
            return parts[0]
        if (latest := self._latest) is None or latest[0] != parts:
            latest = self._latest = parts, _joined(parts)
        return latest[1]

    def labels(self, ids: Collection[str]) -> dict[str, Labels] | None:
        """Of those that have any. `None` if no index keeps labels."""
        labels = None
        for store in self.stores:
            with store.catalogue() as catalogue:
                if catalogue.has_labels:
                    labels = (labels or {}) | catalogue.labels(ids)
        return labels


def _joined(parts: Sequence["Snapshot"]) -> "Snapshot":
    from vcd_torch.index.snapshot import Snapshot

    last = {video.id: video for part in parts for video in part.videos}
    if hidden := [one.id for part in parts for one in part.videos if one.digest != last[one.id].digest]:
        message = "%d ids stand for other videos in different indexes, such as %r; only the last of each is searched"
        logging.getLogger("vcd_torch").warning(message, len(hidden), hidden[0])
    shards = [
        (shard, {slot: video for slot, video in videos.items() if last[video.id] is video})
        for part in parts
        for shard, videos in part.shards
    ]
    return Snapshot([(shard, videos) for shard, videos in shards if videos])
