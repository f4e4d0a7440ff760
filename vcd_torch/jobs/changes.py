"""Tells which files an index has not seen yet."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vcd_torch.index.catalogue import holds_index, open_catalogue
from vcd_torch.results import Additions, Video
from vcd_torch.video.inputs import Input

_SAMPLES, _SAMPLE_BYTES = 8, 1 << 14


class Stamp(NamedTuple):
    size: int = 0
    modified_ns: int = 0
    digest: bytes = b""


def find_new(folder: Path, files: Sequence[Input], additions: Additions) -> dict[Input, Stamp]:
    """The files that must be decoded, by their real paths. Entries of files that have moved follow them.

    Stamps are taken before decoding, so a file that is still being written is indexed again next time.
    """
    known: dict[str, Video] = {}
    if holds_index(folder):
        with open_catalogue(folder) as catalogue:
            known = {video.id: video for video in catalogue.videos()}
    by_digest: dict[bytes, list[Video]] = {}
    for video in known.values():
        by_digest.setdefault(video.digest, []).append(video)

    new, moves = {}, []
    for file in files:
        path = Path(file.location)
        stamp = Stamp()
        with suppress(OSError):  # the decoder will say what is wrong with it
            status, entry = path.stat(), known.get(file.stored_id)
            if entry and (entry.size, entry.modified_ns) == (status.st_size, status.st_mtime_ns):
                additions.unchanged.append(entry.id)
                continue
            if path.is_file():
                stamp = Stamp(status.st_size, status.st_mtime_ns, _digest(path, status.st_size))
        twins = by_digest.get(stamp.digest, []) if stamp.digest else []
        if gone := next((twin for twin in twins if not os.path.lexists(twin.id)), None):
            twins.remove(gone)
            moves.append((gone.id, str(path), stamp.modified_ns))
        else:
            new[replace(file, id=file.stored_id)] = stamp
    if moves:
        with open_catalogue(folder, write=True) as catalogue:
            for move in moves:
                catalogue.move_video(*move)
        additions.moved += [new_id for _, new_id, _ in moves]
    return new


def _digest(path: Path, size: int) -> bytes:
    """Of the size and of samples spread over the file: reading all of it would take as long as decoding it."""
    digest = hashlib.blake2b(size.to_bytes(8), digest_size=16)
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
