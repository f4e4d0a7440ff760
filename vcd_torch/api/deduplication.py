"""Finds the duplicates in a collection."""

from __future__ import annotations  # or help() spells out every type that a video may have

import tempfile
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import FiltersAndOptions, resolve_both
from vcd_torch.errors import VcdError
from vcd_torch.index.folder import FolderStore
from vcd_torch.results import Duplicates
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import Input, PathLike, Videos, user_path


@plain_modes()
def dedup(
    videos: Videos,
    against: Videos | None = None,
    index: PathLike | None = None,
    **options: Unpack[FiltersAndOptions],
) -> Duplicates:
    """Find duplicates, contained clips, derived work and shared parts within `videos`, or between them and `against`.

    `index` is a folder that keeps the fingerprints for the next run. No video is changed or deleted.
    """
    controls, setup = resolve_both(options)
    own, others = _two_sides(videos, against)
    if index is None and setup.runtime.ray not in (None, "local"):
        raise VcdError("on a cluster, dedup needs an index in a folder that all machines see; give one")
    with tempfile.TemporaryDirectory(prefix="vcd-") as scratch:
        store = FolderStore(Path(scratch, "index") if index is None else user_path(index))
        if (method := store.recipe().method if store.exists() else setup.config.method) not in (None, "geometric"):
            raise VcdError(
                f"dedup needs the method geometric, since {method} does not say where in the frame a copy is"
            )
        from vcd_torch.duplicates.job import Deduplication
        from vcd_torch.jobs.indexing import job_for

        if index is None:
            own, others = ([replace(source, named=True) for source in side] for side in (own, others))
        job = job_for(store, *setup, create=True)
        return Deduplication(job, own, others, controls, Path(scratch)).run(store, index_all=index is not None)


def _two_sides(videos: Videos, against: Videos | None) -> tuple[list[Input], list[Input]]:
    """A file that both sides reach, as when one folder lies inside the other, belongs to `against`."""
    others = [] if against is None else find_videos(against)
    # Videos in memory without ids are numbered from 0 on each side.
    others = [one if one.location or one.named else replace(one, id=f"against {one.id}") for one in others]
    seen, own = {_identity(source) for source in others}, []
    for source in find_videos(videos):
        if (identity := _identity(source)) not in seen:
            seen.add(identity)
            own.append(source)
    if not own:
        raise VcdError("all of the videos are also among those to check against; leave that side out")
    if both := {source.id for source in own} & {source.id for source in others}:
        raise VcdError(f"the id {min(both)} is on both sides; give each video its own")
    return own, others


def _identity(source: Input) -> Hashable:
    """The same for two names of one file, such as through a second mount: deleting one would delete the other."""
    if source.is_file:
        with suppress(OSError):
            if (status := Path(source.location).stat()).st_nlink == 1 and status.st_ino:
                return status.st_dev, status.st_ino
    return source.location or source
