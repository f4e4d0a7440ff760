"""Files that are the same byte for byte, which need not be decoded twice."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from vcd_torch.sources.inputs import Input

_HEAD_BYTES = 1 << 16


def find_twins(inputs: Iterable[Input], against: Collection[str]) -> dict[str, str]:
    """Each file that has the bytes of another, with the one that stands for it: one of `against`, if any are given."""
    twins: dict[str, str] = {}
    for files in _identical_sets(inputs):
        ids = [source.id for source in files]
        if original := next((name for name in ids if name in against or not against), None):
            twins |= {name: original for name in ids if name != original and name not in against}
    return twins


def _identical_sets(inputs: Iterable[Input]) -> list[list[Input]]:
    """Each set has two files or more, with the likeliest original first."""
    sets = [[source for source in inputs if source.is_file and Path(source.location).is_file()]]
    for mark in (_size, _head, _whole):
        sets = [alike for files in sets for alike in _split(files, mark)]
    return [sorted(files, key=_age) for files in sets]


def is_link(source: Input) -> bool:
    return source.is_file and Path(source.id).is_symlink()


def _split(files: list[Input], mark: Callable[[Path], Hashable]) -> list[list[Input]]:
    by_mark = defaultdict(list)
    for source in files:
        with suppress(OSError):  # the decoder will say what is wrong with it
            by_mark[mark(Path(source.location))].append(source)
    return [alike for alike in by_mark.values() if len(alike) > 1]


def _size(path: Path) -> int:
    return path.stat().st_size


def _head(path: Path) -> int:
    with path.open("rb") as file:
        return hash(file.read(_HEAD_BYTES))


def _whole(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _age(source: Input) -> tuple[bool, int, int, str]:
    return is_link(source), Path(source.location).stat().st_mtime_ns, len(source.id), source.id
