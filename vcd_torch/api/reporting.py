"""Writes results to files."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vcd_torch.api.index import Index
from vcd_torch.api.modes import plain_modes
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.files import is_stream
from vcd_torch.results import Duplicates, Matches
from vcd_torch.sources.inputs import PathLike, user_path
from vcd_torch.sources.places import VIDEO_SUFFIXES


@plain_modes()
def write_report(
    result: Matches | Duplicates, path: PathLike, *, index: Index | None = None, progress: Progress | None = None
) -> None:
    """Write one HTML page that works offline. `index` lends its thumbnails for references that are not at hand."""
    if not isinstance(result, Matches | Duplicates):
        raise VcdError(
            f"write_report first takes what search, compare or dedup returns, not a {type(result).__name__}; "
            "for some of the matches, give dataclasses.replace(result, matches=chosen)"
        )
    check_output(path := user_path(path))
    Report(result, index).write(path, progress or Progress())


class Report:
    """What is shown to people of a result, for which its files are read again."""

    def __init__(self, result: Matches | Duplicates, index: Index | None, with_page: bool = True) -> None:
        self._given, self._index, self._with_page = result, index, with_page
        self._retouching: dict[int, list[str]] | None = None

    @cached_property
    def _distinct(self) -> tuple[Matches | Duplicates, dict[str, str]]:
        return _with_distinct_ids(self._given) if isinstance(self._given, Matches) else (self._given, {})

    def retouching(self, progress: Progress) -> dict[int, list[str]]:
        """Overlays and changed colours, by the number of each match that could be looked at."""
        if self._retouching is None:
            from vcd_torch.report.retouching import FOR_A_PAGE, FOR_A_TABLE, LONG_REPORT, find_retouching

            result, _ = self._distinct
            effort = FOR_A_PAGE if self._with_page and len(result.matches) <= LONG_REPORT else FOR_A_TABLE
            numbers = [*range(len(result.matches))]
            if isinstance(result, Duplicates) and not self._with_page:  # its table names the edits of no others
                numbers = [*result.evidence().values()]
            found = find_retouching([result.matches[number] for number in numbers], result.videos, effort, progress)
            self._retouching = {numbers[at]: words for at, words in found.items()}
        return self._retouching

    def write(self, path: Path, progress: Progress) -> None:
        from vcd_torch.index.snapshot import Snapshot
        from vcd_torch.methods.geometric.thumbnails import stored_thumbnails
        from vcd_torch.report.page import write_page

        (result, renamed), index = self._distinct, self._index
        has_thumbnails = index and index.joined.index_config().method == "geometric"
        snapshot = index.joined.snapshot() if index and has_thumbnails else Snapshot([])

        def thumbnails(name: str) -> Any:
            # A query may lie where a stored video did and have changed since; its size tells.
            video = result.videos[name]
            number = snapshot.numbers.get(renamed.get(name, name), snapshot.numbers.get(video.location))
            is_stored = number is not None and snapshot.videos[number].size == video.size
            return stored_thumbnails(snapshot, number) if number is not None and is_stored else None

        write_page(result, path, thumbnails, progress, self.retouching(progress), renamed)


def _with_distinct_ids(result: Matches) -> tuple[Matches, dict[str, str]]:
    """The page knows videos by id, which a query may share with another video. Also gives each new id's old one."""
    names = {
        name: f"{name} (reference)"
        for name, video in result.references.items()
        if (query := result.videos.get(name, video)) is not video and not query.location == video.location != ""
    }
    matches = [replace(match, ref_id=names.get(match.ref_id, match.ref_id)) for match in result]
    videos = result.videos | {new: result.references[old]._replace(id=new) for old, new in names.items()}
    return replace(result, matches=matches, videos=videos), {new: old for old, new in names.items()}


def check_output(path: Path) -> None:
    """Earlier results may be replaced, but nothing else."""
    if path.suffix.lower() in VIDEO_SUFFIXES or _holds_other_binary_data(path):
        raise VcdError(f"refusing to write results over {path}, which is no text file; choose another name")
    # The new file is written beside the old one.
    needed = [path] if is_stream(path) else [Path(os.path.realpath(path)).parent, *filter(Path.exists, [path])]
    if path.is_dir() or not all(os.access(place, os.W_OK) for place in needed):
        raise VcdError(f"cannot write {path}; give a file in a folder that exists and can be written")


def _holds_other_binary_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return b"\0" in start and not start.startswith(b"PAR1")
