"""Writes finished videos about once a second: a write for each short clip would cost more than describing it."""

import threading
import time

from vcd_torch.index.catalogue import Entry
from vcd_torch.index.shard import Tensors
from vcd_torch.index.store import Store

WRITE_EVERY_SECONDS = 1.0


class Batches:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._waiting: list[tuple[Entry, Tensors]] = []
        self._due = 0.0
        self._timer: threading.Timer | None = None
        self._failure: Exception | None = None

    def add(self, entry: Entry, form: Tensors) -> None:
        with self._lock:
            self._waiting.append((entry, form))
            if (wait := self._due - time.monotonic()) <= 0 or self._failure:
                self._write()
            elif self._timer is None:
                # The next video may take hours, and this one must be safe before then.
                self._timer = threading.Timer(wait, self._write_later)
                self._timer.start()

    def close(self) -> None:
        with self._lock:
            self._write()

    def _write_later(self) -> None:
        with self._lock:
            try:
                self._write()
            except Exception as error:
                self._failure = error

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        entries, self._waiting, self._timer = self._waiting, [], None
        if failure := self._failure:
            self._failure = None
            raise failure
        self._store.add_entries(entries)
        self._due = time.monotonic() + WRITE_EVERY_SECONDS
