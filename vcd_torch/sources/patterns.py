"""Leaves out the paths that fit a user's patterns."""

import glob
import os
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import filterfalse
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input, PathLike, user_path


class Exclusions:
    """A pattern fits a path if it fits whole names in it: a file's, a folder's, or several in a row."""

    def __init__(self, patterns: PathLike | Iterable[PathLike] = ()) -> None:
        given = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
        self._here = Path.cwd() if given else Path()
        self._anchored: set[str] = set()
        self._anywhere: set[str] = set()
        for pattern in filter(None, map(os.fsdecode, given)):
            path = user_path(pattern)
            if path.is_absolute() or pattern.startswith(("./", "../")):
                self._anchored |= _forms(os.path.realpath(path)) | _forms(os.path.normpath(self._here / path))
            else:
                self._anywhere |= _forms(pattern)

    def fit(self, video: Input | Video) -> bool:
        if not (self._anchored or self._anywhere):
            return False
        for name in filter(None, {video.id, str(video.location)}):
            # The folders above the working directory are not what a pattern means.
            near = str(Path(name).relative_to(self._here)) if Path(name).is_relative_to(self._here) else name
            whole = os.path.normpath(self._here / name)
            if any(fnmatch(_enclosed(near), f"*{form}*") for form in self._anywhere) or any(
                fnmatch(_enclosed(whole), f"{form}*") for form in self._anchored
            ):
                return True
        return False

    def leave_lazily(self, videos: Iterable[Input]) -> Iterable[Input]:
        """As `leave`, but a stream stays one."""
        return self.leave(videos) if isinstance(videos, list) else filterfalse(self.fit, videos)

    def leave(self, videos: list[Input]) -> list[Input]:
        if not (left := [video for video in videos if not self.fit(video)]) and videos:
            raise VcdError(f"every video is excluded, such as {videos[0].id}; give narrower patterns")
        return left


def _forms(pattern: str) -> set[str]:
    """`**` may also stand for no folder, and brackets for themselves, as in `Film [2019]`."""
    enclosed = _enclosed(pattern)
    return {enclosed, enclosed.replace("/**/", "/"), glob.escape(enclosed)}


def _enclosed(path: str) -> str:
    return f"/{path.replace(os.sep, '/').strip('/')}/"
