"""The SQLite file that says what an index holds. A change counts once its transaction here commits."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.results import Video

FORMAT_VERSION = 1
CATALOGUE_NAME = "catalogue.sqlite"
_APPLICATION_ID = int.from_bytes(b"vcdt")
_LOCK_WAIT_SECONDS = 600
_SCHEMA = """
CREATE TABLE recipe (method TEXT NOT NULL, settings TEXT NOT NULL, codebook BLOB NOT NULL);
CREATE TABLE shards (name TEXT PRIMARY KEY, size INTEGER NOT NULL, crc32 INTEGER NOT NULL, slots INTEGER NOT NULL);
CREATE TABLE videos (
    id BLOB PRIMARY KEY, duration REAL NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    size INTEGER NOT NULL, modified_ns INTEGER NOT NULL, digest BLOB NOT NULL, damage TEXT,
    shard TEXT NOT NULL REFERENCES shards, slot INTEGER NOT NULL
);
CREATE INDEX videos_by_shard ON videos (shard, slot)
"""


class Recipe(NamedTuple):
    """All that is needed to describe a video as the stored ones were."""

    method: str
    settings: dict[str, Any]
    codebook: bytes
    """The content of a safetensors file."""


class ShardFile(NamedTuple):
    name: str
    size: int
    crc32: int
    slots: int
    """Videos written to it, removed ones included."""


_VIDEO_COLUMNS = ", ".join(Video._fields[:-1])


class Catalogue:
    """One transaction. Ids are stored as bytes, since a file name need not be valid text."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def recipe(self) -> Recipe:
        method, settings, codebook = self._execute("SELECT * FROM recipe").fetchone()
        return Recipe(method, json.loads(settings), codebook)

    def shards(self) -> list[ShardFile]:
        return [ShardFile(*row) for row in self._execute("SELECT * FROM shards ORDER BY rowid")]

    def videos(self) -> list[Video]:
        rows = self._execute(f"SELECT {_VIDEO_COLUMNS} FROM videos ORDER BY id")
        return [
            Video(os.fsdecode(video_id), *rest)._replace(location=os.fsdecode(video_id)) for video_id, *rest in rows
        ]

    def videos_by_slot(self, shard: str) -> dict[int, Video]:
        rows = self._execute(f"SELECT slot, {_VIDEO_COLUMNS} FROM videos WHERE shard = ? ORDER BY slot", [shard])
        return {
            slot: Video(os.fsdecode(video_id), *rest)._replace(location=os.fsdecode(video_id))
            for slot, video_id, *rest in rows
        }

    def count_in(self, shard: str) -> int:
        return self._execute("SELECT count(*) FROM videos WHERE shard = ?", [shard]).fetchone()[0]

    def add_shard(self, shard: ShardFile, videos: Iterable[Video]) -> None:
        """The videos fill the slots in order, and replace any earlier entries with their ids."""
        self._execute("INSERT INTO shards VALUES (?, ?, ?, ?)", shard)
        for slot, video in enumerate(videos):
            row = (os.fsencode(video.id), *video[1:-1], shard.name, slot)
            self._execute(f"INSERT OR REPLACE INTO videos VALUES ({', '.join('?' * len(row))})", row)

    def drop_shard(self, name: str) -> None:
        self._execute("DELETE FROM shards WHERE name = ?", [name])

    def drop_video(self, video_id: str) -> None:
        self._execute("DELETE FROM videos WHERE id = ?", [os.fsencode(video_id)])

    def move_video(self, old_id: str, new_id: str, modified_ns: int) -> None:
        self._execute(
            "UPDATE OR REPLACE videos SET id = ?, modified_ns = ? WHERE id = ?",
            [os.fsencode(new_id), modified_ns, os.fsencode(old_id)],
        )


def holds_index(folder: Path) -> bool:
    """False also where creating one was interrupted."""
    if not (folder / CATALOGUE_NAME).is_file():
        return False
    with _transaction(folder, "BEGIN") as connection:
        return not _is_blank(connection)


def check_vacant(folder: Path) -> None:
    """Refuse to make an index among someone's other files."""
    ours = (".", CATALOGUE_NAME, "lost+found")
    if folder.exists() and not (folder.is_dir() and all(entry.name.startswith(ours) for entry in folder.iterdir())):
        raise VcdError(f"{folder} exists and is not an index; choose a new or empty folder")


def create_catalogue(folder: Path, recipe: Recipe) -> None:
    """Does nothing if another writer has just created it."""
    folder.mkdir(parents=True, exist_ok=True)
    with _transaction(folder, "BEGIN IMMEDIATE") as connection:
        if _is_blank(connection):
            for statement in _SCHEMA.split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            row = recipe.method, json.dumps(recipe.settings), recipe.codebook
            connection.execute("INSERT INTO recipe VALUES (?, ?, ?)", row)


@contextmanager
def open_catalogue(folder: Path, write: bool = False) -> Iterator[Catalogue]:
    """Writers take turns. No write commits while a reader is inside, so the shards that it sees are still there."""
    if not holds_index(folder):
        raise VcdError(f"there is no index at {folder}; make one with `vcd index VIDEOS --index {folder}`")
    with _transaction(folder, "BEGIN IMMEDIATE" if write else "BEGIN") as connection:
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise VcdError(f"{folder} is not an index: its {CATALOGUE_NAME} belongs to another program")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise VcdError(f"the index at {folder} has the newer format {version}; upgrade vcd-torch to open it")
        yield Catalogue(connection)


def _is_blank(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]


@contextmanager
def _transaction(folder: Path, begin: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(folder / CATALOGUE_NAME, _LOCK_WAIT_SECONDS, isolation_level=None)) as connection:
            connection.execute(begin)
            yield connection
            connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise VcdError(f"cannot use the index at {folder}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise VcdError(f"the index at {folder} is damaged ({error}); restore it or index again") from None
