"""Keeps the folder that an evaluation writes apart from the user's own files."""

import os
from collections.abc import Iterable
from pathlib import Path

from vcd_torch.errors import VcdError
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import Input, Videos

QUERIES = "queries"
_MARKER = ".vcd-eval"


def check_workspace(folder: Path) -> None:
    """Refuse a folder in which results could replace something of the user's."""
    if os.path.lexists(folder) and not (folder / _MARKER).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VcdError(f"{folder} exists and was not made by `vcd eval`; choose a new or empty folder with --output")


def claim_workspace(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()


def find_footage(videos: Videos, unrelated: Videos | None) -> tuple[list[Input], list[Input]]:
    """The references and the unrelated videos. A file that is given as both is unrelated."""
    others = _without_queries(find_videos(unrelated)) if unrelated else []
    taken = {file.location for file in others}
    references = [file for file in _without_queries(find_videos(videos)) if file.location not in taken]
    if not references:
        raise VcdError("no video is left to search in: each is also under --unrelated, or a query of an earlier run")
    return references, others


def _without_queries(files: Iterable[Input]) -> list[Input]:
    """An earlier run may have written inside the folder of videos."""
    return [
        file
        for file in files
        if Path(file.location).parent.name != QUERIES or not (Path(file.location).parent.parent / _MARKER).exists()
    ]
