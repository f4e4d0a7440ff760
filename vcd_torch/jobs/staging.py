"""Indexing on Ray: workers write small indexes inside the folder of the large one, and the caller absorbs them.

    staging/RUN/lock      held for as long as the run lives
    staging/RUN/stamps    what each file looked like before it was read
    staging/RUN/*.index   complete; one that is still being written has no suffix

So only one process writes the catalogue, and no fingerprint goes through Ray's object store.
"""

import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Entry, Recipe
from vcd_torch.index.faults import CannotWrite
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import Shard
from vcd_torch.index.store import Store
from vcd_torch.jobs.forms import Describe
from vcd_torch.jobs.stamps import Stamp
from vcd_torch.passes.job import Job
from vcd_torch.passes.tasks import Finished, Tools
from vcd_torch.passes.worker import BatchTask, decode, encode, shared_store
from vcd_torch.results import Additions, Video
from vcd_torch.sources.inputs import Input

_STAGING, _COMPLETE = "staging", ".index"

Contents = list[tuple[Shard, dict[int, Entry]]]
Stamps = dict[str, tuple[int, int, bytes]]


class Stage(BatchTask):
    """Gives the name of the small index that holds the video."""

    value_type: ClassVar[Any] = str

    index: str
    run_name: str

    def run(self, source: Input, tools: Tools) -> tuple[Video, Any]:
        return Describe().run(source, tools)

    def conclude(self, batch: list[Finished], recipe: Recipe) -> None:
        run = shared_store(self.index).folder / _STAGING / self.run_name
        if entries := [(finished.video, finished.value) for finished in batch if finished.video]:
            (folder := run / uuid.uuid4().hex).mkdir()
            (part := FolderStore(folder)).create(recipe)
            part.add(entries)
            name = folder.rename(folder.with_suffix(_COMPLETE)).name
            for finished in batch:
                finished.value = name


def index_on_cluster(job: Job, store: Store, new: dict[str, tuple[Input, Stamp]], additions: Additions) -> list[Input]:
    """Takes what it adds out of `new`, and returns the inputs whose fingerprints the caller must see for itself."""
    if not (job.runtime.ray and store.folder):
        return [source for source, _ in new.values()]
    staging = store.folder.absolute() / _STAGING
    ours = {name: stamp[:3] for name, (source, stamp) in new.items() if source.held is None and not stamp.perhaps_was}

    def absorb(part: Contents, stamps: Stamps) -> None:
        """The videos that are still wanted, and unchanged since they were read."""
        for shard, staged in part:
            entries = {}
            for slot, (video, *_) in staged.items():
                if video.id in new and ours.get(video.id) == stamps[video.id]:
                    source, stamp = new.pop(video.id)
                    entries[slot] = stamp.entry(video, source)
            if entries:
                store.add_shard(shard.keep(list(entries)), list(entries.values()))
                additions.added += [entry.video.id for entry in entries.values()]

    for part, stamps in _leftovers(staging):
        absorb(part, stamps)
    if inputs := [source for name, (source, _) in new.items() if name in ours]:
        with (
            _new_run(store, staging, ours) as run,
            closing(job.run("Indexing", Stage(str(staging.parent), run.name), inputs, additions)) as done,
        ):
            for video, name in done:
                if video.id in new:
                    absorb(FolderStore(run / name).contents(), ours)
                    shutil.rmtree(run / name, ignore_errors=True)
    _clear_orphans(staging)
    return [source for name, (source, _) in new.items() if name not in ours]


@contextmanager
def _new_run(store: Store, staging: Path, stamps: Stamps) -> Iterator[Path]:
    """Its folder, which stays for the next run unless the block ends well."""
    with ExitStack() as stack:
        try:
            (run := staging / uuid.uuid4().hex).mkdir(parents=True)
            stack.enter_context(_locked(run))
            (run / "stamps").write_text(encode(stamps))
        except OSError as error:
            raise CannotWrite(f"cannot write to {store}: {error.strerror}") from None
        yield run
        shutil.rmtree(run, ignore_errors=True)


def _leftovers(staging: Path) -> Iterator[tuple[Contents, Stamps]]:
    """What workers finished for runs that were killed. Each run is cleared away once it has been given."""
    for run in [stamps.parent for stamps in staging.glob("*/stamps")]:
        with suppress(VcdError), _locked(run):  # a run that lives is left alone
            # A run may be killed in the middle of writing or deleting any of these.
            with suppress(OSError, ValueError):
                stamps = decode((run / "stamps").read_text(), Stamps)
                for folder in run.glob(f"*{_COMPLETE}"):
                    with suppress(VcdError):
                        (part := FolderStore(folder)).check()
                        yield part.contents(), stamps
            shutil.rmtree(run, ignore_errors=True)


def _clear_orphans(staging: Path) -> None:
    """What a killed run's workers wrote while it was being cleared away. A live run has stamps before any part."""
    for run in {part.parent for part in staging.glob("*/*/")}:
        if not (run / "stamps").exists():
            shutil.rmtree(run, ignore_errors=True)


@contextmanager
def _locked(run: Path) -> Iterator[None]:
    """SQLite's lock works wherever the catalogue's does, and ends with its process."""
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(closing(sqlite3.connect(run / "lock", timeout=0, isolation_level=None)))
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise VcdError(f"cannot lock {run}: {error}; keep the index on storage that has file locks") from None
        yield
