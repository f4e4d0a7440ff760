"""Adds videos to an index."""

import time
from collections.abc import Sequence
from contextlib import closing

from vcd_torch.config import Config
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.shard import Tensors
from vcd_torch.jobs.changes import find_new
from vcd_torch.jobs.forms import Describe
from vcd_torch.jobs.job import Job, nothing_readable
from vcd_torch.jobs.progress import Progress
from vcd_torch.methods.recipes import check_recipe, new_recipe
from vcd_torch.options import Runtime
from vcd_torch.results import Additions, Video
from vcd_torch.video.inputs import Input

# Writing after every short clip would cost more than describing it.
_WRITE_EVERY_SECONDS = 1.0


def job_for(
    store: FolderStore, config: Config, runtime: Runtime, progress: Progress | None = None, create: bool = False
) -> Job:
    """A job under the index's own recipe."""
    if create and not store.exists():
        recipe = new_recipe(config)
        Job(recipe, config, runtime)  # a mistake in the settings must not leave an index behind
        store.create(recipe)
    check_recipe(recipe := store.recipe(), config)
    return Job(recipe, config, runtime, progress)


def index_files(job: Job, store: FolderStore, inputs: Sequence[Input]) -> Additions:
    """Each video is stored under its `stored_id`."""
    additions = Additions()
    new = find_new(store.folder, inputs, additions)
    stamps = {source.id: stamp for source, stamp in new.items()}
    unwritten: list[tuple[Video, Tensors]] = []
    written_at = 0.0

    def write() -> None:
        nonlocal unwritten, written_at
        entries, unwritten = unwritten, []
        if entries:
            store.add(entries)
            additions.added += [video.id for video, _ in entries]
        written_at = time.monotonic()

    try:
        with closing(job.run("Indexing", Describe(), list(new), additions)) as done:
            for video, fingerprint in done:
                unwritten.append((video._replace(**stamps[video.id]._asdict()), fingerprint))
                if time.monotonic() - written_at > _WRITE_EVERY_SECONDS:
                    write()
    finally:
        write()
    if not (additions.added or additions.unchanged or additions.moved):
        raise nothing_readable(additions)
    additions.added.sort()
    return additions
