"""Extracts an input's fingerprint, in its stored form or its query form, and packs it for users to keep.

A packed fingerprint is one flat dict of tensors, which can be given in place of its video. `vcd_fingerprint` () is the
format, `duration` () is in seconds, `size` (2,) is width and height, `recipe` (16,) is a digest of the index config,
and `damage` (N,) is text. A form's tensors follow under its name, such as `stored.thumbnails`, each with its pieces end
to end. `FORM.lengths` (pieces, tensors) says where to cut them, and `FORM.checksum` covers all of that: an index must
never be given tensors that were cast, padded or mixed up on the way. The forms of its sound, if it has
any, are `stored_sound` and `query_sound`; the first has a digest of its `codebook`.
"""

import hashlib
import json
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, ClassVar, Literal

import torch

from vcd_torch.engine.tasks import Task, Tools
from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.index.catalogue import IndexConfig
from vcd_torch.index.shard import SOUND, Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook
from vcd_torch.methods.sound.spectrogram import COLUMN_RATE
from vcd_torch.results import Video
from vcd_torch.sources.held import FINGERPRINT, is_fingerprint
from vcd_torch.sources.inputs import Input
from vcd_torch.video.arrays import is_array
from vcd_torch.video.frames import Chunk
from vcd_torch.video.samples import Listener, Samples

Form = Literal["stored", "query"]
Forms = Mapping[str, Sequence[Tensors]]
"""The pieces of each form, and as `FORM_sound` those of its sound. All but the query form are one piece."""

FORMAT = 1
# Seconds. Most sound tracks end a little after their pictures.
_LONGER = 1.0
_HEADER = (FINGERPRINT, "duration", "size", "recipe", "damage")


class Extract(Task, kw_only=True):
    """Gives the stored form."""

    sound: bool = False
    value_type: ClassVar[Any] = Tensors

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        if is_fingerprint(source.held):
            video, forms = unpack(source, tools.index_config, "stored", torch.device("cpu"))
            heard = unpack_sound(source, tools.index_config, "stored", torch.device("cpu")) if self.sound else None
            return video, (forms[0] if forms else {}) | _as_section(required(heard, video))
        sound = _stored_sound(tools) if self.sound else None
        with (
            tools.reader.open(source, tools.method.stored_views, sound) as reading,
            tools.reader.ahead(reading) as read,
        ):
            form = tools.method.extract(chunks) if (chunks := _with_frames(read)) else {}
        heard = sound.finish() if sound else None
        return lasting(reading.video, heard), form | _as_section(heard)


class ExtractSound(Task):
    """Gives the section of the stored form that is sound, and decodes no pictures."""

    value_type: ClassVar[Any] = Tensors

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        with tools.reader.open(source, {}, sound := _stored_sound(tools)) as reading:
            deque(reading, maxlen=0)
        return reading.video, _as_section(sound.finish())


def query_pieces(
    source: Input,
    tools: Tools,
    extract: Callable[[Iterable[Chunk]], Iterator[Tensors]] | None,
    listener: Listener | None = None,
) -> Generator[Tensors, None, Video]:
    """Yields the pieces of the query form, and then returns the video. Without `extract`, it reads only the sound."""
    if is_fingerprint(source.held):
        video, given = unpack(source, tools.index_config, "query", tools.method.device)
        yield from given if extract else ()
        return video

    def pieces(reading: Iterable[Chunk]) -> Iterator[Tensors]:
        if (chunks := _with_frames(reading)) and extract:
            yield from extract(chunks)

    with (
        tools.reader.open(source, tools.method.query_views if extract else {}, listener) as reading,
        tools.reader.ahead(pieces(reading)) as own,
    ):
        yield from own
    return reading.video


def lasting(video: Video, sound: Tensors | None) -> Video:
    """With the duration of its sound, where that goes on well after the last frame, as under a cover picture."""
    end = 0.0 if sound is None else max(start + length / COLUMN_RATE for _, length, start in sound["tracks"].tolist())
    return video._replace(duration=end) if end > video.duration + _LONGER else video


def _with_frames(chunks: Iterable[Chunk]) -> Iterator[Chunk] | None:
    """`None` if they have none, once they have been read to their end."""
    remaining = iter(chunks)
    first = next((chunk for chunk in remaining if chunk.frames), None)
    return chain([first], remaining) if first else None


def _stored_sound(tools: Tools) -> Extraction:
    return Extraction.stored(sound_codebook(tools.index_config.sound, tools.method.device))


def _as_section(sound: Tensors | None) -> Tensors:
    return {SOUND + name: tensor for name, tensor in (sound or {}).items()}


def required(sound: Tensors | None, video: Video) -> Tensors | None:
    """Refuses the fingerprint of an audio file where sound is not in use."""
    if sound is None and not video.has_pictures:
        raise UnreadableVideo("it is only sound; to use that, give sound=True")
    return sound


def with_query_form[Value](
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
    sound: bool = False

    def run(self, source: Input, tools: Tools) -> tuple[Video, Forms]:
        method, wanted = tools.method, [self.form] if self.form else ["stored", "query"]
        if self.form and is_fingerprint(source.held):
            return self._part_of(source, tools, self.form)
        sounds = {
            form: _stored_sound(tools) if form == "stored" else Extraction.query(method.device)
            for form in (wanted if self.sound else [])
        }

        def listener(samples: Samples) -> None:
            for sound in sounds.values():
                sound(samples)

        forms: dict[str, Sequence[Tensors]] = {}
        views = {
            **(method.stored_views if "stored" in wanted else {}),
            **(method.query_views if "query" in wanted else {}),
        }
        with (
            tools.reader.open(source, views, listener if sounds else None) as reading,
            tools.reader.ahead(reading) as read,
        ):
            if (chunks := _with_frames(read)) and self.form == "stored":
                forms["stored"] = [method.extract(chunks)]
            elif chunks and self.form == "query":
                forms["query"] = list(method.extract_query(chunks))
            elif chunks:
                stored, forms["query"] = method.extract_both(chunks)
                forms["stored"] = [stored]
        heard = {f"{form}_sound": [sound.finish()] for form, sound in sounds.items()}
        return lasting(reading.video, next((own for (own,) in heard.values()), None)), forms | heard

    def _part_of(self, source: Input, tools: Tools, form: Form) -> tuple[Video, Forms]:
        video, pieces = unpack(source, tools.index_config, form, tools.method.device)
        sound = unpack_sound(source, tools.index_config, form, tools.method.device) if self.sound else None
        return video, ({form: pieces} if pieces else {}) | ({f"{form}_sound": [sound]} if sound else {})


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
            if form == "stored_sound":
                own["codebook"] = torch.tensor(list(_sound_digest(index_config)), dtype=torch.uint8)
            own["lengths"] = torch.tensor(lengths, dtype=torch.long)
            own["checksum"] = torch.tensor(_checksum(header | own))
            packed |= {f"{form}.{name}": tensor for name, tensor in own.items()}
    return packed


def unpack(source: Input, index_config: IndexConfig, form: Form, device: torch.device) -> tuple[Video, list[Tensors]]:
    """The video that an input's fingerprint was made of, and the pieces of one form. An audio file has none."""
    header, own = _checked(source, form)
    if not own and not (_checked(source, f"{form}_sound")[1] and not header["size"].any()):
        role = "a reference" if form == "stored" else "a query"
        raise VcdError(f"the fingerprint {source.id} has no {form} form, which {role} needs; make it with form='both'")
    if own and bytes(header["recipe"].tolist()) != _digest(index_config):
        raise _made_otherwise(source, index_config)
    lengths = own.pop("lengths").tolist() if own else []
    cut = [own[name].to(device).split([piece[at] for piece in lengths]) for at, name in enumerate(sorted(own))]
    pieces = [dict(zip(sorted(own), parts, strict=True)) for parts in zip(*cut, strict=True)]
    width, height = header["size"].tolist()
    damage = bytes(header["damage"].tolist()).decode() or None
    return Video(source.id, float(header["duration"]), width, height, damage=damage), pieces


def unpack_sound(source: Input, index_config: IndexConfig, form: Form, device: torch.device) -> Tensors | None:
    """`None` for a fingerprint that was made without sound."""
    own = _checked(source, f"{form}_sound")[1]
    if "codebook" in own and bytes(own.pop("codebook").tolist()) != _sound_digest(index_config):
        raise _made_otherwise(source, index_config)
    return {name: tensor.to(device) for name, tensor in own.items() if name != "lengths"} or None


def _checked(source: Input, form: str) -> tuple[Tensors, Tensors]:
    """The header, and the tensors of a form if it has any."""
    given: Mapping[Any, Any] = source.held
    header = {name: _on_cpu(given[name]) for name in _HEADER if is_array(given.get(name))}
    own = {
        name.removeprefix(f"{form}."): _on_cpu(value)
        for name, value in given.items()
        if str(name).startswith(f"{form}.") and is_array(value)
    }
    if (version := header[FINGERPRINT].item()) != FORMAT:
        raise VcdError(f"the fingerprint {source.id} has the format {version}; upgrade vcd-torch to use it")
    if own and ("checksum" not in own or own.pop("checksum").tolist() != _checksum(header | own)):
        raise VcdError(
            f"the fingerprint {source.id} is not as the Extractor gave it; keep its tensors' names, types and values"
        )
    return header, own


def _made_otherwise(source: Input, index_config: IndexConfig) -> VcdError:
    return VcdError(
        f"the fingerprint {source.id} was made with another method, codebook or [describe] setting than "
        f"this {index_config.method} job has; make it with Extractor(index), or with the same options"
    )


def _sound_digest(index_config: IndexConfig) -> bytes:
    return hashlib.sha256(index_config.sound).digest()[:16]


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
