"""Adds videos to an index."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing

from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.progress import Progress
from vcd_torch.index.catalogue import Entry
from vcd_torch.index.shard import Tensors
from vcd_torch.index.store import Store
from vcd_torch.jobs.changes import find_new
from vcd_torch.jobs.fingerprints import Extract
from vcd_torch.methods.factory import check_index_config, new_index_config
from vcd_torch.options import Runtime
from vcd_torch.results import Additions
from vcd_torch.sources.inputs import Input

WRITE_EVERY_SECONDS = 1.0


def engine_for(
    store: Store, config: Config, runtime: Runtime, progress: Progress | None = None, create: bool = False
) -> Engine:
    """An engine under the index's own index config."""
    if create and not store.exists():
        index_config = new_index_config(config)
        Engine(index_config, config, runtime)  # a mistake in the settings must not leave an index behind
        store.create(index_config)
    check_index_config(index_config := store.index_config(), config)
    return Engine(index_config, config, runtime, progress)


def index_files(engine: Engine, store: Store, inputs: Sequence[Input], extract: Extract | None = None) -> Additions:
    """Each video is stored under its `stored_id`."""
    store.check(fully=False)
    additions = Additions()
    new = {source.id: (source, stamp) for source, stamp in find_new(store, inputs, additions).items()}
    sources = [source for source, _ in new.values()]
    extracting = engine.run("Indexing", extract or Extract(), sources, additions)
    with closing(Batches(store)) as batches, closing(extracting) as done:
        for video, fingerprint in done:
            source, stamp = new.pop(video.id)
            entry = stamp.entry(video, source)
            if stamp.perhaps_was and store.move_if_same(stamp.perhaps_was, entry, fingerprint):
                additions.moved.append(video.id)
            else:
                batches.add(entry, fingerprint)
                additions.added.append(video.id)
    # What is left could not be decoded. An entry must not go on naming a file that holds something else now.
    if outdated := [video_id for video_id, (_, stamp) in new.items() if stamp.replaces]:
        store.remove(outdated)
    store.finish_compaction()
    if not (additions.added or additions.unchanged or additions.moved):
        raise nothing_readable(additions)
    additions.added.sort()
    return additions


class Batches:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._waiting: list[tuple[Entry, Tensors]] = []
        self._due = 0.0
        self._timer: threading.Timer | None = None
        self._failure: Exception | None = None

    def add(self, entry: Entry, fingerprint: Tensors) -> None:
        with self._lock:
            self._waiting.append((entry, fingerprint))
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
