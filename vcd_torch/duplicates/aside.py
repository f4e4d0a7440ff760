"""The folder that files are moved aside to, and its record of them."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from vcd_torch.errors import VcdError

RECORD_NAME = ".vcd-moved.sqlite"


def place_aside(folder: Path, path: str) -> Path:
    """Under its own path, since phones use a name more than once."""
    whole = Path(os.path.normpath(path))
    return Path(folder, whole.drive.strip("\\").replace(":", ""), *whole.parts[1:])


class Record:
    """The paths of the files that lie aside, or were about to be moved there."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def paths(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._database.execute("SELECT path FROM moved ORDER BY path")]

    def add(self, paths: Iterable[str]) -> None:
        self._write("INSERT OR IGNORE INTO moved VALUES (?)", paths)

    def forget(self, paths: Iterable[str]) -> None:
        self._write("DELETE FROM moved WHERE path = ?", paths)

    def _write(self, statement: str, paths: Iterable[str]) -> None:
        with self._database:
            self._database.executemany(statement, [(os.fsencode(path),) for path in paths])


@contextmanager
def locked_record(folder: Path) -> Iterator[Record]:
    """One run at a time: a move and an undo could each take the other's copy for a spare one."""
    try:
        with closing(sqlite3.connect(folder / RECORD_NAME, timeout=0)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS moved (path BLOB PRIMARY KEY); COMMIT"
            )
            yield (record := Record(database))
            if not record.paths():
                with suppress(OSError):
                    (folder / f"{RECORD_NAME}-journal").unlink(missing_ok=True)  # or a kill would leave it behind
                    (folder / RECORD_NAME).unlink()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise VcdError(f"another run is moving files to or from {folder}; wait for it to end") from None
        raise VcdError(f"cannot keep the record {folder / RECORD_NAME}: {error}") from None


def lying_aside(paths: Iterable[Path]) -> set[Path]:
    """Those of the files that were moved aside. Where a record cannot be read, all below it."""
    paths, found = set(paths), set()
    for folder in {above for parent in {path.parent for path in paths} for above in (parent, *parent.parents)}:
        if os.path.isfile(folder / RECORD_NAME):  # noqa: PTH113 - it never raises
            try:
                with closing(
                    sqlite3.connect(f"{(folder / RECORD_NAME).as_uri()}?mode=ro", timeout=0, uri=True)
                ) as database:
                    found |= {place_aside(folder, path) for path in Record(database).paths()}
            except sqlite3.Error:
                found |= {path for path in paths if path.is_relative_to(folder)}
    return found & paths
