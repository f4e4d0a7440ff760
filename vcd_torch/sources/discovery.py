"""Finds the videos in what a user gives: paths, folders, patterns, URLs, manifests and videos in memory."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.sources.held import is_held
from vcd_torch.sources.inputs import Input, Videos
from vcd_torch.sources.manifests import MANIFEST_SUFFIXES, read_manifest
from vcd_torch.sources.remote import check_protocol, fetched, list_files
from vcd_torch.sources.urls import Url, is_url

_SUFFIXES = """
    264 265 3g2 3gp asf av1 avi dav divx dv dvr-ms f4v flv gif h264 h265 hevc insv ivf lrv m1v m2t m2ts m2v m4v mjpeg
    mjpg mk3d mkv mod mov mp4 mpe mpeg mpg mpv mts mxf nut obu ogg ogm ogv qt rm rmvb tod ts vob webm wmv wtv xvid y4m
"""
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_WANTED = "give a path, a URL, a video in memory, a list of those, or a mapping from ids to single videos"


def find_videos(videos: Videos) -> list[Input]:
    """Videos as given and those inside folders, in order of name. Links to one file count once. Ids are unique."""
    if is_held(videos) or isinstance(videos, str | os.PathLike):
        given = [videos]
    elif isinstance(videos, Mapping):
        return _unique([_with_id(video, str(name)) for name, video in videos.items()], [])
    elif isinstance(videos, Iterable) or hasattr(videos, "__getitem__"):
        given = list(videos)  # type: ignore[arg-type]
    else:
        raise VcdError(f"cannot take videos from {_kind(videos)}; {_WANTED}")
    found: list[Input] = []
    places: list[str] = []
    visited: set[str] = set()
    for position, entry in enumerate(given):
        if is_held(entry):
            found.append(Input(f"#{position}", held=entry))
        else:
            places.append(place := _place(entry))
            found += _expand(place, visited)
    return _unique(found, places)


def one_video(video: Any) -> Input:
    """A single file, URL or video in memory. Whether it exists shows when it is read."""
    if is_held(video):
        return Input("#0", held=video)
    return _file(_place(video))


def _with_id(video: Any, video_id: str) -> Input:
    if not video_id:
        raise VcdError("an id cannot be empty")
    if is_held(video):
        return Input(video_id, held=video, named=True)
    place = _place(video)
    if _is_folder(place) or _suffix(place) in MANIFEST_SUFFIXES:
        raise VcdError(f"the id {video_id!r} must name one video, but {place} is a folder or a manifest")
    if not (isinstance(place, Url) or os.path.lexists(place)):
        raise VcdError(f"no such file: {place}")
    return replace(_file(place), id=video_id, named=True)


def _place(entry: Any) -> str:
    """A local path, or a `Url`."""
    if not isinstance(entry, str | os.PathLike):
        raise VcdError(f"cannot read {_kind(entry)} as one video; {_WANTED}")
    if "\0" in (text := os.fsdecode(entry)):
        raise VcdError("a path cannot hold a zero byte; give the content of a video as bytes")
    if os.path.lexists(text):
        return str(text)
    if local := re.match(r"(?:file|local)://(?:localhost(?=/))?(.*)", text, re.IGNORECASE):
        # fsspec takes the path as it stands, while browsers and `Path.as_uri` quote it.
        return local[1] if os.path.lexists(local[1]) else unquote(local[1], errors="surrogateescape")
    if is_url(text):
        check_protocol(url := Url(text))
        return url
    if not isinstance(entry, str) and re.match(r"\w\w+:/", text):
        raise VcdError("give a URL as a string, not as a Path, which drops one of its slashes")
    return str(text)


def _expand(place: str, visited: set[str]) -> Iterator[Input]:
    if isinstance(place, Url):
        yield from _expand_url(place, visited)
    elif _is_folder(place):
        yield from _walk(Path(place), visited)
    elif os.path.lexists(place):
        yield from _named(place, visited)
    elif fitting := sorted(glob.glob(place, recursive=True)):  # noqa: PTH207 - `Path.glob` takes no absolute pattern
        for path in fitting:
            yield from _walk(Path(path), visited) if _is_folder(path) else _met(path, place, visited)
    else:
        raise VcdError(f"no such file or folder: {place}")


def _expand_url(url: Url, visited: set[str]) -> Iterator[Input]:
    is_pattern = "*" in url.path or (not url.is_http and re.search(r"[?[]", url.path))
    # Asking the server what each of these is would make a long list slow.
    if not (is_pattern or _is_folder(url)) and (url.is_http or _suffix(url) in VIDEO_SUFFIXES | MANIFEST_SUFFIXES):
        yield from _named(url, visited)
        return
    if not (files := list_files(url)):
        raise VcdError(f"no such file or folder: {url}")
    for file, below in files:
        if not below:
            yield from _named(file, visited)
        elif not re.search(r"(^|/)\.", below) and (_suffix(file) or not url.is_http):
            yield from _met(file, url if is_pattern else "", visited)


def _met(place: str, pattern: str, visited: set[str]) -> Iterator[Input]:
    """A file in a listing counts as named only if the pattern spells out its suffix."""
    if not (suffix := _suffix(place)):
        yield _file(place, certain=False)
    elif suffix in VIDEO_SUFFIXES or suffix == _suffix(pattern):
        yield from _named(place, visited)


def _named(place: str, visited: set[str]) -> Iterator[Input]:
    if (suffix := _suffix(place)) not in MANIFEST_SUFFIXES:
        yield _file(place)
        return
    if isinstance(place, Url):
        try:
            with fetched(place) as copy:
                entries = read_manifest(copy, suffix, place)
        except UnreadableVideo as error:
            raise VcdError(f"cannot use the manifest {place}: {error}") from None
    else:
        entries = read_manifest(Path(place), suffix, place)
    for entry in entries:
        listed = _place(_beside(place, entry.path))
        if not _is_folder(listed):
            yield replace(_file(listed), id=entry.id, named=True) if entry.id else _file(listed)
        elif entry.id:
            raise VcdError(f"cannot use the manifest {place}: {entry.place} gives one id to the folder {listed}")
        else:
            yield from _expand(listed, visited)


def _beside(manifest: str, path: str) -> str:
    if is_url(path) or Path(path).is_absolute():
        return path
    return manifest.beside(path) if isinstance(manifest, Url) else str(Path(manifest).parent / path)


def _walk(folder: Path, visited: set[str]) -> Iterator[Input]:
    if (target := os.path.realpath(folder)) in visited:
        return
    visited.add(target)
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
        if _is_folder(entry.path):
            yield from _walk(path, visited)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield Input.of_file(path)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield Input.of_file(path, certain=False)


def _unique(videos: list[Input], places: list[str]) -> list[Input]:
    found: dict[str, Input] = {}
    for video in videos:
        known = found.setdefault(key := video.stored_id or video.id, video)
        if known is video:
            continue
        if known.named or video.named:
            raise VcdError(f"two videos have the id {key!r}")
        if os.path.islink(known.id) and not os.path.islink(video.id):  # noqa: PTH114 - it never raises
            found[key] = video
    if not found:
        raise VcdError(f"no video files in {', '.join(places) or 'the input'}")
    shown: dict[str, Input] = {}
    for video in found.values():
        if shown.setdefault(video.id, video) is not video:
            raise VcdError(f"two videos have the id {video.id!r}")
    return list(found.values())


def _file(place: str, certain: bool = True) -> Input:
    return Input(str(place), place, certain=certain) if isinstance(place, Url) else Input.of_file(Path(place), certain)


def _is_folder(place: str) -> bool:
    # Unlike `Path.is_dir`, this never raises.
    return place.path.endswith("/") if isinstance(place, Url) else os.path.isdir(place)  # noqa: PTH112


def _suffix(place: str) -> str:
    return PurePosixPath(place.path if isinstance(place, Url) else place).suffix.lower()


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"
