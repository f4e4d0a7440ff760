"""Keeps query forms on disk from the stage that indexes to those that search, which then need not decode again."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import safetensors.torch

from vcd_torch.engine.tasks import Tools
from vcd_torch.index.shard import SOUND, Tensors
from vcd_torch.jobs.fingerprints import Extract, lasting
from vcd_torch.methods.base import Method
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook
from vcd_torch.results import Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk, Views

# Some three hours of video.
MOST_BYTES = 2 << 30
_TALLY, _BLOCK = "tally", 1 << 16


class Spool(msgspec.Struct):
    """Several processes fill it, so a file keeps count: it grows by a byte for each block that is written."""

    folder: str
    most_bytes: int

    @classmethod
    def in_folder(cls, folder: Path) -> "Spool":
        folder.mkdir()
        (folder / _TALLY).touch()
        return cls(str(folder), min(MOST_BYTES, shutil.disk_usage(folder).free // 4))

    def has_room(self) -> bool:
        return Path(self.folder, _TALLY).stat().st_size * _BLOCK < self.most_bytes

    def filling(self, source: Input, chunks: Iterable[Chunk], method: Method) -> Iterator[Chunk]:
        """Takes the query's views out of the chunks. Their form is kept only if all of it fits."""
        partial, is_whole = Path(self.folder, uuid.uuid4().hex), True
        try:
            for number, chunk in enumerate(chunks):
                is_whole = is_whole and self.has_room() and self._save(method, chunk, partial / f"{number:06}")
                yield replace(chunk, frames={name: chunk.frames[name] for name in method.stored_views})
            if is_whole:
                with suppress(OSError):
                    partial.rename(self._place_of(source))
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def pieces(self, source: Input) -> list[Path]:
        return sorted(self._place_of(source).glob("*"))

    def _save(self, method: Method, chunk: Chunk, path: Path) -> bool:
        (piece,) = method.extract_query([chunk])
        content = safetensors.torch.save({name: part.cpu().contiguous() for name, part in piece.items()})
        with suppress(OSError):
            with Path(self.folder, _TALLY).open("ab") as tally:
                tally.write(bytes(len(content) // _BLOCK + 1))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
            return True
        return False

    def _place_of(self, source: Input) -> Path:
        return Path(self.folder, hashlib.sha256(os.fsencode(source.stored_id)).hexdigest())


class ExtractAndSpool(Extract):
    spool: Spool

    def run(self, source: Input, tools: Tools) -> tuple[Video, Tensors]:
        if source.held is not None or not self.spool.has_room():
            return super().run(source, tools)
        method = tools.method
        sound = Extraction.stored(sound_codebook(tools.index_config.sound, method.device)) if self.sound else None
        with tools.reader.open(source, {**method.stored_views, **_query_views(method)}, sound) as reading:
            chunks = (chunk for chunk in reading if chunk.frames)  # an audio file has none
            first = next(chunks, None)
            pictures = method.extract(self.spool.filling(source, chain([first], chunks), method)) if first else {}
        heard = sound.finish() if sound else None
        return lasting(reading.video, heard), pictures | {SOUND + name: part for name, part in (heard or {}).items()}


def query_form(source: Input, spool: Spool | None, tools: Tools) -> Generator[Tensors, None, None]:
    """Its pieces: from the spool if it is there, and otherwise from the video."""
    if spool and (files := spool.pieces(source)):
        yield from (safetensors.torch.load_file(file, str(tools.method.device)) for file in files)
        return
    with tools.reader.open(source, _query_views(tools.method)) as reading:
        yield from tools.method.prepare_query(reading)


def _query_views(method: Method) -> Views:
    """Exact ones, which are the same whatever else is read with them: no result may depend on the room on a disk."""
    return {name: msgspec.structs.replace(view, exact=True) for name, view in method.query_views.items()}
