"""Adds videos to an index."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from vcd_torch.config import Config
from vcd_torch.index.catalogue import Recipe, check_vacant, create_catalogue, holds_index, open_catalogue
from vcd_torch.index.shard import Tensors
from vcd_torch.index.store import add_videos
from vcd_torch.jobs.changes import find_new
from vcd_torch.jobs.job import Job, nothing_readable
from vcd_torch.jobs.progress import Progress
from vcd_torch.methods.recipes import check_recipe, new_recipe
from vcd_torch.options import Runtime
from vcd_torch.results import Additions, Video
from vcd_torch.video.discovery import VideoFile

# Writing after every short clip would cost more than describing it.
_WRITE_EVERY_SECONDS = 1.0


def stored_recipe(folder: Path, config: Config) -> Recipe:
    with open_catalogue(folder) as catalogue:
        recipe = catalogue.recipe()
    check_recipe(recipe, config)
    return recipe


def index_files(
    folder: Path, files: Sequence[VideoFile], config: Config, runtime: Runtime, progress: Progress | None
) -> Additions:
    if not holds_index(folder):
        check_vacant(folder)
        recipe = new_recipe(config)
        Job(recipe, config, runtime)  # a mistake in the settings must not leave an index behind
        create_catalogue(folder, recipe)
    job = Job(stored_recipe(folder, config), config, runtime, progress)
    additions = Additions()
    new = find_new(folder, files, additions)
    stamps = {str(file.path): stamp for file, stamp in new.items()}
    unwritten: list[tuple[Video, Tensors]] = []
    written_at = 0.0

    def write() -> None:
        nonlocal unwritten, written_at
        entries, unwritten = unwritten, []
        if entries:
            add_videos(folder, entries)
            additions.added += [video.id for video, _ in entries]
        written_at = time.monotonic()

    try:
        with closing(job.map("Indexing", job.method.describe, list(new), job.method.stored_views, additions)) as done:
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
