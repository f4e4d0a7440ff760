"""Moves files aside and back. At every moment, each has a complete copy in one of its two places."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from vcd_torch.duplicates.aside import RECORD_NAME, Record, locked_record, place_aside
from vcd_torch.engine.progress import Progress
from vcd_torch.files import checksum
from vcd_torch.results import Problem
from vcd_torch.results.duplicates import Moves
from vcd_torch.results.review import File, Removal, Review

Signature = tuple[int, ...]


class _Stays(Exception):
    """Why a file is left where it is."""


def move_aside(review: Review, folder: Path, progress: Progress) -> Moves:
    removals = {removal.file.path: removal for removal in review.remove}
    checks, moves = _Checks(review, folder), Moves()
    folder.mkdir(parents=True, exist_ok=True)
    with locked_record(folder) as record:
        begun = set(record.paths())
        record.add(path for path in removals if _is_local(path) and not os.path.lexists(place_aside(folder, path)))

        def move(path: str) -> bool:
            if not _is_local(path):
                raise _Stays("it is no file on this machine")
            if os.path.lexists(target := place_aside(folder, path)) and path not in begun:
                raise _Stays(f"another file lies at {target}")
            if os.path.lexists(target) and not os.path.lexists(path):
                return False
            _move(Path(path), target, partial(checks.confirm, removals[path]))
            return True

        _each("Moving", list(removals), move, moves, progress)
        _tidy(record, folder, removals)
    return moves


def put_back(review: Review | None, folder: Path, progress: Progress) -> Moves:
    """The files that the review lists, or without one all."""
    moves = Moves()
    if not (folder / RECORD_NAME).exists():
        return moves
    with locked_record(folder) as record:
        paths = record.paths()
        if review is not None:
            paths = sorted({removal.file.path for removal in review.remove}.intersection(paths))

        def move(path: str) -> bool:
            if os.path.lexists(source := place_aside(folder, path)):
                _move(source, Path(path))
            elif not os.path.lexists(path):
                raise _Stays(f"it is no longer in {folder}")
            else:
                return False
            return True

        _each("Putting back", paths, move, moves, progress)
        _tidy(record, folder, paths)
        moves.aside = len(record.paths())
    return moves


def _is_local(path: str) -> bool:
    return Path(path).is_absolute()


def _each(stage: str, paths: Sequence[str], move: Callable[[str], bool], moves: Moves, progress: Progress) -> None:
    """`move` says whether there was anything left to do."""
    progress.started(stage, len(paths))
    for path in paths:
        try:
            (moves.moved if move(path) else moves.already).append(path)
        except (_Stays, OSError) as error:
            reason = f"{error.strerror}: {error.filename or path}" if isinstance(error, OSError) else str(error)
            moves.skipped.append(problem := Problem(path, reason))
            progress.skipped(problem)
        progress.finished_file()


def _tidy(record: Record, folder: Path, paths: Collection[str]) -> None:
    """Leaves no partial copy, and no trace of the files that do not lie aside."""
    paths = [*filter(_is_local, paths)]
    for path in paths:
        for place in (Path(path), place_aside(folder, path)):
            with suppress(OSError, ValueError):
                _partial(place).unlink()
    absent = [path for path in paths if _is_absent(place_aside(folder, path))]
    for place in (place_aside(folder, path) for path in absent):
        for parent in place.relative_to(folder).parents[:-1]:
            with suppress(OSError):  # it is not empty
                (folder / parent).rmdir()
    record.forget(absent)


def _is_absent(path: Path) -> bool:
    """Not merely out of reach."""
    try:
        path.lstat()
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
    return False


class _Checks:
    """Reads a file once, and again only if the file system says that it was touched since."""

    def __init__(self, review: Review, folder: Path) -> None:
        self._folder = folder
        self._going = {_entry(removal.file.path) for removal in review.remove}
        self._kept = {_entry(file.path) for file in review.keep}
        self._checksums: dict[tuple[str, Signature], str] = {}

    def confirm(self, removal: Removal) -> None:
        file, keeper = Path(removal.file.path), Path(removal.keeper.path)
        which = f"the kept file {keeper}"
        if _entry(file) in self._kept:
            raise _Stays("it is also listed to keep")
        if _entry(keeper) in self._going:
            raise _Stays(f"{which} is listed to go too")
        if not _is_local(removal.keeper.path):
            raise _Stays(f"the kept file {removal.keeper.path} is not on this machine, and cannot be checked")
        if keeper.is_symlink():
            raise _Stays(f"{which} is only a link")
        if _entry(keeper).is_relative_to(self._folder):
            raise _Stays(f"{which} lies in {self._folder}; choose another folder")
        # Reading one takes long enough for the other to change.
        for _ in range(2):
            self._confirm(removal.file, "it")
            self._confirm(removal.keeper, which)
        if os.path.samestat(file.lstat(), keeper.stat()) and keeper.stat().st_ino:
            raise _Stays(f"it is the same file as {keeper}")

    def _confirm(self, file: File, which: str) -> None:
        try:
            status = (path := Path(file.path)).stat()
        except FileNotFoundError:
            raise _Stays(f"{which} is no longer there") from None
        if not file.sha256:
            raise _Stays(f"{which} has no checksum; run dedup again")
        key = file.path, _signature(status)
        if key not in self._checksums and stat.S_ISREG(status.st_mode) and status.st_size == file.size:
            self._checksums[key] = checksum(path)
        if self._checksums.get(key) != file.sha256:
            raise _Stays(f"{which} has changed since it was compared")


def _entry(path: str | Path) -> Path:
    """The same for all ways to one entry of a folder."""
    return Path(os.path.realpath(Path(path).parent), Path(path).name)


def _signature(status: os.stat_result) -> Signature:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _move(source: Path, target: Path, confirm: Callable[[], None] = lambda: None) -> None:
    """To another disk, the source goes only once its copy is on that disk and has been read back."""
    confirm()
    before = source.lstat()
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            _rename(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        if not os.access(source.parent, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(source.parent))
        _copy(source, target)
    elif os.path.samestat(before, target.lstat()) or _content(source) != _content(target):
        raise _Stays(f"another file lies at {target}")
    for parent in target.parents:  # any of them may be new
        with suppress(OSError):  # not every system can do this for a folder
            _sync(parent)
    confirm()
    if _signature(source.lstat()) != _signature(before):
        raise _Stays("it changed while it was copied")
    source.unlink()


def _copy(source: Path, target: Path) -> None:
    (copy := _partial(target)).unlink(missing_ok=True)
    try:
        shutil.copyfile(source, copy, follow_symlinks=False)
        if not copy.is_symlink():
            _sync(copy)
        if _content(copy) != _content(source):
            raise _Stays(f"its copy in {target.parent} differs from it")
        # Not every disk knows owners and permissions, nor lets every user set them.
        with suppress(OSError, AttributeError):
            os.chown(copy, source.lstat().st_uid, source.lstat().st_gid, follow_symlinks=False)
        with suppress(OSError):
            shutil.copystat(source, copy, follow_symlinks=False)
        _rename(copy, target)
    finally:
        copy.unlink(missing_ok=True)


def _rename(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        raise _Stays(f"another file lies at {target}")
    source.rename(target)


def _partial(target: Path) -> Path:
    """Always the same, so that the next run finds what a killed one left."""
    return target.with_name(f".vcd-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.partial")


def _content(path: Path) -> Path | str | None:
    return path.readlink() if path.is_symlink() else checksum(path) if path.is_file() else None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
