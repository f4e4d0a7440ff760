"""Adds videos to an index."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import batched, chain

from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry, Labels, encode_labels
from vcd_torch.index.joining import Joined
from vcd_torch.index.shard import SOUND, Tensors, section_of
from vcd_torch.index.store import Store
from vcd_torch.jobs.changes import Stamp, find_new
from vcd_torch.jobs.fingerprints import Extract, ExtractSound, lasting
from vcd_torch.methods.factory import check_index_config, new_index_config, shipped_codebook
from vcd_torch.options import Runtime
from vcd_torch.results import Additions
from vcd_torch.sources.held import is_fingerprint
from vcd_torch.sources.inputs import Input

WRITE_EVERY_SECONDS = 1.0
_LOOKED_UP_AT_ONCE = 32


def engine_for(
    store: Store, config: Config, runtime: Runtime, progress: Progress | None = None, create: bool = False
) -> Engine:
    """An engine under the index's own index config."""
    if create and not store.exists():
        index_config = new_index_config(config)
        Engine(index_config, config, runtime)  # a mistake in the settings must not leave an index behind
        store.create(index_config)
    if create and config.sound and not (index_config := store.index_config()).sound:
        check_index_config(index_config, config)
        Engine(index_config, config, runtime)
        store.admit_sound(shipped_codebook("sound"))
    return engine_over(store, config, runtime, progress)


def engine_over(index: Store | Joined, config: Config, runtime: Runtime, progress: Progress | None = None) -> Engine:
    """As `engine_for`, for what is only searched."""
    check_index_config(index_config := index.index_config(), config)
    if config.sound and not index_config.sound:
        raise VcdError(f"{index} holds no sound; index its videos again with --sound or sound=True to add that")
    return Engine(index_config, config, runtime, progress)


def index_files(engine: Engine, store: Store, inputs: Iterable[Input], extract: Extract | None = None) -> Additions:
    """Each video is stored under its `stored_id`. A stream of inputs is drawn as the work goes on."""
    store.check(fully=False)
    additions, new, labels = Additions(), dict[str, tuple[Input, Stamp]](), dict[str, Labels]()
    unheard, known = store.without_sound() if engine.uses_sound else set(), list[Input]()

    def unseen(batch: Sequence[Input]) -> list[Input]:
        refused = len(additions.skipped)
        found = find_new(store, batch, additions)
        for problem in (problems := additions.skipped[refused:]):
            engine.progress.skipped(problem)
        new.update((source.id, (source, stamp)) for source, stamp in found.items())
        left_out = {problem.path for problem in problems}
        stored = [source for source in batch if source.stored_id not in new and source.id not in left_out]
        _update_labels(store, _labels_of(stored))
        # A file that has moved was without sound under another id.
        known.extend(replace(one, copy="") for one in stored if unheard and (one.stored_id in unheard or one.is_file))
        return list(found)

    def write(entries: list[tuple[Entry, Tensors]]) -> None:
        store.add_entries(
            entries, {one.video.id: labels.pop(one.video.id) for one, _ in entries if one.video.id in labels}
        )

    if isinstance(inputs, Sequence):
        sources: Iterable[Input] = unseen(inputs)
    else:
        sources = chain.from_iterable(map(unseen, batched(inputs, _LOOKED_UP_AT_ONCE)))
    extracting = engine.run("Indexing", extract or Extract(sound=engine.uses_sound), sources, additions)
    with closing(Batches(write)) as batches, closing(extracting) as done:
        for video, fingerprint in done:
            source, stamp = new.pop(video.id)
            entry = stamp.entry(video, source)
            if stamp.perhaps_was and store.move_if_same(stamp.perhaps_was, entry, fingerprint):
                additions.moved.append(video.id)
                known.append(source)
                _update_labels(store, _labels_of([source]))
            else:
                labels |= _labels_of([source])
                batches.add(entry, fingerprint)
                additions.added.append(video.id)
    # What is left could not be decoded. An entry must not go on naming a file that holds something else now.
    if outdated := [video_id for video_id, (_, stamp) in new.items() if stamp.replaces]:
        store.remove(outdated)
    if engine.uses_sound:
        _add_missing_sound(engine, store, known, additions)
    store.finish_compaction()
    if not (additions.added or additions.unchanged or additions.moved):
        raise nothing_readable(additions)
    additions.added.sort()
    return additions


def _labels_of(sources: Iterable[Input]) -> dict[str, Labels]:
    """By stored id. Labels that cannot be stored cost a warning, and not their video."""
    labels = {}
    for source in sources:
        try:
            if source.labels is not None and encode_labels(source.labels):
                labels[source.stored_id] = source.labels
        except VcdError as error:
            logging.getLogger("vcd_torch").warning("The labels of %r are not kept: %s", source.id, error)
    return labels


def _update_labels(store: Store, labels: dict[str, Labels]) -> None:
    """Writes nothing where they are stored already."""
    if labels:
        with store.catalogue() as catalogue:
            stored = catalogue.labels(labels)
        if changed := {name: own for name, own in labels.items() if own != stored.get(name, {})}:
            with store.catalogue(write=True) as catalogue:
                catalogue.set_labels(changed)


def _add_missing_sound(engine: Engine, store: Store, inputs: Sequence[Input], additions: Additions) -> None:
    """To videos that were stored without it. They then count as added."""
    lacking = store.without_sound() & {*additions.added, *additions.unchanged, *additions.moved}
    sources = [
        replace(one, id=one.stored_id) for one in inputs if one.stored_id in lacking and not is_fingerprint(one.held)
    ]
    with store.catalogue() as catalogue:
        entries = {source.id: catalogue.entry(source.id) for source in sources}
    heard, extracting = set(), engine.run("Adding sound", ExtractSound(), sources, additions)
    with closing(Batches(store.add_sound)) as batches, closing(extracting) as done:
        for video, fingerprint in done:
            if entry := entries[video.id]:
                known = entry.video._replace(damage=entry.video.damage or video.damage)
                batches.add(entry._replace(video=lasting(known, section_of(fingerprint, SOUND))), fingerprint)
                heard.add(video.id)
    additions.added = list({*additions.added, *heard.intersection(additions.unchanged)})
    additions.unchanged = [video_id for video_id in additions.unchanged if video_id not in heard]


class Batches:
    def __init__(self, write: Callable[[list[tuple[Entry, Tensors]]], None]) -> None:
        self._write_entries, self._lock = write, threading.Lock()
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
        self._write_entries(entries)
        self._due = time.monotonic() + WRITE_EVERY_SECONDS
