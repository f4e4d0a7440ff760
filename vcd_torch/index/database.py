"""Transactions on the catalogue file of a folder."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.index.faults import result_code

CATALOGUE_NAME = "catalogue.sqlite"
_LOCK_WAIT_SECONDS = 600
_SPARE_PAGES = 0.05


@contextmanager
def transaction(folder: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """Writers take turns. No write commits while a reader is inside, so the shards that it sees are still there."""
    with ExitStack() as stack:
        connection = stack.enter_context(_connect(folder))
        try:
            _begin(connection, write)
        except sqlite3.OperationalError:
            if write or not (folder / f"{CATALOGUE_NAME}-journal").exists():
                raise
            # A writer was killed, and we may not undo its half-done change here: undo it in a copy.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vcd-")))
            for name in (f"{CATALOGUE_NAME}-journal", CATALOGUE_NAME):
                shutil.copyfile(folder / name, copy / name)
            _begin(connection := stack.enter_context(_connect(copy)), write)
        yield connection
        _patiently(connection, "COMMIT")


def shrink(folder: Path) -> None:
    """Give the pages of removed rows back to the disk."""
    with _connect(folder) as connection:
        free, pages = (_patiently(connection, f"PRAGMA {name}_count").fetchone()[0] for name in ("freelist", "page"))
        if free > _SPARE_PAGES * pages:
            _patiently(connection, "VACUUM")


def is_blank(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]


def _connect(folder: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(folder / CATALOGUE_NAME, timeout=0.5, isolation_level=None))


def _begin(connection: sqlite3.Connection, write: bool) -> None:
    # Shard files are deleted on the strength of a commit, so it must outlast a power cut.
    _patiently(connection, "PRAGMA synchronous = EXTRA")
    # Changed pages stay in memory until the commit, so that readers need not wait for a long change.
    connection.execute("PRAGMA cache_spill = OFF")
    connection.execute("PRAGMA temp_store = MEMORY")
    _patiently(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
    _patiently(connection, "SELECT count(*) FROM sqlite_master").fetchone()


def _patiently(connection: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    """In short waits, since Ctrl-C cannot end one."""
    for _ in range(2 * _LOCK_WAIT_SECONDS):
        try:
            return connection.execute(statement)
        except sqlite3.OperationalError as error:
            if result_code(error) != sqlite3.SQLITE_BUSY:
                raise
    raise VcdError(f"another program has kept the index locked for {_LOCK_WAIT_SECONDS} s; end it and try again")
