"""The SQLite tables that say what an index holds. A change counts once its transaction here commits."""

import json
import math
import os
import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from vcd_torch.errors import VcdError
from vcd_torch.index.faults import DamagedRows
from vcd_torch.index.schema import FORMAT_WITH_SOUND, checksum, create_labels_table, create_sound_table, create_tables
from vcd_torch.results import Video

Labels = dict[str, Any]
"""What a user wants to keep with a video, as a JSON object."""
MOST_LABEL_BYTES, _MOST_LABEL_LEVELS = 1 << 16, 16


class IndexConfig(NamedTuple):
    """All that is needed to describe a video as the stored ones were."""

    method: str
    settings: dict[str, Any]
    codebook: bytes
    """The content of a safetensors file."""
    sound: bytes = b""
    """The codebook for sound likewise, if the index holds sound."""

    def uses_sound(self, asked: bool | None) -> bool:
        """Given what the user has asked for, if anything."""
        return bool(self.sound) and asked is not False


class ShardFile(NamedTuple):
    name: str
    size: int
    block_size: int
    checksums: bytes
    """The CRC-32 of each block, little-endian."""
    slots: int
    """Videos written to it, removed ones included."""
    live: int = 0
    ledger: int = 0
    """The sum of the checksums of its videos' rows: it shows a lost row, and changes whenever one does."""


class Entry(NamedTuple):
    video: Video
    named: bool = False
    """Whether the user chose its id."""
    origin: bytes = b""
    """Which file on which disk it was: see `disks.py`."""


class Catalogue:
    """One transaction. Ids are stored as bytes, since a file name need not be valid text."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._execute = connection, connection.execute
        self._locations: list[tuple[bytes, bytes]] | None = None
        """Sorted, each with its id. The format has no index of them, and a scan for each lookup would be slow."""

    def create(self, index_config: IndexConfig) -> None:
        create_tables(self._connection)
        row = index_config.method, json.dumps(index_config.settings), index_config.codebook
        self._execute("INSERT INTO recipe VALUES (?, ?, ?, ?)", (*row, checksum(*row)))
        self.admit_sound(index_config.sound)

    def admit_sound(self, codebook: bytes) -> None:
        """Does nothing if it has a codebook for sound already, or is given none."""
        if codebook and self.format() < FORMAT_WITH_SOUND:
            create_sound_table(self._connection)
            self._execute("INSERT INTO sound VALUES (?, ?)", (codebook, checksum(codebook)))

    def format(self) -> int:
        return self._number("PRAGMA user_version")

    def size_bytes(self) -> int:
        return self._number("PRAGMA page_count") * self._number("PRAGMA page_size")

    def index_config(self) -> IndexConfig:
        row = self._execute("SELECT * FROM recipe").fetchone()
        has_sound = self.format() == FORMAT_WITH_SOUND
        sound = self._execute("SELECT * FROM sound").fetchone() if has_sound else (b"", checksum(b""))
        if not all(one and _is_intact(one) for one in (row, sound)):
            raise sqlite3.DatabaseError("its settings or codebook have changed")
        return IndexConfig(row[0], json.loads(row[1]), row[2], sound[0])

    def shards(self) -> list[ShardFile]:
        try:
            return msgspec.convert(self._execute("SELECT * FROM shards").fetchall(), list[ShardFile])
        except msgspec.ValidationError:
            raise sqlite3.DatabaseError("its list of shards has changed") from None

    def videos(self) -> list[Video]:
        rows = self._execute("SELECT * FROM videos").fetchall()
        _check_rows(rows, sum(file.ledger for file in self.shards()))
        return [_entry(row).video for row in sorted(rows)]

    def entries_in(self, shard: ShardFile) -> dict[int, Entry]:
        """By slot."""
        rows = self._execute("SELECT * FROM videos WHERE shard = ? ORDER BY slot", [shard.name]).fetchall()
        _check_rows(rows, shard.ledger)
        return {row[-2]: _entry(row) for row in rows}

    def entry(self, video_id: str) -> Entry | None:
        row = self._row(video_id)
        return _entry(row) if row else None

    def labels(self, ids: Iterable[str]) -> dict[str, Labels]:
        """Of those that have any."""
        query = "SELECT * FROM labels WHERE id = ?"
        rows = [row for one in ids if self.has_labels for row in self._execute(query, [os.fsencode(one)])]
        _check_rows(rows)
        return {os.fsdecode(row[0]): json.loads(row[1]) for row in rows}

    def set_labels(self, labels: Mapping[str, Labels]) -> None:
        """By id, in place of earlier ones."""
        for video_id, own in labels.items():
            row = os.fsencode(video_id), encode_labels(own)
            if own:
                create_labels_table(self._connection)
                self.has_labels = True
                self._execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", (*row, checksum(*row)))
            elif self.has_labels:
                self._execute("DELETE FROM labels WHERE id = ?", row[:1])

    def entries_with(self, digest: bytes) -> list[Entry]:
        rows = self._execute("SELECT * FROM videos WHERE digest = ?", [digest]).fetchall()
        _check_rows(rows)
        return list(map(_entry, rows))

    def ids_at(self, location: str, prefix: str) -> list[str]:
        """Of the videos that were read from this location, or from below the prefix, which ends in a separator."""
        if self._locations is None:
            query = "SELECT CAST(coalesce(location, id, '') AS BLOB), CAST(coalesce(id, '') AS BLOB) FROM videos"
            self._locations = sorted(self._execute(query))
        locations, exact, start = self._locations, os.fsencode(location), os.fsencode(prefix)

        def span(first: bytes, beyond: bytes) -> list[tuple[bytes, bytes]]:
            return locations[bisect_left(locations, (first,)) : bisect_left(locations, (beyond,))]

        found = span(exact, exact + b"\0") + span(start, start[:-1] + bytes([start[-1] + 1]))
        return [name for name in dict.fromkeys(os.fsdecode(name) for _, name in found) if self._row(name)]

    def place_of(self, video_id: str) -> tuple[str, int] | None:
        """Its shard and slot."""
        row = self._row(video_id)
        return (row[-3], row[-2]) if row else None

    def refers_to(self, shard: str) -> bool:
        return bool(self._execute("SELECT 1 FROM videos WHERE shard = ?", [shard]).fetchone())

    def check_count(self, shards: Iterable[ShardFile]) -> None:
        """Shows a shard whose own row is lost."""
        if self._number("SELECT count(*) FROM videos") != sum(file.live for file in shards):
            raise DamagedRows("rows of its catalogue are missing")

    def check_structure(self) -> None:
        if self._execute("PRAGMA main.integrity_check(1)").fetchone()[0] != "ok":
            raise DamagedRows("the tables of its catalogue disagree")

    def add_shard(self, shard: ShardFile, entries: Iterable[Entry]) -> None:
        """The entries fill the slots in order, and replace any earlier ones with their ids."""
        self._execute("INSERT INTO shards VALUES (?, ?, ?, ?, ?, ?, ?)", shard)
        for slot, entry in enumerate(entries):
            self._put(entry, shard.name, slot)

    def drop_shard(self, name: str) -> None:
        self._execute("DELETE FROM videos WHERE shard = ?", [name])
        self._execute("DELETE FROM shards WHERE name = ?", [name])

    def drop_video(self, video_id: str) -> None:
        if row := self._row(video_id):
            self._execute("DELETE FROM videos WHERE id = ?", row[:1])
            self._execute("UPDATE shards SET live = live - 1, ledger = ledger - ? WHERE name = ?", [row[-1], row[-3]])

    def amend(self, old: Entry, new: Entry) -> bool:
        """Give a stored fingerprint another entry. False if `old` is no longer what is stored."""
        if not (row := self._row(old.video.id)) or _entry(row) != old:
            return False
        self.drop_video(old.video.id)
        self._put(new, row[-3], row[-2])
        if new.video.id != old.video.id and (labels := self.labels([old.video.id])):
            self.set_labels({old.video.id: {}, new.video.id: labels[old.video.id]})
        return True

    def mend(self, lost_shards: Iterable[str]) -> list[str]:
        """Keep the intact rows of the other shards. Returns the ids of the rest, as far as they can be read."""
        files = {file.name: file for file in self.shards()}
        for name in lost_shards:
            del files[name]
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        rows = self._execute("SELECT * FROM videos NOT INDEXED").fetchall()
        self._execute("DELETE FROM videos")
        self._execute("DELETE FROM shards")
        for file in files.values():
            self.add_shard(file._replace(live=0, ledger=0), [])
        lost = []
        for row in rows:
            if _is_intact(row) and row[-3] in files:
                self._put(_entry(row), row[-3], row[-2])
            else:
                lost.append(os.fsdecode(row[0]) if isinstance(row[0], bytes) else "?")
        for place, *row in self._execute("SELECT rowid, * FROM labels").fetchall() if self.has_labels else []:
            if not _is_intact(tuple(row)):
                self._execute("DELETE FROM labels WHERE rowid = ?", [place])
        return sorted(lost)

    @cached_property
    def has_labels(self) -> bool:
        return bool(self._number("SELECT count(*) FROM sqlite_master WHERE name = 'labels'"))

    def _put(self, entry: Entry, shard: str, slot: int) -> None:
        video, self._locations = entry.video, None
        self.drop_video(video.id)
        location = None if video.location == video.id else os.fsencode(video.location)
        # In the types that SQLite gives back, since the checksum depends on them.
        numbers = map(int, (video.width, video.height, video.size, video.modified_ns))
        facts = (os.fsencode(video.id), float(video.duration), *numbers, video.digest, video.damage, location)
        row = (*facts, int(entry.named), entry.origin, shard, slot)
        self._execute(f"INSERT INTO videos VALUES ({'?, ' * len(row)}?)", (*row, check := checksum(*row)))
        self._execute("UPDATE shards SET live = live + 1, ledger = ledger + ? WHERE name = ?", [check, shard])

    def _row(self, video_id: str) -> Any:
        rows = self._execute("SELECT * FROM videos WHERE id = ?", [os.fsencode(video_id)]).fetchall()
        _check_rows(rows)
        return rows[0] if rows else None

    def _number(self, query: str) -> int:
        return self._execute(query).fetchone()[0]


def encode_labels(labels: Labels) -> str:
    """Refuses what would not be read back as it is."""
    if not (isinstance(labels, dict) and _is_plain(labels, _MOST_LABEL_LEVELS)):
        raise VcdError(f"labels must be a JSON object of plain values, at most {_MOST_LABEL_LEVELS} levels deep")
    if len(text := json.dumps(labels, separators=(",", ":"))) > MOST_LABEL_BYTES:
        raise VcdError(f"the labels of a video may have at most {MOST_LABEL_BYTES:,} bytes")
    return text


def _is_plain(value: object, levels: int) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) for key in value) and _is_plain(list(value.values()), levels)
    if isinstance(value, list):
        return levels > 0 and all(_is_plain(part, levels - 1) for part in value)
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


def _is_intact(row: tuple[Any, ...]) -> bool:
    return checksum(*row[:-1]) == row[-1]


def _check_rows(rows: list[Any], ledger: int | None = None) -> None:
    if not all(map(_is_intact, rows)) or ledger not in (None, sum(row[-1] for row in rows)):
        raise DamagedRows("rows of its catalogue have changed")


def _entry(row: Any) -> Entry:
    video_id = os.fsdecode(row[0])
    location = video_id if row[8] is None else os.fsdecode(row[8])
    return Entry(Video._make((video_id, *row[1:8], location)), bool(row[9]), row[10])
