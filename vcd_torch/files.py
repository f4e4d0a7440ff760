"""Rules for the files that are written for users, and digests of those that are read."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SAMPLES, _SAMPLE_BYTES = 8, 1 << 14
SAMPLED_BYTES = _SAMPLES * _SAMPLE_BYTES


def sampled_digest(path: Path, size: int) -> bytes:
    """Of the size and of samples spread over the file: reading all of it would take as long as decoding it."""
    digest = hashlib.blake2b(size.to_bytes(8), digest_size=16)
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()


def checksum(path: Path) -> str:
    """The SHA-256 of every byte."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def reads_as_formula(text: str) -> bool:
    """Whether a spreadsheet would run a cell that holds this text."""
    return text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))


def is_stream(path: Path) -> bool:
    """Whether it names a pipe, a device or an open descriptor such as /dev/stdout, which cannot be replaced."""
    return path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))


@contextmanager
def whole_or_absent(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block ends well.

    An earlier file hands on its permissions, and a link stays a link. An `OSError` names `path`.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        if is_stream(path):
            yield path
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        with suppress(OSError):  # there is no earlier file, or the disk knows no permissions
            partial.chmod(target.stat().st_mode | 0o200)
        yield partial
        _replace(target, partial)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def _replace(target: Path, partial: Path) -> None:
    with partial.open("r+b") as file:
        os.fsync(file.fileno())  # a network disk may say only now that it is full
    try:
        partial.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        shutil.copyfile(partial, target)  # a file that is mounted into a container by itself can only be overwritten
