"""A fixed set of fingerprints to search in: what an index held when it was opened, or videos just described."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from vcd_torch.devices import CPU, free_memory, upload
from vcd_torch.index.postings import Cells, Nearby, in_ranges
from vcd_torch.index.remote_shard import look_up_elsewhere
from vcd_torch.index.shard import KEY, OFFSETS, PICTURES, POSTINGS, ROW, SOUND, Shard, Tensors, find_postings
from vcd_torch.results import Video


@dataclass(frozen=True)
class Hits:
    """The postings that a lookup found, all of shape (M, ...)."""

    probe: Tensor
    """Which of the looked-up ranges it lies in."""
    video: Tensor
    row: Tensor
    columns: Tensors
    """The key and any other columns, without the prefix `postings.`."""

    def only(self, kept: Tensor) -> "Hits":
        """For a (M,) mask."""
        at = kept.nonzero()[:, 0]
        return Hits(self.probe[at], self.video[at], self.row[at], {name: own[at] for name, own in self.columns.items()})


class Snapshot:
    """Videos are numbered by their position in `videos`. Safe to search from several threads."""

    def __init__(self, shards: Sequence[tuple[Shard, Mapping[int, Video]]]) -> None:
        """Each shard comes with its videos by slot; a slot that is left out was removed."""
        self.shards = shards
        self.videos = [video for _, videos in shards for video in videos.values()]
        self._places = [(shard, slot) for shard, videos in shards for slot in videos]
        self._shards: list[tuple[Shard, Tensor]] = []
        first = 0
        for shard, videos in shards:
            numbers = torch.full((len(shard),), -1)
            numbers[list(videos)] = torch.arange(first, first + len(videos))
            self._shards.append((shard, numbers))
            first += len(videos)
        self.postings = sum(len(shard.tensors.get(KEY, ())) for shard, _ in shards)
        self._cache: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def in_memory(cls, entries: Iterable[tuple[Video, Tensors]]) -> "Snapshot":
        entries = list(entries)
        if not entries:
            return cls([])
        shard = Shard.of_videos(fingerprint for _, fingerprint in entries)
        return cls([(shard, dict(enumerate(video for video, _ in entries)))])

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each video's number, by its id."""
        return {video.id: number for number, video in enumerate(self.videos)}

    @cached_property
    def sound(self) -> "Snapshot":
        """The section of that name, with the same videos under the same numbers."""
        return Snapshot(
            [(shard.section(SOUND) or _without_tensors(len(shard)), videos) for shard, videos in self.shards]
        )

    def pictures(self) -> tuple["Snapshot", Sequence[int]]:
        """Without the audio files, which methods for pictures do not expect; and its videos' numbers here."""

        def leave_out() -> tuple[Snapshot | None, Sequence[int]]:
            numbers = [number for number, video in enumerate(self.videos) if video.has_pictures]
            if len(numbers) == len(self.videos):
                return None, range(len(numbers))
            parts = [
                (part, {slot: video for slot, video in videos.items() if video.has_pictures})
                for shard, videos in self.shards
                if (part := shard.section(PICTURES))
            ]
            return Snapshot(parts), numbers

        snapshot, numbers = self.cached("pictures", leave_out)
        return snapshot or self, numbers

    def holds(self, video: int, name: str) -> bool:
        shard, slot = self._places[video]
        return shard.holds(name, slot)

    def only(self, number: int, video: Video) -> "Snapshot":
        """A library of one fingerprint, which it calls `video`."""
        shard, slot = self._places[number]
        return Snapshot([(shard.keep([slot]), {0: video})])

    def compacted(self) -> "Snapshot":
        """The same videos under the same numbers, copied into one shard in memory."""

        def compact() -> Snapshot:
            shard = Shard.merge([shard.keep(list(videos)) for shard, videos in self.shards])
            return Snapshot([(shard, dict(enumerate(self.videos)))])

        return (
            self
            if [len(shard) for shard, _ in self.shards] == [len(self.videos)]
            else self.cached("compacted", compact)
        )

    def tensor(self, video: int, name: str) -> Tensor:
        """One video's tensor, on the CPU. Slice it before moving it: only what is touched is read from disk."""
        shard, slot = self._places[video]
        return shard.part(name, slot)

    def joined(self, name: str, device: torch.device) -> tuple[Tensor, Tensor]:
        """A tensor of all videos end to end, and (V + 1,) where each begins: for methods that scan everything."""

        def join() -> tuple[Tensor, Tensor]:
            parts = [shard.part(name, slot) for shard, slot in self._places]
            return torch.cat(parts).to(device), torch.tensor([0, *map(len, parts)], device=device).cumsum(0)

        return self.cached(("joined", name, device), join)

    def cached[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Keep something derived from the whole library for later queries."""
        with self._lock:
            if key not in self._cache:
                self._cache[key] = compute()
            return self._cache[key]

    def placed[Value](
        self, key: Hashable, device: torch.device, size: Callable[[], int], build: Callable[[torch.device], Value]
    ) -> Value:
        """As `cached`, for about `size()` bytes: built on the device while that has room, and otherwise on the CPU."""

        def place() -> Value:
            if device.type == "cuda":
                # The other half is for decoding and for the queries. What an earlier snapshot uploaded is not free.
                uploaded = sum(shard.bytes_on(device) for shard, _ in self.shards)
                room = self.cached(("room", device), lambda: (free_memory(device) + uploaded) // 2) - size()
                if room >= 0:
                    with suppress(torch.OutOfMemoryError):
                        value, self._cache["room", device] = build(device), room
                        return value
            return build(CPU)

        return self.cached(("placed", key, device), place)

    def lookup(self, low: Tensor, high: Tensor) -> Hits:
        """The postings with `low <= key < high`, for (P,) ranges."""
        return self._hits(lambda keys: in_ranges(keys, low.to(keys.device), high.to(keys.device)), low.device)

    def nearby(self, nearby: Nearby | Cells) -> Hits:
        elsewhere = look_up_elsewhere((shard for shard, _ in self.shards), nearby)
        return self._hits(nearby.find, nearby.keys.device, elsewhere)

    def _hits(
        self, find: Callable[[Tensor], tuple[Tensor, Tensor]], device: torch.device, known: Mapping[int, Tensors] = {}
    ) -> Hits:
        """A shard that did not fit on the device is searched where it lies. Those of some shards are `known`."""
        found = []
        for position in (at for at, (shard, _) in enumerate(self._shards) if KEY in shard.tensors):
            if position in known:
                hit, numbers = known[position], self._shards[position][1]
            else:
                columns, row_offsets, numbers = self._postings(position, device)
                hit = find_postings(columns, row_offsets, find)
            hit["video"] = numbers[hit.pop("slot")]
            found.append({name: upload(column, device) for name, column in hit.items()})
        joined = {name: torch.cat([hit[name] for hit in found]) for name in found[0]}
        hits = Hits(joined.pop("probe"), joined.pop("video"), joined.pop("row"), joined)
        has_removed = len(self.videos) < sum(len(numbers) for _, numbers in self._shards)
        return hits.only(hits.video >= 0) if has_removed else hits

    def _postings(self, position: int, device: torch.device) -> tuple[Tensors, Tensor, Tensor]:
        shard, numbers = self._shards[position]
        columns = {name: data for name, data in shard.tensors.items() if name.startswith(POSTINGS)}

        def move(place: torch.device) -> tuple[Tensors, Tensor, Tensor]:
            return shard.postings(place), shard.offsets(ROW).to(place), numbers.to(place)

        return self.placed(("postings", position), device, lambda: sum(data.nbytes for data in columns.values()), move)


def _without_tensors(count: int) -> Shard:
    return Shard({OFFSETS + ROW: torch.zeros(count + 1, dtype=torch.long)})
