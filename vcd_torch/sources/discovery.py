"""Finds the videos in what a user gives: paths, folders, patterns, URLs, manifests, shards and videos in memory."""

import glob
import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.sources.copies import Room, take_in
from vcd_torch.sources.held import is_held
from vcd_torch.sources.inputs import Input, Videos
from vcd_torch.sources.labels import LabelChoice, LabelNames
from vcd_torch.sources.manifests import (
    MANIFEST_SUFFIXES,
    PARQUET_SUFFIXES,
    Entry,
    holds_videos,
    is_dataset,
    read_dataset,
    read_manifest,
)
from vcd_torch.sources.parts import Part
from vcd_torch.sources.places import (
    AUDIO_SUFFIXES,
    IMAGE_SUFFIXES,
    UNCERTAIN_SUFFIXES,
    VIDEO_SUFFIXES,
    as_place,
    beside,
    file_at,
    is_folder,
    is_still_webp,
    missing,
    numbered,
    suffix_of,
)
from vcd_torch.sources.remote import fetched, list_files
from vcd_torch.sources.shards import is_shard, read_shard
from vcd_torch.sources.urls import Url

_WANTED = "give a path, a URL, a video in memory, a list of those, or a mapping from ids to single videos"
# Work begins once so many rows of manifests have been listed, or so many videos whose bytes had to be read for that.
MOST_ROWS, MOST_SAMPLES = 10_000, 32


@dataclass
class _Walk:
    suffixes: frozenset[str]
    """Of the files that are taken from a folder."""
    labels: LabelChoice
    takes_images: bool
    places: list[str] = field(default_factory=list)
    visited: set[str] = field(default_factory=set)
    """The local folders so far, so that none is walked twice."""
    passed: list[str] = field(default_factory=list)
    """The shards and Parquet files that were met in folders."""
    images: list[str] = field(default_factory=list)
    """Likewise."""
    rows: int = 0

    @cached_property
    def room(self) -> Room:
        return Room()


def find_videos(videos: Videos, sound: bool = False, labels: LabelNames = None, queries: bool = False) -> list[Input]:
    """Videos as given and those inside folders, in order of name. Links to one file count once. Ids are unique.

    With `sound`, folders also give their audio files. A folder of `queries` that has no videos gives its images.
    """
    walk = _start(sound, labels, queries)
    return _unique(list(_videos_in(videos, walk)), walk.places)


def find_lazily(
    videos: Videos, sound: bool = False, labels: LabelNames = None, queries: bool = False
) -> Iterable[Input]:
    """As `find_videos`. Where long manifests or shards would keep the work waiting, it is a stream and no list."""
    walk, first, samples = _start(sound, labels, queries), deque[Input](), 0
    for video in (found := _videos_in(videos, walk)):
        first.append(video)
        samples += bool(video.digest)
        if walk.rows > MOST_ROWS or samples > MOST_SAMPLES:
            return _unique_as_they_come(first, found)
    return _unique(list(first), walk.places)


def stream_videos(videos: Iterator[Any], sound: bool = False) -> Iterator[Input]:
    """As `find_videos` for queries, an entry at a time. It keeps nothing, so one that comes twice is given twice."""
    if is_held(videos):  # an open file
        videos = iter([videos])
    for position, entry in enumerate(videos):
        yield from [Input(f"#{position}", held=entry)] if is_held(entry) else find_lazily(entry, sound, queries=True)


def one_video(video: Any) -> Input:
    """A single file, URL or video in memory. Whether it exists shows when it is read."""
    if is_held(video):
        return Input("#0", held=video)
    return file_at(_place(video))


def _start(sound: bool, labels: LabelNames, queries: bool) -> _Walk:
    return _Walk(VIDEO_SUFFIXES | AUDIO_SUFFIXES if sound else VIDEO_SUFFIXES, LabelChoice(labels), queries)


def _videos_in(videos: Videos, walk: _Walk) -> Iterator[Input]:
    given: list[Any]
    if is_dataset(videos):
        given = [videos]
    elif hasattr(videos, "columns"):
        raise VcdError("cannot take videos from a whole table; give its column of paths")
    elif getattr(getattr(videos, "dtype", None), "kind", None) in ("O", "U", "T"):  # an array of paths holds no pixels
        given = list(videos)  # type: ignore[arg-type]
    elif is_held(videos) or isinstance(videos, str | os.PathLike):
        given = [videos]
    elif isinstance(videos, Mapping):
        yield from (_with_id(video, str(name)) for name, video in videos.items())
        return
    elif isinstance(videos, Iterable) or hasattr(videos, "__getitem__"):
        given = list(videos)  # type: ignore[arg-type]
    else:
        raise VcdError(f"cannot take videos from {_kind(videos)}; {_WANTED}")
    places = {at: _place(entry) for at, entry in enumerate(given) if not (is_dataset(entry) or is_held(entry))}
    walk.places += places.values()
    for place in places.values():  # a slip in the last name must not show only after hours of work on the first
        if not (isinstance(place, Url) or re.search(r"[*?[{]", place) or os.path.lexists(place)):
            raise missing(place)
    for position, entry in enumerate(given):
        if position in places:
            yield from _loose_or_packed(places[position], walk)
        elif is_dataset(entry):
            yield from _listed("", read_dataset(entry, walk.labels), walk)
        else:
            yield Input(f"#{position}", held=entry)
    walk.labels.warn_of_unseen()


def _with_id(video: Any, video_id: str) -> Input:
    if not video_id:
        raise VcdError("an id cannot be empty; give each video a name, or pass a list")
    if is_held(video):
        return Input(video_id, held=video, named=True)
    place = _place(video)
    if is_folder(place) or _lists_videos(place):
        raise VcdError(f"the id {video_id!r} must name one video, but {place} lists several; pass it without an id")
    if not (isinstance(place, Url) or os.path.lexists(place)):
        raise missing(place)
    return replace(file_at(place), id=video_id, named=True)


def _place(entry: Any) -> str:
    if not isinstance(entry, str | os.PathLike):
        raise VcdError(f"cannot read {_kind(entry)} as one video; {_WANTED}")
    return as_place(entry)


def _unique(videos: list[Input], places: list[str]) -> list[Input]:
    found: dict[str, Input] = {}
    for video in videos:
        known = found.setdefault(key := video.stored_id or video.id, video)
        if known is video:
            continue
        if known.named or video.named:
            raise _shared_id(key)
        if os.path.islink(known.id) and not os.path.islink(video.id):  # noqa: PTH114 - it never raises
            found[key] = video
    if not found:
        searched = not all(map(_lists_videos, places))
        advice = (
            "name any with unusual suffixes one by one, and for audio files give --sound"
            if searched
            else "list at least one"
        )
        raise VcdError(f"no video files in {', '.join(places) or 'the input'}; {advice}")
    shown: dict[str, Input] = {}
    for video in found.values():
        if shown.setdefault(video.id, video) is not video:
            raise _shared_id(video.id)
    return list(found.values())


def _unique_as_they_come(first: deque[Input], rest: Iterator[Input]) -> Iterator[Input]:
    """It keeps only their ids."""
    named: dict[str, bool] = {}
    while video := first.popleft() if first else next(rest, None):
        if (key := video.stored_id or video.id) not in named:
            named[key] = video.named
            yield video
        elif named[key] or video.named:
            raise _shared_id(key)


def _shared_id(video_id: str) -> VcdError:
    return VcdError(f"two videos have the id {video_id!r}; give each its own")


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"


def _lists_videos(place: str) -> bool:
    return suffix_of(place) in MANIFEST_SUFFIXES or is_shard(place)


def _loose_or_packed(place: str, walk: _Walk) -> Iterator[Input]:
    """A folder gives its loose videos, or else its shards, or else its Parquet files, or else its images.

    Among loose videos a tar file is as likely a backup, and beside shards Parquet holds what is known of them. An
    image beside any of those is a cover or a thumbnail.
    """
    has_loose = False
    for video in _videos_at(place, walk):
        has_loose |= video.certain or suffix_of(video.location) == ".webp"
        yield video
    passed, images, walk.passed, walk.images = walk.passed, walk.images, [], []
    shards = list(filter(is_shard, passed))
    if has_loose and shards:
        message = "%s has loose videos, so its tar files are passed over, such as %s; name them to have them read"
        logging.getLogger("vcd_torch").warning(message, place, shards[0])
    for file in () if has_loose else shards or passed:
        yield from _named(file, walk, only_bytes=True)
    if walk.takes_images and not (has_loose or passed):
        yield from map(file_at, images)


def _videos_at(place: str, walk: _Walk) -> Iterator[Input]:
    if names := numbered(place):
        for name in names:
            yield from _named(name, walk) if is_shard(name) else _videos_at(name, walk)
    elif isinstance(place, Url):
        yield from _expand_url(place, walk)
    elif is_folder(place):
        yield from _walk(Path(place), walk)
    elif os.path.lexists(place):
        yield from _named(place, walk)
    elif fitting := sorted(glob.glob(place, recursive=True)):  # noqa: PTH207 - `Path.glob` takes no absolute pattern
        for path in fitting:
            yield from _walk(Path(path), walk) if is_folder(path) else _met(path, place, walk)
    else:
        raise missing(place)


def _expand_url(url: Url, walk: _Walk) -> Iterator[Input]:
    is_pattern = "*" in url.path or (not url.is_http and re.search(r"[?[]", url.path))
    # Asking the server what each of these is would make a long list slow.
    if not (is_pattern or is_folder(url)) and (url.is_http or suffix_of(url) in walk.suffixes or _lists_videos(url)):
        yield from _named(url, walk)
        return
    if not (files := list_files(url)):
        raise missing(url)
    for file, below in files:
        if not below:
            yield from _named(file, walk)
        elif not re.search(r"(^|/)\.", below) and (suffix_of(file) or not url.is_http):
            yield from _met(file, url if is_pattern else "", walk)


def _met(place: str, pattern: str, walk: _Walk) -> Iterator[Input]:
    """A file in a listing counts as named only if the pattern spells out its suffix."""
    if _is_image(place) and suffix_of(place) != suffix_of(pattern):
        walk.images.append(place)
    elif is_still_webp(Path(place)):
        yield from [file_at(place)] * walk.takes_images
    elif (suffix := suffix_of(place)) in UNCERTAIN_SUFFIXES:
        yield file_at(place, certain=False)
    elif suffix in walk.suffixes or suffix == suffix_of(pattern):
        yield from _named(place, walk)
    elif _may_be_packed(place):
        walk.passed.append(place)


def _is_image(place: str) -> bool:
    """A remote WebP is taken for a video until it is read."""
    suffix = suffix_of(place)
    return suffix in IMAGE_SUFFIXES and (suffix != ".webp" or is_still_webp(Path(place)))


def _may_be_packed(place: str) -> bool:
    return is_shard(place) or suffix_of(place) in PARQUET_SUFFIXES


def _named(place: str, walk: _Walk, only_bytes: bool = False) -> Iterator[Input]:
    """With `only_bytes`, a manifest counts only if it holds the videos themselves."""
    if is_shard(place):
        yield from read_shard(file_at(place).location, walk.suffixes, walk.labels, walk.room.copy)
    elif suffix_of(place) not in MANIFEST_SUFFIXES:
        yield file_at(place)
    else:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(fetched(place)) if isinstance(place, Url) else Path(place)
            except UnreadableVideo as error:
                raise VcdError(
                    f"cannot use the manifest {place}: {error}; check the URL and your credentials"
                ) from None
            if not only_bytes or holds_videos(file):
                yield from _listed(place, read_manifest(file, suffix_of(place), place, walk.labels), walk)


def _listed(manifest: str, entries: Iterable[Entry], walk: _Walk) -> Iterator[Input]:
    """A dataset has no name, and its paths start at the working directory."""
    for entry in entries:
        walk.rows += 1
        if entry.content is not None:
            yield _stored(manifest, entry, entry.content, walk)
            continue
        listed = as_place(beside(manifest, entry.path))
        if not (is_folder(listed) or is_shard(listed)):
            video = replace(file_at(listed), labels=entry.labels)
            if entry.clip:
                part = Part.of_clip(video.location, entry.clip)
                name = f"{video.location}#t={part.where.replace('-', ',')}"
                video = replace(video, id=name, location=part.location, named=True)
            yield replace(video, id=entry.id, named=True) if entry.id else video
        elif entry.id or entry.clip:
            kind = "shard" if is_shard(listed) else "folder"
            fault = f"{entry.place} gives one {'id' if entry.id else 'range'} to the {kind} {listed}"
            raise VcdError(f"cannot use the manifest {manifest}: {fault}; list its videos one by one")
        else:
            for video in _loose_or_packed(listed, walk):
                yield replace(video, labels=entry.labels | (video.labels or {})) if entry.labels else video


def _stored(table: str, entry: Entry, content: memoryview, walk: _Walk) -> Input:
    """A row that holds its video. That of a dataset stays in memory, as it has no file to go back to."""
    (group, number), name = entry.row, entry.id or entry.path
    digest, copy = take_in([content], walk.room.copy(len(content)) if table else None)
    video = Input(name, named=True, size=len(content), digest=digest, copy=copy, labels=entry.labels)
    if not table:
        return replace(video, id=name or f"#{number}", named=bool(name), held=content)
    file = file_at(table).location
    return replace(video, id=name or f"{file}#row={number}", location=Part("row", f"{group}/{number}", file).location)


def _walk(folder: Path, walk: _Walk) -> Iterator[Input]:
    if (target := os.path.realpath(folder)) in walk.visited:
        return
    walk.visited.add(target)
    try:
        # Links go last, so that a folder is known by its own name.
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError:
        yield Input.of_file(folder)  # reported as unreadable, like a file
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = Path(entry.path)
        if is_folder(entry.path):
            yield from _walk(path, walk)
        elif _is_image(entry.path):
            walk.images.append(entry.path)
        elif path.suffix.lower() in walk.suffixes:
            yield Input.of_file(path, certain=path.suffix.lower() not in UNCERTAIN_SUFFIXES)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield Input.of_file(path, certain=False)
        elif _may_be_packed(entry.path):
            walk.passed.append(entry.path)
