"""What a person decided in the report: the content of a decisions file."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vcd_torch.errors import VcdError
from vcd_torch.files import sampled_digest
from vcd_torch.results.outcomes import Video

if TYPE_CHECKING:
    from vcd_torch.results.matches import Match

FORMAT = 1
Span = tuple[float, float]


@dataclass(frozen=True)
class File:
    """Enough to know a video again, also after it has moved."""

    path: str
    """Absolute, and of a link itself. Where there is no file, a URL or the id."""
    size: int = 0
    digest: str = ""
    """Of samples of its bytes, as an index has it."""
    sha256: str = ""
    """Of all its bytes. Only the files of dedup's groups have one."""

    def __post_init__(self) -> None:
        if "\0" in self.path:
            raise ValueError("a path holds a zero byte")

    @classmethod
    def of(cls, video: Video) -> File:
        size, digest = video.size, video.digest
        if not digest and (path := Path(video.location)).is_absolute():
            with suppress(OSError):
                digest = sampled_digest(path, size := path.stat().st_size)
        return cls(path_of(video) or video.id, size, digest.hex())


def path_of(video: Video) -> str:
    """Files are removed by it: so it is absolute, names a link and not its target, and is no id from a manifest."""
    return str(Path(video.id).absolute() if os.path.realpath(video.id) == video.location else video.location)


@dataclass(frozen=True)
class Mark:
    """A match that was marked as right or as wrong."""

    query: File
    ref: File
    query_start: float
    query_end: float
    ref_start: float
    ref_end: float


@dataclass(frozen=True)
class Removal:
    file: File
    keeper: File
    chosen: bool = False
    """By the person, whatever is lost with the file. Otherwise dedup proposed it."""


class Marks:
    """Finds the marks on a pair of videos by their content, in either direction."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_pair: dict[tuple[str, str], list[tuple[Mark, Span, Span]]] = defaultdict(list)
        for mark in marks:
            query, ref = (file.digest or file.path for file in (mark.query, mark.ref))
            spans = (mark.query_start, mark.query_end), (mark.ref_start, mark.ref_end)
            self._by_pair[query, ref].append((mark, spans[0], spans[1]))
            self._by_pair[ref, query].append((mark, spans[1], spans[0]))
        self._marked = {name for name, _ in self._by_pair}

    def between(self, query: Video, reference: Video) -> bool:
        return any(self._of_pair(query, reference))

    def on(self, match: Match, query: Video, reference: Video) -> list[Mark]:
        """Those that span most of the match in both videos, since another run may put its ends a little elsewhere."""
        return [
            mark
            for mark, query_span, ref_span in self._of_pair(query, reference)
            if _spans_most(query_span, match.query_start, match.query_end)
            and _spans_most(ref_span, match.ref_start, match.ref_end)
        ]

    def _of_pair(self, query: Video, reference: Video) -> Iterator[tuple[Mark, Span, Span]]:
        # The reference first: an index has its digest, while a query's must be read.
        marked = _known_as(reference) & self._marked if self._marked else ()
        for pair in product(_known_as(query), marked) if marked else ():
            yield from self._by_pair.get(pair, ())


def _known_as(video: Video) -> set[str]:
    file = File.of(video)
    return {file.path, file.digest or file.path}


def _spans_most(span: Span, start: float, end: float) -> bool:
    return min(end, span[1]) - max(start, span[0]) >= 0.5 * (end - start)


@dataclass(frozen=True)
class Review:
    right: list[Mark] = field(default_factory=list)
    wrong: list[Mark] = field(default_factory=list)
    keep: list[File] = field(default_factory=list)
    """The files that the person chose to keep."""
    remove: list[Removal] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Review:
        """From a decisions file, or from the JSON of dedup, of which nothing counts as chosen."""
        try:
            document = json.loads(path.read_bytes())
            if isinstance(document, dict) and "groups" in document:
                return cls(remove=_proposed(document))
            if not isinstance(document, dict) or "vcd_decisions" not in document:
                raise ValueError("it is other JSON")
            if document["vcd_decisions"] != FORMAT:
                raise VcdError(f"{path} was saved by a later release; upgrade vcd-torch")
            return msgspec.convert(document, cls)
        except OSError as error:
            raise VcdError(f"cannot read the decisions {path}: {error.strerror}") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            fault = "it is no JSON" if isinstance(error, UnicodeError) or getattr(error, "pos", 1) == 0 else error
            raise VcdError(
                f"cannot use {path} ({fault}); give the decisions that a report saved, or the output of dedup --json"
            ) from None

    @cached_property
    def rejected(self) -> Marks:
        return Marks(self.wrong)


@dataclass(frozen=True)
class _Group:
    keep: str
    duplicates: list[str]


@dataclass(frozen=True)
class _DedupOutput:
    groups: list[_Group]
    removable: list[str]
    files: dict[str, File]


def _proposed(document: dict[str, Any]) -> list[Removal]:
    """Whoever takes a file out of either list means it to stay."""
    if "files" not in document:
        raise ValueError("it has no checksums, so run dedup again")
    output = msgspec.convert(document, _DedupOutput)
    removable = set(output.removable)
    pairs = [(name, group.keep) for group in output.groups for name in group.duplicates if name in removable]
    if unknown := {name for pair in pairs for name in pair} - output.files.keys():
        raise ValueError(f"{min(unknown)} is not among its files")
    return [Removal(output.files[name], output.files[keeper]) for name, keeper in pairs]
