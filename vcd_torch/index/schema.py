"""The tables of a catalogue, and the way from each released format to the present one."""

import sqlite3
import zlib

import msgspec

FORMAT_VERSION = 2
FORMAT_WITH_SOUND = 3
"""Only an index that holds sound has it, so earlier releases go on opening the others."""
APPLICATION_ID = int.from_bytes(b"vcdt")

_TABLES = {
    "recipe": "method TEXT NOT NULL, settings TEXT NOT NULL, codebook BLOB NOT NULL, checksum INTEGER NOT NULL",
    "shards": """
        name TEXT PRIMARY KEY, size INTEGER NOT NULL, block_size INTEGER NOT NULL, checksums BLOB NOT NULL,
        slots INTEGER NOT NULL, live INTEGER NOT NULL, ledger INTEGER NOT NULL""",
    "videos": """
        id BLOB PRIMARY KEY, duration REAL NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
        size INTEGER NOT NULL, modified_ns INTEGER NOT NULL, digest BLOB NOT NULL, damage TEXT,
        location BLOB, named INTEGER NOT NULL, origin BLOB NOT NULL,
        shard TEXT NOT NULL, slot INTEGER NOT NULL, checksum INTEGER NOT NULL""",
}
_INDEXES = ("videos_by_shard ON videos (shard, slot)", "videos_by_digest ON videos (digest)")

_OLD_VIDEO = "id, duration, width, height, size, modified_ns, digest, damage, NULL, 0, x'', shard, slot"
# Each table of today as a query of format 1, whose shards are one block each.
_FROM_FORMAT_1 = {
    "recipe": "SELECT *, checksum(method, settings, codebook) FROM main.recipe",
    "shards": f"""
        SELECT name, size, size, four_bytes(crc32), slots, (SELECT count(*) FROM main.videos WHERE shard = name),
            (SELECT coalesce(sum(checksum({_OLD_VIDEO})), 0) FROM main.videos WHERE shard = name)
        FROM main.shards ORDER BY rowid""",
    "videos": f"SELECT {_OLD_VIDEO}, checksum({_OLD_VIDEO}) FROM main.videos",
}


def checksum(*values: object) -> int:
    return zlib.crc32(msgspec.msgpack.encode(values))


def create_tables(connection: sqlite3.Connection) -> None:
    for table, columns in _TABLES.items():
        connection.execute(f"CREATE TABLE {table} ({columns})")
    _finish(connection)


def create_sound_table(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TABLE sound (codebook BLOB NOT NULL, checksum INTEGER NOT NULL)")
    connection.execute(f"PRAGMA user_version = {FORMAT_WITH_SOUND}")


def create_labels_table(connection: sqlite3.Connection) -> None:
    """It comes with the first label. Releases that know no labels pass over it, so it needs no format of its own."""
    connection.execute(
        "CREATE TABLE IF NOT EXISTS labels (id BLOB PRIMARY KEY, labels TEXT NOT NULL, checksum INTEGER NOT NULL)"
    )


def view_format_1(connection: sqlite3.Connection) -> None:
    """Make it look like the present format to this connection, without writing to it."""
    _prepare(connection)
    for table, columns in _TABLES.items():
        names = ", ".join(column.split()[0] for column in columns.split(","))
        connection.execute(f"CREATE TEMP VIEW {table} ({names}) AS {_FROM_FORMAT_1[table]}")


def migrate_format_1(connection: sqlite3.Connection) -> None:
    """Inside the caller's transaction. Shard files stay as they are."""
    _prepare(connection)
    for table, columns in _TABLES.items():
        connection.execute(f"CREATE TABLE new_{table} ({columns})")
        connection.execute(f"INSERT INTO new_{table} {_FROM_FORMAT_1[table]}")
    for table in _TABLES:
        connection.execute(f"DROP TABLE {table}")
        connection.execute(f"ALTER TABLE new_{table} RENAME TO {table}")
    _finish(connection)


def _prepare(connection: sqlite3.Connection) -> None:
    connection.create_function("checksum", -1, checksum, deterministic=True)
    connection.create_function("four_bytes", 1, lambda number: number.to_bytes(4, "little"), deterministic=True)


def _finish(connection: sqlite3.Connection) -> None:
    for index in _INDEXES:
        connection.execute(f"CREATE INDEX {index}")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
