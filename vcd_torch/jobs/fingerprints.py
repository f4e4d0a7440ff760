"""Extracts an input's fingerprint, in its stored form or its query form, and packs it for users to keep.

A packed fingerprint is one flat dict of tensors, which can be given in place of its video. `vcd_fingerprint` () is the
format, `duration` () is in seconds, `size` (2,) is width and height, `recipe` (16,) is a digest of the index config,
and `damage` (N,) is text. A form's tensors follow under its name, such as `stored.thumbnails`, each with its pieces end
to end. `FORM.lengths` (pieces, tensors) says where to cut them, and `FORM.checksum` covers all of that: an index must
never be given tensors that were cast, padded or mixed up on the way.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, ClassVar, Literal, TypeVar

import torch

from vcd_torch.engine.tasks import Task, Tools
from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.results import Video
from vcd_torch.sources.held import FINGERPRINT, is_fingerprint
from vcd_torch.sources.inputs import Input
from vcd_torch.video.arrays import is_array
from vcd_torch.video.frames import Chunk

Value = TypeVar("Value")
Form = Literal["stored", "query"]
Forms = Mapping[Form, Sequence[Tensors]]
"""The pieces of each form. The stored form is one piece."""

FORMAT = 1
_HEADER = (FINGERPRINT, "duration", "size", "recipe", "damage")


class Extract(Task):
    """Gives the stored form."""

    value_type: ClassVar[Any] = Tensors

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        if is_fingerprint(source.held):
            video, (form,) = unpack(source, tools.index_config, "stored", torch.device("cpu"))
            return video, form
        with tools.reader.open(source, tools.method.stored_views) as reading, tools.reader.ahead(reading) as chunks:
            form = tools.method.extract(chunks)
        return reading.video, form


def query_pieces(
    source: Input, tools: Tools, extract: Callable[[Iterable[Chunk]], Iterator[Tensors]]
) -> Generator[Tensors, None, Video]:
    """Yields the pieces of the query form, and then returns the video."""
    if is_fingerprint(source.held):
        video, given = unpack(source, tools.index_config, "query", tools.method.device)
        yield from given
        return video
    with tools.reader.open(source, tools.method.query_views) as reading, tools.reader.ahead(extract(reading)) as pieces:
        yield from pieces
    return reading.video


def with_query_form(
    source: Input, tools: Tools, use: Callable[[Iterator[Tensors]], Value]
) -> tuple[Video | None, Value]:
    """Streams the pieces through `use`. The video is known only if that reads them all."""
    video = None

    def pieces() -> Generator[Tensors, None, None]:
        nonlocal video
        video = yield from query_pieces(source, tools, tools.method.extract_query)

    with closing(pieces()) as own:
        value = use(own)
    return video, value


class ExtractWhole(Task):
    """Gives the pieces of one form, or with `form` left out those of both, from one reading."""

    form: Form | None = None

    def run(self, source: Input, tools: Tools) -> tuple[Video, Forms]:
        if self.form == "stored":
            video, stored = Extract().run(source, tools)
            return video, {"stored": [stored]}
        if self.form == "query":
            query, pieces = with_query_form(source, tools, list)
            assert query
            return query, {"query": pieces}
        with tools.reader.open(source, {**tools.method.stored_views, **tools.method.query_views}) as reading:
            stored, pieces = tools.method.extract_both(reading)
        return reading.video, {"stored": [stored], "query": pieces}


def pack(video: Video, index_config: IndexConfig, forms: Forms) -> Tensors:
    """Ordinary contiguous tensors on the CPU, none of which shares its memory."""
    with torch.inference_mode(False):
        header = {
            FINGERPRINT: torch.tensor(FORMAT),
            "duration": torch.tensor(video.duration, dtype=torch.float64),
            "size": torch.tensor([video.width, video.height]),
            "recipe": torch.tensor(list(_digest(index_config)), dtype=torch.uint8),
            "damage": torch.tensor(list((video.damage or "").encode()), dtype=torch.uint8),
        }
        packed = dict(header)
        for form, pieces in forms.items():
            joined = concatenate(pieces) if pieces else {}
            lengths = [[len(piece[name]) for name in sorted(joined)] for piece in pieces]
            own = {name: tensor.cpu().contiguous() for name, tensor in joined.items()}
            own["lengths"] = torch.tensor(lengths, dtype=torch.long)
            own["checksum"] = torch.tensor(_checksum(header | own))
            packed |= {f"{form}.{name}": tensor for name, tensor in own.items()}
    return packed


def unpack(source: Input, index_config: IndexConfig, form: Form, device: torch.device) -> tuple[Video, list[Tensors]]:
    """The video that an input's fingerprint was made of, and the pieces of one form."""
    given: Mapping[Any, Any] = source.held
    header = {name: _on_cpu(given[name]) for name in _HEADER if is_array(given.get(name))}
    own = {
        name.removeprefix(f"{form}."): _on_cpu(value)
        for name, value in given.items()
        if str(name).startswith(f"{form}.") and is_array(value)
    }
    if (version := header[FINGERPRINT].item()) != FORMAT:
        raise VcdError(f"the fingerprint {source.id} has the format {version}; upgrade vcd-torch to use it")
    if not own:
        role = "a reference" if form == "stored" else "a query"
        raise VcdError(f"the fingerprint {source.id} has no {form} form, which {role} needs; make it with form='both'")
    if "checksum" not in own or own.pop("checksum").tolist() != _checksum(header | own):
        raise VcdError(
            f"the fingerprint {source.id} is not as the Extractor gave it; keep its tensors' names, types and values"
        )
    if bytes(header["recipe"].tolist()) != _digest(index_config):
        raise VcdError(
            f"the fingerprint {source.id} was made with another method, codebook or [describe] setting than "
            f"this {index_config.method} job has; make it with Extractor(index), or with the same options"
        )
    lengths = own.pop("lengths").tolist()
    cut = [own[name].to(device).split([piece[at] for piece in lengths]) for at, name in enumerate(sorted(own))]
    pieces = [dict(zip(sorted(own), parts, strict=True)) for parts in zip(*cut, strict=True)]
    width, height = header["size"].tolist()
    damage = bytes(header["damage"].tolist()).decode() or None
    return Video(source.id, float(header["duration"]), width, height, damage=damage), pieces


def _on_cpu(value: Any) -> torch.Tensor:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(value)


def _digest(index_config: IndexConfig) -> bytes:
    named = json.dumps([index_config.method, index_config.settings], sort_keys=True).encode()
    return hashlib.sha256(named + index_config.codebook).digest()[:16]


def _checksum(tensors: Tensors) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.contiguous().view(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
