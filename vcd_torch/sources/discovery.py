"""Finds the videos in what a user gives: paths, folders, patterns, URLs, manifests and videos in memory."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.sources.held import is_held
from vcd_torch.sources.inputs import Input, Videos
from vcd_torch.sources.manifests import MANIFEST_SUFFIXES, Entry, read_manifest
from vcd_torch.sources.places import (
    AUDIO_SUFFIXES,
    UNCERTAIN_SUFFIXES,
    VIDEO_SUFFIXES,
    as_place,
    beside,
    file_at,
    is_folder,
    missing,
    suffix_of,
)
from vcd_torch.sources.remote import fetched, list_files
from vcd_torch.sources.urls import Url

_WANTED = "give a path, a URL, a video in memory, a list of those, or a mapping from ids to single videos"


class _Walk(NamedTuple):
    suffixes: frozenset[str]
    """Of the files that are taken from a folder."""
    visited: set[str]
    """The local folders so far, so that none is walked twice."""


def find_videos(videos: Videos, sound: bool = False) -> list[Input]:
    """Videos as given and those inside folders, in order of name. Links to one file count once. Ids are unique.

    With `sound`, folders also give their audio files.
    """
    if hasattr(videos, "columns"):
        raise VcdError("cannot take videos from a whole table; give its column of paths")
    if getattr(getattr(videos, "dtype", None), "kind", None) in ("O", "U", "T"):  # an array of paths holds no pixels
        given = list(videos)  # type: ignore[arg-type]
    elif is_held(videos) or isinstance(videos, str | os.PathLike):
        given = [videos]
    elif isinstance(videos, Mapping):
        return _unique([_with_id(video, str(name)) for name, video in videos.items()], [])
    elif isinstance(videos, Iterable) or hasattr(videos, "__getitem__"):
        given = list(videos)  # type: ignore[arg-type]
    else:
        raise VcdError(f"cannot take videos from {_kind(videos)}; {_WANTED}")
    found: list[Input] = []
    places: list[str] = []
    walk = _Walk(VIDEO_SUFFIXES | AUDIO_SUFFIXES if sound else VIDEO_SUFFIXES, set())
    for position, entry in enumerate(given):
        if is_held(entry):
            found.append(Input(f"#{position}", held=entry))
        else:
            places.append(place := _place(entry))
            found += _videos_at(place, walk)
    return _unique(found, places)


def stream_videos(videos: Iterator[Any], sound: bool = False) -> Iterator[Input]:
    """As `find_videos`, an entry at a time. It keeps nothing, so a video that comes twice is given twice."""
    if is_held(videos):  # an open file
        videos = iter([videos])
    for position, entry in enumerate(videos):
        yield from [Input(f"#{position}", held=entry)] if is_held(entry) else find_videos(entry, sound)


def one_video(video: Any) -> Input:
    """A single file, URL or video in memory. Whether it exists shows when it is read."""
    if is_held(video):
        return Input("#0", held=video)
    return file_at(_place(video))


def _with_id(video: Any, video_id: str) -> Input:
    if not video_id:
        raise VcdError("an id cannot be empty; give each video a name, or pass a list")
    if is_held(video):
        return Input(video_id, held=video, named=True)
    place = _place(video)
    if is_folder(place) or suffix_of(place) in MANIFEST_SUFFIXES:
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
        searched = any(suffix_of(place) not in MANIFEST_SUFFIXES for place in places)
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


def _shared_id(video_id: str) -> VcdError:
    return VcdError(f"two videos have the id {video_id!r}; give each its own")


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"


def _videos_at(place: str, walk: _Walk) -> Iterator[Input]:
    if isinstance(place, Url):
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
    if not (is_pattern or is_folder(url)) and (url.is_http or suffix_of(url) in walk.suffixes | MANIFEST_SUFFIXES):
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
    if (suffix := suffix_of(place)) in UNCERTAIN_SUFFIXES:
        yield file_at(place, certain=False)
    elif suffix in walk.suffixes or suffix == suffix_of(pattern):
        yield from _named(place, walk)


def _named(place: str, walk: _Walk) -> Iterator[Input]:
    if suffix_of(place) not in MANIFEST_SUFFIXES:
        yield file_at(place)
        return
    for entry in _entries(place):
        listed = as_place(beside(place, entry.path))
        if not is_folder(listed):
            yield replace(file_at(listed), id=entry.id, named=True) if entry.id else file_at(listed)
        elif entry.id:
            fault = f"{entry.place} gives one id to the folder {listed}"
            raise VcdError(f"cannot use the manifest {place}: {fault}; list its videos one by one")
        else:
            yield from _videos_at(listed, walk)


def _entries(manifest: str) -> list[Entry]:
    if not isinstance(manifest, Url):
        return read_manifest(Path(manifest), suffix_of(manifest), manifest)
    try:
        with fetched(manifest) as copy:
            return read_manifest(copy, suffix_of(manifest), manifest)
    except UnreadableVideo as error:
        raise VcdError(f"cannot use the manifest {manifest}: {error}; check the URL and your credentials") from None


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
        elif path.suffix.lower() in walk.suffixes:
            yield Input.of_file(path, certain=path.suffix.lower() not in UNCERTAIN_SUFFIXES)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield Input.of_file(path, certain=False)
