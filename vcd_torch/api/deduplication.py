"""Finds the duplicates in a collection."""

from __future__ import annotations  # or help() spells out every type that a video may have

import logging
import os
import tempfile
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from vcd_torch.api.index import Index
from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import FiltersAndOptions, Setup, resolve_both
from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.files import Files
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.index.database import CATALOGUE_NAME
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.joining import Joined
from vcd_torch.index.merging import common_index_config
from vcd_torch.index.store import Store
from vcd_torch.results import Duplicates, Video
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import Input, PathLike, Videos, user_path
from vcd_torch.sources.labels import LabelNames
from vcd_torch.sources.manifests import MANIFEST_SUFFIXES
from vcd_torch.sources.places import as_place, suffix_of

if TYPE_CHECKING:
    from vcd_torch.engine.engine import Engine

LOSSES = ("sound", "tracks", "tags", "edits")


@plain_modes()
def dedup(
    videos: Videos,
    against: Videos | Index | Iterable[Index] | None = None,
    index: PathLike | None = None,
    *,
    may_lose: str | Iterable[str] = (),
    prefer: PathLike | Iterable[PathLike] = (),
    exact: bool = False,
    min_overlap: float = 1.0,
    same_scene: bool = False,
    labels: LabelNames = None,
    checkpoint: PathLike | None = None,
    **options: Unpack[FiltersAndOptions],
) -> Duplicates:
    """Find duplicates, contained clips, derived work and shared parts within `videos`, or between them and `against`.

    `against` takes videos, or indexes and their folders. `index` is a folder that keeps the fingerprints, the `labels`
    and the work so far for the next run; where it is also among `against`, the videos are compared with each other too.
    Without one, the folder `checkpoint` lets an interrupted call be resumed. No video is changed or deleted.

    A file is removable only if nothing is lost with it. `may_lose` names what you can do without: any of "sound",
    "tracks", "tags" and "edits". With `min_overlap`, a clip can go if the kept one shows that share of it. `prefer`
    names the folders in which the kept files should lie, the best first. `exact` looks only for files with the same
    bytes. With `sound=True`, sound that is shared under other pictures is a finding too.
    With `same_scene`, other moments of a scene that `against` shows are leaks as well.
    """
    losses = checked_losses(may_lose)
    match_filter, setup = resolve_both(options)
    folders, store = _folders(prefer or ()), None if index is None else FolderStore(user_path(index))
    if not 0.5 <= min_overlap <= 1:
        raise VcdError(f"the least overlap is a share from 0.5 to 1, such as 0.8, not {min_overlap}")
    if same_scene and against is None:
        raise VcdError("other moments of a scene are reported as leaks, so give something to check against")
    indexes = _indexes(against, store)
    needs_frames = store or indexes or same_scene or min_overlap < 1 or match_filter.min_duration or match_filter.ignore
    if exact and (needs_frames or setup.config.sound or setup.runtime.ray):
        raise VcdError(
            "an exact dedup decodes nothing; leave out the index, "
            "min-duration, min-overlap, same-scene, ignore, sound and ray"
        )
    existing = [one for one in dict.fromkeys([*indexes, *filter(None, [store])]) if one is not store or one.exists()]
    index_config = common_index_config(existing) if existing else None
    sound = bool(index_config and index_config.sound) if setup.config.sound is None else setup.config.sound
    given = match_filter.excluded.leave(find_videos(videos, sound, labels))
    others = [] if against is None or indexes else match_filter.excluded.leave(find_videos(against, sound))  # type: ignore[arg-type]
    own, others, on_both = _two_sides(given, others, videos)
    if store is None:
        own, others = ([replace(source, named=True) for source in side] for side in (own, others))
    files = Files(own, others)
    choices = Choices.of(match_filter.review, folders, files)
    if exact:
        from vcd_torch.duplicates.exact import find_exact

        result = find_exact(files, choices, losses, setup.progress or Progress())
    else:
        from vcd_torch.duplicates.earlier import JOURNAL_NAME
        from vcd_torch.duplicates.job import Deduplication, Rules

        with tempfile.TemporaryDirectory(prefix="vcd-") as scratch:
            kept_in = store or _checkpoint(checkpoint)
            working = kept_in or FolderStore(Path(scratch, "index"))
            engine = _engine(working, index_config, setup, is_shared=store is not None)
            common_index_config([working, *indexes])
            joined = Joined(indexes) if indexes else None
            job = Deduplication(
                engine, files, choices, Rules(match_filter, losses, min_overlap, same_scene), Path(scratch), joined
            )
            result = job.run(working, store is not None, working.folder / JOURNAL_NAME if kept_in else None)
    result.review = match_filter.review
    for source, other in on_both:
        video = result.videos.get(other.id, Video(other.id, 0.0, 0, 0, location=other.location))
        result.videos.setdefault(source.id, video._replace(id=source.id))
    result.leaks = sorted({*result.leaks, *(source.id for source, _ in on_both)})
    known = result.videos.keys() | {problem.path for problem in result.skipped}
    theirs = files.against - set(result.leaks)
    result.inputs = [source.id for source in given if source.id in known and source.id not in theirs]
    result.labels |= {source.id: source.labels for source in given if source.labels}
    result.labelled |= bool(labels)
    return result


def _indexes(against: object, store: FolderStore | None) -> list[Store]:
    """Those that `against` names. `store` need not exist yet to be among them, and then comes last."""

    def place(one: Store | None) -> Hashable:
        return os.path.realpath(one.folder) if one and one.folder else one

    def stores(entry: object) -> Sequence[Store]:
        if not isinstance(entry, str | os.PathLike) or "\0" in os.fspath(entry):
            return entry.joined.stores if isinstance(entry, Index) else []
        named = FolderStore(user_path(entry))
        is_index = os.path.isfile(named.folder / CATALOGUE_NAME) or place(named) == place(store)  # noqa: PTH113
        return [named] if is_index else []

    found = [stores(entry) for entry in (against if isinstance(against, list | tuple) else [against])]
    if any(found) and not all(found):
        raise VcdError("check against either indexes or videos, not both at once")
    distinct = {place(one): one for own in found for one in own}
    grown = [store] if store and distinct.pop(place(store), None) else []
    return [*distinct.values(), *grown]


def _checkpoint(folder: PathLike | None) -> FolderStore | None:
    """The work goes on even where nothing can be kept."""
    if folder is None:
        return None
    try:
        (path := user_path(folder)).mkdir(0o700, parents=True, exist_ok=True)
        return FolderStore(path)
    except OSError as error:
        message = "This dedup cannot be resumed if it is interrupted: %s: %s"
        logging.getLogger("vcd_torch").warning(message, error.strerror, folder)
        return None


def _engine(store: FolderStore, index_config: IndexConfig | None, setup: Setup, is_shared: bool) -> Engine:
    """`index_config` is that of the indexes which take part, if any exists."""
    from vcd_torch.jobs.indexing import engine_for
    from vcd_torch.methods.factory import check_index_config

    if not is_shared and setup.runtime.ray not in (None, "local"):
        raise VcdError("on a cluster, dedup needs an index in a folder that all machines see; give one")
    if (method := index_config.method if index_config else setup.config.method) not in (None, "geometric"):
        raise VcdError(f"dedup needs the method geometric, since {method} does not say where in the frame a copy is")
    if index_config:
        check_index_config(index_config, setup.config)
        sound = index_config.sound if index_config.uses_sound(setup.config.sound) else b""
        store.create(index_config._replace(sound=sound))
        store.admit_sound(sound)
    return engine_for(store, *setup, create=True)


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
    given: list[Input], others: list[Input], videos: Videos
) -> tuple[list[Input], list[Input], list[tuple[Input, Input]]]:
    """A file that both sides reach, as when one folder lies inside the other, belongs to the `others`.

    Under an id of its own, a file is a video of its own. One that a manifest lists among the `videos` is a leak,
    and comes third, as each side has it.
    """
    # Videos in memory without ids are numbered from 0 on each side.
    others = [one if one.location or one.named else replace(one, id=f"against {one.id}") for one in others]
    theirs = {(_identity(source), name): source for source in others for name in (source.id, None)}
    listed = cache(lambda: _in_manifests(videos))
    seen, own, on_both = set(theirs), [], []
    for source in given:
        if (key := (_identity(source), source.id if source.named else None)) not in seen:
            seen.add((key[0], None))
            own.append(source)
        elif key in theirs and (source.named or source.location in listed()):
            on_both.append((source, theirs[key]))
    if not own:
        raise VcdError("all of the videos are also among those to check against; leave that side out")
    taken = {source.id for source in own}  # as where both sides number their samples from 0
    return (
        own,
        [replace(one, id=f"against {one.id}", named=True) if one.id in taken else one for one in others],
        on_both,
    )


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
