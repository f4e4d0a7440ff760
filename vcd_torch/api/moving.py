"""Clears out duplicates, in a way that can be undone."""

import os
from pathlib import Path

from vcd_torch.duplicates.moving import move_aside, put_back
from vcd_torch.engine.progress import Progress
from vcd_torch.errors import VcdError
from vcd_torch.results.duplicates import Duplicates, Moves
from vcd_torch.results.review import Review
from vcd_torch.sources.inputs import PathLike, user_path
from vcd_torch.sources.urls import is_url


def move(
    decisions: PathLike | Duplicates | None, to: PathLike, *, undo: bool = False, progress: Progress | None = None
) -> Moves:
    """Move the removable files into the folder `to`, each under its own path. Nothing is deleted or overwritten.

    `decisions` is the file that a report saved, the JSON of `vcd dedup`, or what `dedup` returned. A file is left where
    it is, and listed in the result's `skipped`, if it or the one that is kept in its place has changed.

    `undo` puts those files back; with `None` for `decisions`, all that were moved to this folder.
    """
    if is_url(text := os.fsdecode(to)) or not text:
        raise VcdError(f"cannot move files to {text!r}; give a folder on this machine")
    if (folder := Path(os.path.realpath(user_path(to)))).exists() and not folder.is_dir():
        raise VcdError(f"{text} is a file; give a folder to move the videos to")
    if undo and not folder.exists():
        raise VcdError(f"there is no folder {text}; give the one that the files were moved to")
    review = None
    if isinstance(decisions, Duplicates):
        review = Review(remove=decisions.removals)
    elif decisions is not None:
        review = Review.read(user_path(decisions))
    if undo:
        return put_back(review, folder, progress or Progress())
    if review is None:
        raise VcdError("give the decisions that a report saved, or the output of dedup --json")
    return move_aside(review, folder, progress or Progress())
