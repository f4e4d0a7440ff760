"""The folder that an evaluation writes: it is kept apart from the user's files, and later runs reuse what is in it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import Input, Videos

QUERIES, CACHE = "queries", "cache"
_MARKER = ".vcd-eval"


def check_workspace(folder: Path) -> None:
    """Refuse a folder in which results could replace something of the user's."""
    if os.path.lexists(folder) and not (folder / _MARKER).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VcdError(f"{folder} exists and was not made by `vcd eval`; choose a new or empty folder with --output")


def claim_workspace(folder: Path) -> None:
    check_workspace(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def find_footage(videos: Videos, unrelated: Videos | None) -> tuple[list[Input], list[Input]]:
    """The references and the unrelated videos. A file that is given as both is unrelated."""
    others = _own_files(unrelated) if unrelated else []
    taken = {file.location for file in others}
    references = [file for file in _own_files(videos) if file.location not in taken]
    if not references:
        raise VcdError(
            "no video is left to search in: each is also under --unrelated, or a query of an earlier run; add others"
        )
    return references, others


def _own_files(videos: Videos) -> list[Input]:
    """Without the queries of an earlier run, which may have written inside the folder of videos."""
    found = find_videos(videos)
    if elsewhere := [video.id for video in found if not video.is_file]:
        raise VcdError(f"an evaluation reads each video many times, so save {elsewhere[0]} as a local file first")
    return [file for file in found if not _is_query(Path(file.location))]


def _is_query(path: Path) -> bool:
    return path.parent.name == QUERIES and (path.parent.parent / _MARKER).exists()


def digest(*facts: object) -> str:
    """A file name that changes with any of the facts."""
    return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()


def file_facts(path: str | Path) -> tuple[str, int, int]:
    """Changes whenever the file does."""
    with suppress(OSError):  # the decoder will say what is wrong with it
        status = Path(path).stat()
        return os.path.realpath(path), status.st_size, status.st_mtime_ns
    return str(path), 0, 0
