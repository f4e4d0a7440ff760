"""Finds the video files under the paths that a user gives."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vcd_torch.errors import VcdError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_SUFFIXES = """
    264 265 3g2 3gp asf av1 avi dav divx dv dvr-ms f4v flv gif h264 h265 hevc insv ivf lrv m1v m2t m2ts m2v m4v mjpeg
    mjpg mk3d mkv mod mov mp4 mpe mpeg mpg mpv mts mxf nut obu ogg ogm ogv qt rm rmvb tod ts vob webm wmv wtv xvid y4m
"""
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


@dataclass(frozen=True)
class VideoFile:
    path: Path
    certain: bool = True
    """False for a file without a suffix that was met in a folder: if it holds no video, that is no failure."""


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def find_videos(paths: Paths) -> list[VideoFile]:
    """Files as given and the videos inside folders, in order of name. Links to one file count once."""
    roots = as_paths(paths)
    if missing := [root for root in roots if not os.path.lexists(root)]:
        raise VcdError(f"no such file or folder: {missing[0]}")
    found: dict[str, VideoFile] = {}
    visited: set[str] = set()
    for root in roots:
        for video in _walk(root, visited) if os.path.isdir(root) else [VideoFile(root)]:  # noqa: PTH112
            target = os.path.realpath(video.path)
            if target not in found or (found[target].path.is_symlink() and not video.path.is_symlink()):
                found[target] = video
    if not found:
        raise VcdError(f"no video files in {', '.join(map(str, roots)) or 'the input'}")
    return list(found.values())


def _walk(folder: Path, visited: set[str]) -> Iterator[VideoFile]:
    if (target := os.path.realpath(folder)) in visited:
        return
    visited.add(target)
    try:
        # Links go last, so that a folder is known by its own name.
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError:
        yield VideoFile(folder)  # reported as unreadable, like a file
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = Path(entry.path)
        if os.path.isdir(entry):  # noqa: PTH112 - unlike `Path.is_dir`, it never raises
            yield from _walk(path, visited)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield VideoFile(path)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield VideoFile(path, certain=False)
