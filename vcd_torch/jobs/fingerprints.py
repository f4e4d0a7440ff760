"""A video's forms as one flat dict of tensors, which users can keep and later give in place of the video.

`vcd_fingerprint` () is the format, `duration` () is in seconds, `size` (2,) is width and height, `recipe` (16,) is a
digest, and `damage` (N,) is text. A form's tensors follow under its name, such as `stored.thumbnails`, each with its
pieces end to end. `FORM.lengths` (pieces, tensors) says where to cut them, and `FORM.checksum` covers all of that: an
index must never be given tensors that were cast, padded or mixed up on the way.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch

from vcd_torch.errors import VcdError
from vcd_torch.index.catalogue import Recipe
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import concatenate
from vcd_torch.results import Video
from vcd_torch.sources.held import FINGERPRINT
from vcd_torch.sources.inputs import Input
from vcd_torch.video.arrays import is_array

Form = Literal["stored", "query"]
Forms = Mapping[Form, Sequence[Tensors]]
"""The pieces of each form. The stored form is one piece."""

FORMAT = 1
_HEADER = (FINGERPRINT, "duration", "size", "recipe", "damage")


def pack(video: Video, recipe: Recipe, forms: Forms) -> Tensors:
    """Ordinary contiguous tensors on the CPU, none of which shares its memory."""
    with torch.inference_mode(False):
        header = {
            FINGERPRINT: torch.tensor(FORMAT),
            "duration": torch.tensor(video.duration, dtype=torch.float64),
            "size": torch.tensor([video.width, video.height]),
            "recipe": torch.tensor(list(_digest(recipe)), dtype=torch.uint8),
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


def unpack(source: Input, recipe: Recipe, form: Form, device: torch.device) -> tuple[Video, list[Tensors]]:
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
    if bytes(header["recipe"].tolist()) != _digest(recipe):
        raise VcdError(
            f"the fingerprint {source.id} was made with another method, codebook or [describe] setting than "
            f"this {recipe.method} job has; make it with Extractor(index), or with the same options"
        )
    lengths = own.pop("lengths").tolist()
    cut = [own[name].to(device).split([piece[at] for piece in lengths]) for at, name in enumerate(sorted(own))]
    pieces = [dict(zip(sorted(own), parts, strict=True)) for parts in zip(*cut, strict=True)]
    width, height = header["size"].tolist()
    damage = bytes(header["damage"].tolist()).decode() or None
    return Video(source.id, float(header["duration"]), width, height, damage=damage), pieces


def _on_cpu(value: Any) -> torch.Tensor:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(value)


def _digest(recipe: Recipe) -> bytes:
    named = json.dumps([recipe.method, recipe.settings], sort_keys=True).encode()
    return hashlib.sha256(named + recipe.codebook).digest()[:16]


def _checksum(tensors: Tensors) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.contiguous().view(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
