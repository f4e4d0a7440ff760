"""Lists the videos in a folder, behind a pattern or in a manifest, local or at a URL."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.manifests import MANIFEST_SUFFIXES, Entry, read_manifest
from vcd_torch.sources.places import (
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


def videos_at(place: str, visited: set[str]) -> Iterator[Input]:
    """`visited` gains the local folders that are walked, so that none is walked twice."""
    if isinstance(place, Url):
        yield from _expand_url(place, visited)
    elif is_folder(place):
        yield from _walk(Path(place), visited)
    elif os.path.lexists(place):
        yield from _named(place, visited)
    elif fitting := sorted(glob.glob(place, recursive=True)):  # noqa: PTH207 - `Path.glob` takes no absolute pattern
        for path in fitting:
            yield from _walk(Path(path), visited) if is_folder(path) else _met(path, place, visited)
    else:
        raise missing(place)


def _expand_url(url: Url, visited: set[str]) -> Iterator[Input]:
    is_pattern = "*" in url.path or (not url.is_http and re.search(r"[?[]", url.path))
    # Asking the server what each of these is would make a long list slow.
    if not (is_pattern or is_folder(url)) and (url.is_http or suffix_of(url) in VIDEO_SUFFIXES | MANIFEST_SUFFIXES):
        yield from _named(url, visited)
        return
    if not (files := list_files(url)):
        raise missing(url)
    for file, below in files:
        if not below:
            yield from _named(file, visited)
        elif not re.search(r"(^|/)\.", below) and (suffix_of(file) or not url.is_http):
            yield from _met(file, url if is_pattern else "", visited)


def _met(place: str, pattern: str, visited: set[str]) -> Iterator[Input]:
    """A file in a listing counts as named only if the pattern spells out its suffix."""
    if (suffix := suffix_of(place)) in UNCERTAIN_SUFFIXES:
        yield file_at(place, certain=False)
    elif suffix in VIDEO_SUFFIXES or suffix == suffix_of(pattern):
        yield from _named(place, visited)


def _named(place: str, visited: set[str]) -> Iterator[Input]:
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
            yield from videos_at(listed, visited)


def _entries(manifest: str) -> list[Entry]:
    if not isinstance(manifest, Url):
        return read_manifest(Path(manifest), suffix_of(manifest), manifest)
    try:
        with fetched(manifest) as copy:
            return read_manifest(copy, suffix_of(manifest), manifest)
    except UnreadableVideo as error:
        raise VcdError(f"cannot use the manifest {manifest}: {error}; check the URL and your credentials") from None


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
        if is_folder(entry.path):
            yield from _walk(path, visited)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield Input.of_file(path, certain=path.suffix.lower() not in UNCERTAIN_SUFFIXES)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield Input.of_file(path, certain=False)
