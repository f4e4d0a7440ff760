"""Finds the duplicates in a collection."""

from __future__ import annotations  # or help() spells out every type that a video may have

import os
import tempfile
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import FiltersAndOptions, Setup, resolve_both
from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.files import Files
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.index.folder import FolderStore
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.results import Duplicates, Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import Input, PathLike, Videos, user_path
from vcd_torch.sources.manifests import MANIFEST_SUFFIXES
from vcd_torch.sources.patterns import Exclusions
from vcd_torch.sources.places import as_place, suffix_of

LOSSES = ("sound", "tracks", "tags", "edits")


@plain_modes()
def dedup(
    videos: Videos,
    against: Videos | None = None,
    index: PathLike | None = None,
    *,
    may_lose: str | Iterable[str] = (),
    prefer: PathLike | Iterable[PathLike] = (),
    exact: bool = False,
    **options: Unpack[FiltersAndOptions],
) -> Duplicates:
    """Find duplicates, contained clips, derived work and shared parts within `videos`, or between them and `against`.

    `index` is a folder that keeps the fingerprints for the next run. No video is changed or deleted.

    A file is removable only if nothing is lost with it. `may_lose` names what you can do without: any of "sound",
    "tracks", "tags" and "edits". `prefer` names the folders in which the kept files should lie, the best first. `exact`
    looks only for files with the same bytes. With `sound=True`, sound that is shared under other pictures is
    a finding too.
    """
    losses = checked_losses(may_lose)
    match_filter, setup = resolve_both(options)
    folders = _folders(prefer or ())
    if exact and (index or match_filter.min_duration or match_filter.ignore or setup.config.sound or setup.runtime.ray):
        raise VcdError("an exact dedup decodes nothing; leave out the index, min-duration, ignore, sound and ray")
    sound = _holds_sound(index) if setup.config.sound is None else setup.config.sound
    own, others, on_both = _two_sides(videos, against, match_filter.excluded, sound)
    if index is None:
        own, others = ([replace(source, named=True) for source in side] for side in (own, others))
    files = Files(own, others)
    choices = Choices.of(match_filter.review, folders, files)
    if exact:
        from vcd_torch.duplicates.exact import find_exact

        result = find_exact(files, choices, losses, setup.progress or Progress())
    else:
        result = _compare(files, choices, losses, index, match_filter, setup)
    result.review = match_filter.review
    for source, other in on_both:
        video = result.videos.get(other.id, Video(other.id, 0.0, 0, 0, location=other.location))
        result.videos.setdefault(source.id, video._replace(id=source.id))
    result.leaks = sorted({*result.leaks, *(source.id for source, _ in on_both)})
    return result


def _compare(
    files: Files, choices: Choices, losses: set[str], index: PathLike | None, match_filter: MatchFilter, setup: Setup
) -> Duplicates:
    if index is None and setup.runtime.ray not in (None, "local"):
        raise VcdError("on a cluster, dedup needs an index in a folder that all machines see; give one")
    with tempfile.TemporaryDirectory(prefix="vcd-") as scratch:
        store = FolderStore(Path(scratch, "index") if index is None else user_path(index))
        method = store.index_config().method if store.exists() else setup.config.method
        if method not in (None, "geometric"):
            raise VcdError(
                f"dedup needs the method geometric, since {method} does not say where in the frame a copy is"
            )
        from vcd_torch.duplicates.job import Deduplication
        from vcd_torch.jobs.indexing import engine_for

        job = Deduplication(engine_for(store, *setup, create=True), files, choices, match_filter, losses, Path(scratch))
        return job.run(store, index_all=index is not None)


def _holds_sound(index: PathLike | None) -> bool:
    return index is not None and (store := FolderStore(user_path(index))).exists() and bool(store.index_config().sound)


def _folders(given: PathLike | Iterable[PathLike]) -> list[Path]:
    folders = [*map(user_path, [given] if isinstance(given, str | os.PathLike) else given)]
    for folder in folders:
        if not folder.is_dir():
            raise VcdError(f"cannot prefer {folder}, which is no folder on this machine")
    return folders


def checked_losses(may_lose: str | Iterable[str]) -> set[str]:
    given = may_lose if isinstance(may_lose, Iterable) and not isinstance(may_lose, str) else [may_lose]
    losses = {word.strip() for words in given for word in str(words).split(",")} - {""}
    if unknown := losses.difference(LOSSES):
        raise VcdError(f"{min(unknown)!r} is nothing that dedup may lose; choose from {', '.join(LOSSES)}")
    return losses


def _two_sides(
    videos: Videos, against: Videos | None, excluded: Exclusions, sound: bool
) -> tuple[list[Input], list[Input], list[tuple[Input, Input]]]:
    """A file that both sides reach, as when one folder lies inside the other, belongs to `against`.

    Under an id of its own, a file is a video of its own. One that a manifest lists among the videos is a leak,
    and comes third, as each side has it.
    """
    others = [] if against is None else excluded.leave(find_videos(against, sound))
    # Videos in memory without ids are numbered from 0 on each side.
    others = [one if one.location or one.named else replace(one, id=f"against {one.id}") for one in others]
    theirs = {(_identity(source), name): source for source in others for name in (source.id, None)}
    listed = _in_manifests(videos) if others else set()
    seen, own, on_both = set(theirs), [], []
    for source in excluded.leave(find_videos(videos, sound)):
        if (key := (_identity(source), source.id if source.named else None)) not in seen:
            seen.add((key[0], None))
            own.append(source)
        elif key in theirs and (source.named or source.location in listed):
            on_both.append((source, theirs[key]))
    if not own:
        raise VcdError("all of the videos are also among those to check against; leave that side out")
    if both := {source.id for source in own} & {source.id for source in others}:
        raise VcdError(f"the id {min(both)} is on both sides; give each video its own")
    return own, others, on_both


def _in_manifests(videos: Videos) -> set[str]:
    given = videos if isinstance(videos, list | tuple) else [videos]
    places = [as_place(entry) for entry in given if isinstance(entry, str | os.PathLike)]
    manifests = [place for place in places if suffix_of(place) in MANIFEST_SUFFIXES]
    return {source.location for source in find_videos(manifests)} if manifests else set()


def _identity(source: Input) -> Hashable:
    """The same for two ways to one entry of a folder, such as through a second mount. A link is another entry."""
    if source.is_file:
        path = Path(source.id if os.path.realpath(source.id) == source.location else source.location)
        with suppress(OSError):
            if (folder := path.parent.stat()).st_ino:
                status = path.lstat()
                return folder.st_dev, folder.st_ino, status.st_ino, path.name.lower()
    return source.location or source
