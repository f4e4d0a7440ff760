"""Temporary files that last for as long as anything refers to them."""

import hashlib
import os
import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

MOST_BYTES = 2 << 30
_MOST_RECENT = 4

_recent: OrderedDict[Hashable, Any] = OrderedDict()
_changing = threading.RLock()
_making: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


class Copy(str):
    """The path of a new, empty file."""

    def __new__(cls) -> "Copy":
        handle, path = tempfile.mkstemp(prefix="vcd-")
        os.close(handle)
        copy = super().__new__(cls, path)
        weakref.finalize(copy, _delete, path, os.getpid())
        return copy


MakeCopy = Callable[[int], Copy | None]
"""Gives a file for so many bytes, if there is room."""


class Room:
    """Bounds the copies that are made only to save reading again."""

    def __init__(self) -> None:
        self._most, self._used = min(MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4), 0

    def copy(self, size: int) -> Copy | None:
        if self._used + size > self._most:
            return None
        self._count(size)
        weakref.finalize(copy := Copy(), self._count, -size)
        return copy

    def _count(self, size: int) -> None:
        with _changing:
            self._used += size


def take_in(pieces: Iterable[bytes | memoryview], copy: Copy | None) -> tuple[bytes, str]:
    """The digest of the pieces, and the copy that now holds them, if any."""
    digest = hashlib.sha256()
    with Path(copy).open("wb") if copy else nullcontext() as file:
        for piece in pieces:
            digest.update(piece)
            if file:
                file.write(piece)
    return digest.digest()[:16], copy or ""


def recent[Value](key: Hashable, make: Callable[[], Value]) -> Value:
    """Keeps the last few values. Threads that want the same one wait for the first of them to make it."""
    with _changing:
        lock = _making.setdefault(key, threading.Lock())
    with lock:
        with _changing:
            value = _recent.pop(key, None)
        value = make() if value is None else value
        with _changing:
            _recent[key] = value
            if len(_recent) > _MOST_RECENT:
                _recent.popitem(last=False)
        return value


def _delete(path: str, owner: int) -> None:
    if os.getpid() == owner:  # a fork must leave its parent's files
        with suppress(OSError):
            Path(path).unlink()
