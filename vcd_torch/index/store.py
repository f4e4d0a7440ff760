"""What an index does, wherever it is kept. Only the methods that touch fingerprints import torch."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from vcd_torch.index.catalogue import Entry, IndexConfig, Labels, ShardFile
from vcd_torch.index.compaction import compact, needs_compaction
from vcd_torch.index.faults import DamagedIndex
from vcd_torch.index.storage import Storage
from vcd_torch.results import Video

if TYPE_CHECKING:
    from vcd_torch.index.shard import Shard, Tensors
    from vcd_torch.index.snapshot import Snapshot

# Up to this size an index is read and checked whole when it is opened.
SMALL_BYTES = 1 << 26


class Store(Storage):
    """Safe to use from several threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shards: dict[str, tuple[Hashable, Shard]] = {}
        self._rows: dict[ShardFile, dict[int, Video]] = {}
        self._snapshot: tuple[object, Snapshot] | None = None

    def index_config(self) -> IndexConfig:
        with self.catalogue() as catalogue:
            return catalogue.index_config()

    def videos(self) -> list[Video]:
        with self.catalogue() as catalogue:
            return catalogue.videos()

    def size_bytes(self) -> int:
        with self.catalogue() as catalogue:
            return catalogue.size_bytes() + sum(file.size for file in catalogue.shards())

    def snapshot(self) -> "Snapshot":
        """What the index holds now: the same object for as long as that stays the same."""
        from vcd_torch.index.snapshot import Snapshot

        with self._lock, self.catalogue() as catalogue:
            shards = self._open(files := catalogue.shards())
            state = [(file, self._shards[file.name][0]) for file in files]
            if self._snapshot is None or self._snapshot[0] != state:
                catalogue.check_count(files)
                self._rows = {file: self._rows.get(file) or _videos(catalogue.entries_in(file)) for file in files}
                self._snapshot = state, Snapshot(list(zip(shards, self._rows.values(), strict=True)))
            return self._snapshot[1]

    def add(self, entries: Sequence[tuple[Video, "Tensors"]]) -> None:
        """Entries replace earlier ones with their ids."""
        self.add_entries([(Entry(video), fingerprint) for video, fingerprint in entries])

    def add_entries(self, entries: Sequence[tuple[Entry, "Tensors"]], labels: Mapping[str, Labels] = {}) -> None:
        from vcd_torch.index.shard import Shard

        if entries:
            shard = Shard.of_videos(fingerprint for _, fingerprint in entries)
            self.add_shard(shard, [entry for entry, _ in entries], labels)

    def add_shard(self, shard: "Shard", entries: Sequence[Entry], labels: Mapping[str, Labels] = {}) -> None:
        """An id that is not in `labels` keeps those that it has."""
        with self.catalogue(write=True) as catalogue:
            self.sweep(catalogue)  # what an interrupted run left may fill the disk
            self.enter(catalogue, shard, entries)
            catalogue.set_labels(labels)
        compact(self)

    def admit_sound(self, codebook: bytes) -> None:
        """From now on it holds sound too. A codebook that it has already stays."""
        if codebook and not self.index_config().sound:
            with self.catalogue(write=True) as catalogue:
                catalogue.admit_sound(codebook)

    def without_sound(self) -> set[str]:
        """The ids of the videos whose sound has not been read."""
        shards = self.snapshot().shards
        return {video.id for shard, videos in shards for slot, video in videos.items() if not shard.has_sound(slot)}

    def add_sound(self, entries: Sequence[tuple[Entry, "Tensors"]]) -> None:
        """Joins sound to the stored pictures of entries, unless another writer has replaced them meanwhile."""
        from vcd_torch.index.shard import PICTURES, SOUND, Shard

        if not entries:
            return
        with self.catalogue(write=True) as catalogue:
            self.sweep(catalogue)
            by_shard: dict[str, dict[int, tuple[Entry, Tensors]]] = defaultdict(dict)
            for entry, fingerprint in entries:
                old, place = catalogue.entry(entry.video.id), catalogue.place_of(entry.video.id)
                if old and place and _stamp_of(old) == _stamp_of(entry):
                    by_shard[place[0]][place[1]] = entry, fingerprint
            for file in catalogue.shards():
                if own := dict(sorted(by_shard[file.name].items())):
                    pictures = self.load(file).keep(list(own)).section(PICTURES)
                    sound = Shard.of_videos(fingerprint for _, fingerprint in own.values()).section(SOUND)
                    shard = Shard.of_sections({PICTURES: pictures, SOUND: sound})
                    self.enter(catalogue, shard, [entry for entry, _ in own.values()])
        compact(self)

    def contents(self) -> list[tuple["Shard", dict[int, Entry]]]:
        """Each shard, and its entries by slot."""
        with self.catalogue() as catalogue:
            catalogue.check_count(files := catalogue.shards())
            return [(self.load(file), catalogue.entries_in(file)) for file in files]

    def move_if_same(self, video_id: str, entry: Entry, fingerprint: "Tensors") -> bool:
        """If exactly this fingerprint is stored under the id, give it the entry."""
        from vcd_torch.index.shard import Shard

        with self.catalogue(write=True) as catalogue:
            if not ((old := catalogue.entry(video_id)) and (place := catalogue.place_of(video_id))):
                return False
            shards = [self.load(file).keep([place[1]]) for file in catalogue.shards() if file.name == place[0]]
            return any(map(Shard.of_videos([fingerprint]).equals, shards)) and catalogue.amend(old, entry)

    def remove(self, ids: Iterable[str]) -> None:
        """Their space is freed at once, if the disk has room for rewriting their shards."""
        with self.catalogue(write=True) as catalogue:
            for video_id in ids:
                catalogue.drop_video(video_id)
                catalogue.set_labels({video_id: {}})
        self._compact_thoroughly()

    def finish_compaction(self) -> None:
        """What an interrupted writer left undone. Writes nothing if there is none."""
        if needs_compaction(self):
            compact(self)

    def check(self, fully: bool = True) -> None:
        """Raises `DamagedIndex`. Unless `fully`, it reads no more of the shards than opening the index does."""
        if not fully:
            with self._lock, self.catalogue() as catalogue:
                self._open(catalogue.shards())
            return
        with self.catalogue() as catalogue:
            catalogue.index_config()
            catalogue.labels(video.id for video in catalogue.videos())
            catalogue.check_structure()
        contents = self.contents()
        while contents:
            contents.pop()[0].check()

    def repair(self) -> list[str]:
        """Drop what is damaged, and return the ids of the videos that were in it."""
        with self.catalogue(write=True) as catalogue:
            catalogue.index_config()
            damaged = []
            for file in catalogue.shards():
                try:
                    self.load(file).check()
                except DamagedIndex:
                    damaged.append(file.name)
            lost = catalogue.mend(damaged)
        if lost:
            self._compact_thoroughly()
        else:
            compact(self)
        return lost

    def _open(self, files: Sequence[ShardFile]) -> list["Shard"]:
        small = sum(file.size for file in files) <= SMALL_BYTES
        opened = {}
        for file in files:
            stamp, known = self._stamp(file), self._shards.get(file.name)
            opened[file.name] = known if known and known[0] == stamp else (stamp, self.load(file, whole=small))
        self._shards = opened
        return [shard for _, shard in opened.values()]

    def _compact_thoroughly(self) -> None:
        compact(self, thoroughly=True)
        with self._lock:  # a deleted file keeps its space for as long as it is mapped
            self._shards, self._rows, self._snapshot = {}, {}, None


def _stamp_of(entry: Entry) -> tuple[int, int, bytes]:
    return entry.video.size, entry.video.modified_ns, entry.video.digest


def _videos(entries: Mapping[int, Entry]) -> dict[int, Video]:
    return {slot: entry.video for slot, entry in entries.items()}
