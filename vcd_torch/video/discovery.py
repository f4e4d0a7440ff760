"""Finds the video files under the paths that a user gives."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vcd_torch.errors import VcdError
from vcd_torch.video.held import is_held
from vcd_torch.video.inputs import Input, Videos

_SUFFIXES = """
    264 265 3g2 3gp asf av1 avi dav divx dv dvr-ms f4v flv gif h264 h265 hevc insv ivf lrv m1v m2t m2ts m2v m4v mjpeg
    mjpg mk3d mkv mod mov mp4 mpe mpeg mpg mpv mts mxf nut obu ogg ogm ogv qt rm rmvb tod ts vob webm wmv wtv xvid y4m
"""
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


def find_videos(videos: Videos) -> list[Input]:
    """Videos as given and those inside folders, in order of name. Links to one file count once."""
    if isinstance(videos, Mapping) and not is_held(videos):
        return [replace(_single(video, 0), id=str(name), named=True) for name, video in videos.items()]
    given = [videos] if isinstance(videos, str | os.PathLike) or is_held(videos) else list(videos)
    found: dict[str, Input] = {}
    visited: set[str] = set()
    for position, entry in enumerate(given):
        is_folder = not is_held(entry) and os.path.isdir(entry)  # noqa: PTH112
        for video in _walk(Path(entry), visited) if is_folder else [_single(entry, position)]:
            known = found.get(key := video.location or video.id)
            if known is None or (Path(known.id).is_symlink() and not Path(video.id).is_symlink()):
                found[key] = video
    if not found:
        raise VcdError(f"no video files in {', '.join(map(str, given)) or 'the input'}")
    return list(found.values())


def _single(video: Any, position: int) -> Input:
    if is_held(video):
        return Input(f"#{position}", held=video)
    if not os.path.lexists(video):
        raise VcdError(f"no such file or folder: {video}")
    return Input.of_file(Path(video))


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
        if os.path.isdir(entry):  # noqa: PTH112 - unlike `Path.is_dir`, it never raises
            yield from _walk(path, visited)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            yield Input.of_file(path)
        elif not path.suffix and entry.is_file(follow_symlinks=False):
            yield Input.of_file(path, certain=False)
