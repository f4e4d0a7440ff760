"""What the file system says of the videos: equal bytes, links, recycle bins, and the files that lie beside them."""

import os
import re
import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from vcd_torch.duplicates.aside import lying_aside
from vcd_torch.duplicates.verdict import Extra
from vcd_torch.engine.progress import Progress
from vcd_torch.files import checksum
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.places import AUDIO_SUFFIXES, VIDEO_SUFFIXES, is_still_webp, suffix_of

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

    def __init__(self, videos: Iterable[Input], against: Collection[Input] = ()) -> None:
        self.inputs = {source.id: source for source in (*videos, *against)}
        self.against = {source.id for source in against}
        self._statuses: dict[str, os.stat_result] = {}
        self._faults: dict[str, str] = {}
        for name in self.inputs:
            self._look_at(name)
        self._aside = lying_aside(Path(self.inputs[name].location) for name in self._statuses)
        self._checksums: dict[str, str] = {}
        # Sound beside a video belongs to it, even where audio files are compared too.
        self._locations = {
            one.location for one in self.inputs.values() if suffix_of(one.location) not in AUDIO_SUFFIXES
        }
        self._listings: dict[Path, list[tuple[str, str]]] = {}

    def add_against(self, videos: Collection[Input], within_reach: Collection[str]) -> None:
        """Those of an index that have turned out to matter."""
        self.inputs |= {source.id: source for source in videos}
        self.against |= {source.id for source in videos}
        present = [source for source in videos if source.id in within_reach]
        for source in present:
            self._look_at(source.id)
        self._aside |= lying_aside(Path(source.location) for source in present if source.is_file)

    def in_bin(self, video: str) -> bool:
        """Or among the files that were moved aside, which will be deleted just the same."""
        location = str(self.inputs[video].location)
        return Path(location) in self._aside or bool(_BIN.search(location.replace("\\", "/")))

    def video(self, name: str) -> Video:
        """As far as it is known without decoding."""
        video = Video(name, 0.0, 0, 0, self.inputs[name].size, location=self.inputs[name].location)
        status = self._status(name)
        return video._replace(size=status.st_size, modified_ns=status.st_mtime_ns) if status else video

    def fault(self, video: str) -> str | None:
        """Why its bytes cannot be compared."""
        return self._faults.get(video)

    def checksum(self, video: str) -> str:
        """Empty if there is no file, or if that has changed since the run began."""
        with suppress(OSError):
            if before := self._status(video):
                whole, now = self._whole(video), self._path(video).stat()
                if (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns):
                    return whole
        return ""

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
                freed += 0 if self.inputs[video].clip else sizes(video)
            elif not self.is_link(video):
                names[_identity(status, video)].append(status)
        return freed + sum(own[0].st_size for own in names.values() if len(own) >= own[0].st_nlink)

    def sidecars(self, video: str, other: str) -> list[Extra]:
        """The files that belong to the video, and would be orphaned if only the other were kept."""
        return [
            Extra(f"{path.name} beside it", ("tracks" if path.suffix.lower() in _TRACK_SUFFIXES else "tags",))
            for path in sorted(self._beside(video) - self._beside(other))
        ]

    def names_beside(self, video: str) -> list[str]:
        return sorted(path.name for path in self._beside(video))

    def twins(self, standing: Callable[[str], tuple[bool, int]], progress: Progress) -> dict[str, str]:
        """Each file with the bytes of another, and the one that stands for it: one of `against`, if any are given."""

        def rank(video: str) -> tuple[object, ...]:
            """The likeliest original comes first."""
            unfit, modified = (self.in_bin(video), self.is_link(video)), self.video(video).modified_ns
            return unfit, standing(video), -len(self._beside(video)), modified, len(video), video

        def whole(video: str) -> str:
            try:
                return self._whole(video)
            finally:
                progress.finished_file()

        sets = self._split(self._split([list(self._statuses)], lambda video: self._statuses[video].st_size), self._head)
        if sets:
            progress.started("Comparing bytes", sum(map(len, sets)))
        samples = [name for name, source in self.inputs.items() if source.size]
        twins: dict[str, str] = {}
        for videos in self._split(sets, whole) + self._split([samples], lambda video: self.inputs[video].digest):
            if original := min((v for v in videos if v in self.against or not self.against), key=rank, default=None):
                twins |= {video: original for video in videos if video != original and video not in self.against}
        return twins

    def _look_at(self, video: str) -> None:
        try:
            if not (source := self.inputs[video]).is_file:
                self._faults[video] = source.fault or ("" if source.size else "it is no file on this machine")
            elif not stat.S_ISREG((status := self._path(video).stat()).st_mode):
                self._faults[video] = "it is no regular file"
            elif not status.st_size:
                self._faults[video] = "the file is empty"
            else:
                self._statuses[video] = status
        except OSError as error:
            self._faults[video] = str(error.strerror)

    def _path(self, video: str) -> Path:
        return Path(self.inputs[video].location)

    def _status(self, video: str) -> os.stat_result | None:
        """As it was when the run began."""
        return self._statuses.get(video)

    def _split(self, sets: list[list[str]], mark: Callable[[str], Hashable]) -> list[list[str]]:
        by_mark = defaultdict(list)
        for number, videos in enumerate(sets):
            for video in videos:
                try:
                    by_mark[number, mark(video)].append(video)
                except OSError as error:
                    self._faults[video] = str(error.strerror)
        return [alike for alike in by_mark.values() if len(alike) > 1]

    def _head(self, video: str) -> int:
        with self._path(video).open("rb") as file:
            return hash(file.read(_HEAD_BYTES))

    def _whole(self, video: str) -> str:
        if (location := self.inputs[video].location) not in self._checksums:
            self._checksums[location] = checksum(Path(location))
        return self._checksums[location]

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
                    or is_still_webp(Path(entry.path))
                )
        return self._listings[folder]


def _identity(status: os.stat_result, video: str) -> Hashable:
    """Some network file systems number no file."""
    return (status.st_dev, status.st_ino) if status.st_ino else video
