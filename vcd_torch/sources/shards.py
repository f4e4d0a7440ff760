"""WebDataset shards: tar files in which the files of one sample follow each other and share a key."""

import json
import posixpath
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any, Self

from vcd_torch.sources.copies import MakeCopy, take_in
from vcd_torch.sources.inputs import Input
from vcd_torch.sources.labels import LabelChoice
from vcd_torch.sources.parts import Part
from vcd_torch.sources.remote import streamed
from vcd_torch.sources.urls import Url

_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst")
_PIECE, _MOST_TEXT = 1 << 20, 1 << 24
_TEXT_FIELDS = ("txt", "text", "cls", "caption")


def is_shard(place: str) -> bool:
    return (place.path if isinstance(place, Url) else place).lower().endswith(_ENDINGS)


def read_shard(shard: str, suffixes: Collection[str], labels: LabelChoice, make_copy: MakeCopy) -> Iterator[Input]:
    """From one pass over an absolute path or a `Url`. What stops that pass comes last, as an input with a `fault`."""
    videos: list[Input] = []
    try:
        with (
            streamed(shard) if isinstance(shard, Url) else Path(shard).open("rb") as file,
            tarfile.open(fileobj=file, mode="r|*", bufsize=1 << 16, tarinfo=_Member) as archive,
        ):
            for key, members in groupby(_files(archive), lambda member: member.key):
                fields: dict[str, Any] = {}
                for member in members:
                    content = archive.extractfile(member)
                    assert content
                    if posixpath.splitext(member.name)[1].lower() in suffixes:
                        location = Part("sample", f"{member.offset_data}/{member.name}", shard).location
                        digest, copy = take_in(iter(partial(content.read, _PIECE), b""), make_copy(member.size))
                        name = f"{key}.{member.field}"
                        videos.append(Input(name, location, named=True, size=member.size, digest=digest, copy=copy))
                    elif labels and member.size <= _MOST_TEXT:
                        fields |= _fields(member.field, content)
                whole, videos = videos, []
                for video in whole:
                    yield replace(video, id=key if len(whole) == 1 else video.id, labels=labels.pick(fields))
    except (OSError, EOFError, tarfile.TarError) as error:
        yield from (replace(video, id=key) if len(videos) == 1 else video for video in videos)
        reason = getattr(error, "strerror", None) or error
        yield Input(str(shard), shard, fault=f"the shard cannot be read to its end ({reason})")


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """`tarfile` would take a damaged or missing header for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from None

    @property
    def key(self) -> str:
        """As WebDataset has it: the name up to the first dot after its folders."""
        return self.name.removeprefix("./").removesuffix(f".{self.field}")

    @property
    def field(self) -> str:
        return self.name.rpartition("/")[2].partition(".")[2]


def _files(archive: tarfile.TarFile) -> Iterator[_Member]:
    """Without the hidden ones, such as those that macOS adds."""
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # or memory would grow with the shard
        assert isinstance(member, _Member)
        if member.isreg() and not member.name.rpartition("/")[2].startswith("."):
            yield member


def _fields(field: str, content: IO[bytes]) -> dict[str, Any]:
    if field.lower() in _TEXT_FIELDS:
        return {field: content.read().decode(errors="replace").strip()}
    with suppress(ValueError, RecursionError):
        if field.lower().endswith("json"):
            return fields if isinstance(fields := json.load(content), dict) else {field: fields}
    return {}
