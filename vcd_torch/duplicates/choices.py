"""What the user wants kept, which comes before any merit: preferred folders, and the decisions of a review."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path

from vcd_torch.duplicates.files import Files
from vcd_torch.results.review import File, Review, path_of

DROPPED, _KEPT, _PREFERRED = CHOSEN = "you chose to remove it", "you chose to keep it", "it lies in a preferred folder"


@dataclass(frozen=True)
class Choices:
    """By the ids of this run."""

    kept: frozenset[str] = frozenset()
    dropped: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The files that go whatever is lost with them, each with those that may stay in its place."""
    rejected: frozenset[tuple[str, str]] = frozenset()
    """The query and the reference of each match that was marked as wrong."""
    preference: Mapping[str, int] = field(default_factory=dict)
    """Above 0 for a file in a preferred folder, and highest for the first."""

    @classmethod
    def of(cls, review: Review, prefer: Sequence[Path], files: Files) -> "Choices":
        removals = [removal for removal in review.remove if removal.chosen]
        pairs = [(mark.query, mark.ref) for mark in review.wrong]
        named = chain(review.keep, *pairs, *((removal.file, removal.keeper) for removal in removals))
        known = _Known(files, named)
        folders = [Path(os.path.realpath(folder)) for folder in reversed(prefer)]
        return cls(
            kept=frozenset(name for file in review.keep for name in known.likeliest(file) + known.at[file.path]),
            # What the user gave up was in these very bytes.
            dropped={
                name: known.identical(removal.keeper)
                for removal in removals
                for name in known.identical(removal.file).intersection(known.likeliest(removal.file))
            },
            rejected=frozenset(both for a, b in pairs for both in product(known.likeliest(a), known.likeliest(b))),
            preference={
                name: level
                for level, folder in enumerate(folders, 1)
                for name, source in files.inputs.items()
                if Path(source.location).is_relative_to(folder)
            },
        )

    def standing(self, video: str) -> tuple[bool, int]:
        """The lower, the stronger its claim to be kept."""
        return video not in self.kept, -self.preference.get(video, 0)

    def why_stay(self, video: str, keeper: str) -> str:
        if video in self.kept:
            return _KEPT
        return _PREFERRED if self.standing(video) < self.standing(keeper) else ""

    def why_go(self, video: str, keeper: str) -> str:
        """Why the keeper was chosen over the video, if not for its merits."""
        if self.standing(keeper) < self.standing(video):
            return "you chose to keep the other" if keeper in self.kept else "outside the preferred folder"
        return ""

    def drops(self, video: str, keeper: str) -> bool:
        return keeper in self.dropped.get(video, ()) and video not in self.kept


class _Known:
    """Finds the files of an earlier run among the inputs, wherever they have moved."""

    def __init__(self, files: Files, sought: Iterable[File]) -> None:
        self.at: dict[str, list[str]] = defaultdict(list)
        self._files = files
        self._identical: dict[tuple[str, str], set[str]] = {}
        # The paths of each content, under every number of last names that they have, from none to all.
        self._ending: dict[tuple[str, tuple[str, ...]], set[str]] = defaultdict(set)
        sizes = {file.size for file in sought}
        for name in files.inputs if sizes else ():
            video = files.video(name)
            file = File.of(video) if video.size in sizes else File(path_of(video) or name)
            self.at[file.path].append(name)
            for end in _ends(file.path) if file.digest else ():
                self._ending[file.digest, end].add(file.path)

    def identical(self, file: File) -> set[str]:
        if (key := (file.digest, file.sha256)) not in self._identical:
            alike = (name for path in self._ending[file.digest, ()] for name in self.at[path])
            self._identical[key] = {name for name in alike if self._files.checksum(name) == file.sha256}
        return self._identical[key]

    def likeliest(self, file: File) -> list[str]:
        """Of several copies, those whose paths end most like the one that it had. Without a file, the path must do."""
        found = (self._ending.get((file.digest, end)) for end in _ends(file.path))
        paths = next(filter(None, found), set()) if Path(file.path).is_absolute() else {file.path}
        return [name for path in paths for name in self.at[path]]


def _ends(path: str) -> list[tuple[str, ...]]:
    """The longest first."""
    names = Path(path).parts
    return [names[at:] for at in range(len(names) + 1)]
