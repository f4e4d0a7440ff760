"""What the file system says of the videos: equal bytes, links, recycle bins, and the files that lie beside them."""

import hashlib
import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from vcd_torch.duplicates.extras import Extra
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.places import VIDEO_SUFFIXES
from vcd_torch.video.decoding.container import HEAD_BYTES, is_still_webp

_HEAD_BYTES = 1 << 16
# Those of Windows, macOS, Linux desktops, Android, Samba, Synology and QNAP.
_BIN = re.compile(
    r"/(\$recycle\.bin|(?-i:RECYCLE[RD])|[#@.]recycle|\.trash(es|-\d+)?|trash/files|network trash folder)/"
    r"|/\.trashed-\d+-",
    re.IGNORECASE,
)
# What follows a video's stem in the name of a sidecar: `.en.srt`, `.mp4.xmp`, Sony's `M01.XML`, Kodi's `-poster.jpg`.
_SIDECAR = re.compile(r"(m\d\d|-(poster|thumb|fanart))?\..+", re.DOTALL)
_TRACK_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sub", ".idx", ".sup", ".wav", ".m4a", ".mka", ".ac3")


class Files:
    """The inputs by id. Those at a URL or in memory have no links and no sidecars."""

    def __init__(self, inputs: Iterable[Input]) -> None:
        self.inputs = {source.id: source for source in inputs}
        self._locations = {source.location for source in self.inputs.values()}
        self._listings: dict[Path, list[tuple[str, str]]] = {}

    def in_bin(self, video: str) -> bool:
        return bool(_BIN.search(str(self.inputs[video].location).replace("\\", "/")))

    def is_link(self, video: str) -> bool:
        return self.inputs[video].is_file and os.path.islink(video)  # noqa: PTH114 - it never raises

    def is_same_file(self, video: str, other: str) -> bool:
        one, two = self._status(video), self._status(other)
        return one is not None and two is not None and _identity(one, video) == _identity(two, other)

    def is_alias(self, video: str, other: str) -> bool:
        """Whether they are two ids for one path."""
        is_plain = not (self.is_link(video) or self.is_link(other))
        return is_plain and self.inputs[video].location == self.inputs[other].location

    def freed(self, videos: Iterable[str], sizes: Callable[[str], int]) -> int:
        """The bytes that deleting all of these gives back. A file's space is free only once its last name is gone."""
        names, freed = defaultdict(list), 0
        for video in videos:
            if (status := self._status(video)) is None:
                freed += sizes(video)
            elif not self.is_link(video):
                names[_identity(status, video)].append(status)
        return freed + sum(own[0].st_size for own in names.values() if len(own) >= own[0].st_nlink)

    def sidecars(self, video: str, other: str) -> list[Extra]:
        """The files that belong to the video, and would be orphaned if only the other were kept."""
        return [
            Extra(f"{path.name} beside it", ("tracks" if path.suffix.lower() in _TRACK_SUFFIXES else "tags",))
            for path in sorted(self._beside(video) - self._beside(other))
        ]

    def twins(self, against: Collection[str]) -> dict[str, str]:
        """Each file with the bytes of another, and the one that stands for it: one of `against`, if any are given."""
        sets = [[video for video in self.inputs if self._status(video)]]
        for mark in (_size, _head, _whole):
            sets = [alike for videos in sets for alike in self._split(videos, mark)]
        twins: dict[str, str] = {}
        for videos in sets:
            if original := min((v for v in videos if v in against or not against), key=self._rank, default=None):
                twins |= {video: original for video in videos if video != original and video not in against}
        return twins

    def _rank(self, video: str) -> tuple[bool, bool, int, int, int, str]:
        """The likeliest original comes first."""
        modified = status.st_mtime_ns if (status := self._status(video)) else 0
        return self.in_bin(video), self.is_link(video), -len(self._beside(video)), modified, len(video), video

    def _status(self, video: str) -> os.stat_result | None:
        with suppress(OSError):  # the decoder will say what is wrong with it
            if (source := self.inputs[video]).is_file and (path := Path(source.location)).is_file():
                return path.stat()
        return None

    def _split(self, videos: list[str], mark: Callable[[Path], Hashable]) -> list[list[str]]:
        by_mark = defaultdict(list)
        for video in videos:
            with suppress(OSError):
                by_mark[mark(Path(self.inputs[video].location))].append(video)
        return [alike for alike in by_mark.values() if len(alike) > 1]

    def _beside(self, video: str) -> set[Path]:
        if not self.inputs[video].is_file:
            return set()
        path = Path(self.inputs[video].location)
        if self.is_link(video):  # deleting it takes the link away, not the file
            path = Path(video).parent.resolve() / Path(video).name
        stem, listing = path.stem.lower(), self._listing(path.parent)
        following = (listing[at] for at in range(bisect_left(listing, (stem,)), len(listing)))
        alike = takewhile(lambda names: names[0].startswith(stem), following)
        named_after = {path.parent / name for lower, name in alike if _SIDECAR.fullmatch(lower, len(stem))}
        of_others = VIDEO_SUFFIXES - {path.suffix.lower()}  # a.mkv.xmp does not belong to a.mp4
        return {file for file in named_after if Path(file.stem).suffix.lower() not in of_others}

    def _listing(self, folder: Path) -> list[tuple[str, str]]:
        """The files in it that are no videos, in order of their names in lower case."""
        if folder not in self._listings:
            self._listings[folder] = []
            with suppress(OSError), os.scandir(folder) as entries:
                self._listings[folder] = sorted(
                    (entry.name.lower(), entry.name)
                    for entry in entries
                    if (Path(entry.name).suffix.lower() not in VIDEO_SUFFIXES and entry.path not in self._locations)
                    or _is_thumbnail(Path(entry.path))
                )
        return self._listings[folder]


def _is_thumbnail(path: Path) -> bool:
    """Downloaders save a still WebP beside a video, and its suffix is that of an animated one too."""
    with suppress(OSError):
        if path.suffix.lower() == ".webp" and path.is_file():
            with path.open("rb") as file:
                return is_still_webp(file.read(HEAD_BYTES))
    return False


def _identity(status: os.stat_result, video: str) -> Hashable:
    """Some network file systems number no file."""
    return (status.st_dev, status.st_ino) if status.st_ino else video


def _size(path: Path) -> int:
    return path.stat().st_size


def _head(path: Path) -> int:
    with path.open("rb") as file:
        return hash(file.read(_HEAD_BYTES))


def _whole(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
