"""Tells a file that was moved from one whose disk is unplugged: both are missing from their path."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

_MOUNT_PARENTS = ("/mnt", "/media", "/media/*", "/run/media", "/run/media/*", "/Volumes")


class Disk(NamedTuple):
    mount: bytes
    system: int
    """The file system's id."""
    root: int
    """The inode at the mount point, which tells apart the folders of one disk that a container may get there."""


class Origin(NamedTuple):
    disk: Disk
    inode: int


class Disks:
    """The disks as they are mounted now."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, Disk] = {}

    def origin(self, path: Path, status: os.stat_result) -> bytes:
        return msgspec.msgpack.encode(Origin(self._disk(path.parent), status.st_ino % 2**64))

    def has_left(self, path: Path, origin: bytes) -> bool:
        """Whether the file is missing although its disk is there."""
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            nearest = next((folder for folder in path.parents if os.path.isdir(folder)), None)  # noqa: PTH112
            try:
                if nearest is None:
                    return False
                return self._disk(nearest) == _decode(origin).disk if origin else not _awaits_disk(nearest, path)
            except OSError:
                return False
        except OSError:
            pass
        return False

    def _disk(self, folder: Path) -> Disk:
        if folder not in self._by_folder:
            if folder == folder.parent or os.path.ismount(folder):
                status = folder.stat()
                system = (os.statvfs(folder).f_fsid if hasattr(os, "statvfs") else 0) or status.st_dev
                self._by_folder[folder] = Disk(os.fsencode(folder), system % 2**64, status.st_ino % 2**64)
            else:
                self._by_folder[folder] = self._disk(folder.parent)
        return self._by_folder[folder]


def is_same_file(origin: bytes, other: bytes) -> bool:
    """Some file systems get a new id at every mount, and any may get a new mount point; one of the two must stay."""
    if not (origin and other):
        return False
    (disk, inode), (other_disk, other_inode) = _decode(origin), _decode(other)
    return inode == other_inode and (disk.system == other_disk.system or disk.mount == other_disk.mount)


def _awaits_disk(folder: Path, missing: Path) -> bool:
    """A guess, for entries that do not know their disk: is this nearest folder a mount point, or a home of such?"""
    if folder == missing.parent and not any(map(folder.parent.match, _MOUNT_PARENTS)):
        return False
    return not os.path.ismount(folder) and (any(map(folder.match, _MOUNT_PARENTS)) or not any(folder.iterdir()))


def _decode(origin: bytes) -> Origin:
    return msgspec.msgpack.decode(origin, type=Origin)
