"""Gives files to a GPU's decoders while those have room, and takes back any that they fail on."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import torch

from vcd_torch.devices import upload
from vcd_torch.options import DecoderName, ReadingMode
from vcd_torch.video.frames import Chunk, Views
from vcd_torch.video.gpu import decoders as gpu
from vcd_torch.video.gpu.watching import Stalled, watched

# CUDA does not say how many engines a card has, but larger cards have more: up to 7, each kept busy by two files.
_BYTES_A_SESSION, _MOST_SESSIONS = 4 << 30, 14

_log = logging.getLogger("vcd_torch")


def gpu_decoders(choice: DecoderName, device: torch.device) -> list[str]:
    """Those that the choice allows and that work, best first."""
    named = [name for name in gpu.DECODERS if choice in ("auto", name) and has_decoders(device)]
    return [name for name in named if gpu.decoding.fault((name, device)) is None]


def has_decoders(device: torch.device) -> bool:
    return device.type == "cuda"


def sessions(device: torch.device) -> int:
    """How many files the device decodes at once, unless a decoder is named."""
    return min(_MOST_SESSIONS, max(2, torch.cuda.get_device_properties(device).total_memory // _BYTES_A_SESSION))


def read_offloaded(
    path: Path,
    views: Views,
    choice: DecoderName,
    device: torch.device,
    on_cpu: Callable[[ReadingMode], Iterator[Chunk]],
    stopped: Callable[[], bool],
) -> Iterator[Chunk]:
    """The chunks of a file, each once, whoever decodes them."""
    grey = not any(view.colour for view in views.values())
    done, decoders = 0, gpu_decoders(choice, device) if grey else []
    if choice == "nvdec" and grey and not decoders:
        _warn_once(gpu.decoding.fault((choice, device)) if has_decoders(device) else "the device is the CPU")
    # With `auto`, a file that finds the hardware busy goes to a core, so that neither idles.
    room = _room(device) if decoders and choice == "auto" else threading.Semaphore(bool(decoders))
    if room.acquire(blocking=False):
        try:
            for first in list(on_cpu("survey large" if choice == "auto" else "survey")):
                try:
                    with closing(_checked(path, views, decoders, device, first, stopped)) as chunks:
                        for chunk in chunks:
                            done += 1
                            yield chunk
                    return
                except Exception as error:
                    _log.info("%s goes to the CPU after %d chunks: %r", path, done, error)
                    for name in decoders if isinstance(error, Stalled) else ():
                        gpu.decoding.fail((name, device), error)
        finally:
            room.release()
    # Chunks lie on a fixed grid of time, so the CPU's go on where the GPU's stopped.
    for chunk in islice(on_cpu(choice), done, None):
        uploaded = {name: upload(pixels, device) for name, pixels in chunk.pictures.items() if done}
        yield replace(chunk, pictures=chunk.pictures | uploaded)


def _checked(
    path: Path, views: Views, decoders: list[str], device: torch.device, first: Chunk, stopped: Callable[[], bool]
) -> Generator[Chunk, None, None]:
    with closing(watched(partial(gpu.read_on_gpu, path, views, decoders, device), stopped)) as chunks:
        gpu.check_pictures(chunk := next(chunks), first)
        yield chunk
        yield from chunks


@cache
def _room(device: torch.device) -> threading.Semaphore:
    return threading.Semaphore(sessions(device))


@cache
def _warn_once(reason: str) -> None:
    _log.warning("NVDEC is not used: %s", reason)
