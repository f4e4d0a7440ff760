"""What can go wrong with an index, and what to do about it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from vcd_torch.errors import VcdError

_REPAIR = "restore it, or drop the damaged part with `vcd index VIDEOS --index DIR --repair`"
_DISK_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)


class DamagedIndex(VcdError):
    """What is stored is not what was written."""


class DamagedRows(sqlite3.DatabaseError):
    """Rows fail their checksums, though SQLite can read them."""


class CannotWrite(VcdError):
    """The disk is full, or not ours to write to."""

    def __str__(self) -> str:
        return f"{super().__str__()}; check the folder's permissions and the room on its disk"


def damaged_shard(index: str, name: str, how: str) -> DamagedIndex:
    return DamagedIndex(f"{index} is damaged: its shard {name} {how}; {_REPAIR}")


def result_code(error: Exception) -> int:
    """SQLite's, without its details; 0 for an error that SQLite did not raise itself."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def named_errors(index: str) -> Iterator[None]:
    """Turns SQLite's errors into ours."""
    try:
        yield
    except DamagedRows as error:
        raise DamagedIndex(f"{index} is damaged: {error}; {_REPAIR}") from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if result_code(error) in _DISK_FAULTS:
            raise CannotWrite(f"cannot use {index}: {error}") from None
        raise DamagedIndex(f"{index} is damaged ({error}); restore it or index again") from None
