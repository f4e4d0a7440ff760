"""What the user wants kept, which comes before any merit: preferred folders, and the decisions of a review."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product, takewhile
from pathlib import Path

from vcd_torch.duplicates.files import Files
from vcd_torch.results.review import File, Review, path_of

DROPPED = "you chose to remove it"


@dataclass(frozen=True)
class Choices:
    """By the ids of this run."""

    kept: frozenset[str] = frozenset()
    dropped: frozenset[tuple[str, str]] = frozenset()
    """Each a file that goes whatever is lost with it, and the one that stays in its place."""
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
            dropped=frozenset(
                (name, keeper)
                for removal in removals
                for name, keeper in product(known.likeliest(removal.file), known.alike(removal.keeper))
                # What the user gave up was in these very bytes.
                if (files.checksum(name), files.checksum(keeper)) == (removal.file.sha256, removal.keeper.sha256)
            ),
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
            return "you chose to keep it"
        return "it lies in a preferred folder" if self.standing(video) < self.standing(keeper) else ""

    def why_go(self, video: str, keeper: str) -> str:
        """Why the keeper was chosen over the video, if not for its merits."""
        if self.standing(keeper) < self.standing(video):
            return "you chose to keep the other" if keeper in self.kept else "outside the preferred folder"
        return ""

    def drops(self, video: str, keeper: str) -> bool:
        return (video, keeper) in self.dropped and video not in self.kept


class _Known:
    """Finds the files of an earlier run among the inputs, wherever they have moved."""

    def __init__(self, files: Files, sought: Iterable[File]) -> None:
        self.at: dict[str, list[str]] = defaultdict(list)
        self._by_digest: dict[str, set[str]] = defaultdict(set)
        sizes = {file.size for file in sought}
        for name in files.inputs if sizes else ():
            video = files.video(name)
            file = File.of(video) if video.size in sizes else File(path_of(video) or name)
            self.at[file.path].append(name)
            self._by_digest[file.digest].add(file.path)

    def alike(self, file: File) -> list[str]:
        return [name for path in self._paths(file) for name in self.at[path]]

    def likeliest(self, file: File) -> list[str]:
        """Of several copies, those whose paths end most like the one that it had."""

        def shared_end(path: str) -> int:
            names = zip(Path(path).parts[::-1], Path(file.path).parts[::-1], strict=False)
            return len([*takewhile(lambda pair: pair[0] == pair[1], names)])

        ends = {file.path: 0} if file.path in self._paths(file) else {p: shared_end(p) for p in self._paths(file)}
        most = max(ends.values(), default=0)
        return [name for path, end in ends.items() if end == most for name in self.at[path]]

    def _paths(self, file: File) -> set[str]:
        return self._by_digest[file.digest] if file.digest else {file.path}
