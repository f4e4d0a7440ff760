"""The decoders of a GPU: which files they get, and the self-test that each must pass first."""

import logging
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import av
import numpy as np
import torch

from vcd_torch.errors import UnreadableVideo
from vcd_torch.options import DecoderName
from vcd_torch.self_test import SelfTest, Unfit
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import plain_frame_times
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, View, Views
from vcd_torch.video.gpu import decord_cuda, nvdec
from vcd_torch.video.gpu.surfaces import sample_surfaces

DECODERS = ("decord", "nvdec")
"""In order of preference."""
# CUDA does not say how many engines a card has, but larger cards have more: up to 7, each kept busy by two files.
_BYTES_A_SESSION, _MOST_SESSIONS = 4 << 30, 14
# Setting up a hardware decoder holds up the whole GPU, so it must save a core more than a moment.
LEAST_PIXELS, LEAST_PIXEL_SECONDS = 640 * 360, 4 * 1920 * 1080
# In grey levels, on average over a frame. The CPU scales slightly otherwise, and skips deblocking.
_TOLERANCE = 3.0
# NVDEC gives each depth a layout of its own.
_TEST_CLIPS = (
    ("libx264", "yuv420p", {"preset": "veryfast", "bf": "2", "b_strategy": "0"}),
    ("libx265", "yuv420p10le", {"preset": "ultrafast", "x265-params": "log-level=none"}),
)


def gpu_decoders(choice: DecoderName, device: torch.device) -> list[str]:
    """Those that the choice allows and that work, best first."""
    named = [name for name in DECODERS if choice in ("auto", name) and device.type == "cuda"]
    working = [name for name in named if decoding.fault((name, device)) is None]
    if choice == "nvdec" and not working:
        _warn_once(decoding.fault((choice, device)) if named else "the device is the CPU")
    return working


def sessions(device: torch.device) -> int:
    """How many files the device decodes at once, unless a decoder is named."""
    return min(_MOST_SESSIONS, max(2, torch.cuda.get_device_properties(device).total_memory // _BYTES_A_SESSION))


@contextmanager
def session(choice: DecoderName, device: torch.device, probe: Callable[[], list[Chunk]]) -> Iterator[bool]:
    """Whether a file gets one. With `auto`, one that is small or finds the hardware busy goes to a core."""
    room = _room(device) if choice == "auto" else threading.Semaphore()
    if not room.acquire(blocking=False):
        yield False
        return
    try:
        is_taken = any(choice != "auto" or _is_large(header) for header in probe())
        if is_taken:
            yield True
    finally:
        room.release()
    if not is_taken:
        yield False


def read_on_gpu(
    path: Path, views: Views, decoders: Sequence[str], device: torch.device, alive: Callable[[], None]
) -> Generator[Chunk, None, None]:
    """Grey views, by the first of the decoders that takes the file. Any error means that the CPU should do it."""
    if "decord" in decoders:
        with open_stream(path) as stream:
            if (times := plain_frame_times(stream, alive)) is not None:
                source = decord_cuda.DecordCudaSource(path, stream, times, views, 1, alive)
                source.device = device
                yield from sample_surfaces(source, views)
                return
    if "nvdec" not in decoders:
        raise Unfit("Decord would misread the file")
    with open_stream(path, nvdec.accelerator(device)) as stream:
        yield from sample_surfaces(nvdec.NvdecSource(stream, views, 1, alive), views)


@SelfTest
def decoding(subject: tuple[str, torch.device]) -> None:
    decoder, device = subject
    if decoder == "decord":
        decord_cuda.check_build()
    nvdec.check_driver()
    views = {"sparse": View(5, 96 * 54)}  # so that frames are skipped
    for clip in _TEST_CLIPS[: 1 if decoder == "decord" else None]:
        with tempfile.TemporaryDirectory(prefix="vcd-") as folder:
            _write_test_clip(path := Path(folder, "test.mp4"), *clip)
            if decoder == "decord":
                decord_cuda.rehearse_decord(path, device)
            (plain,) = read_video(path, views, "pyav")
            try:
                (chunk,) = read_on_gpu(path, views, [decoder], device, lambda: None)
            except UnreadableVideo as error:  # which blames the file
                raise Unfit(f"it did not start ({error.__context__ or error})") from None
        found, expected = chunk.frames["sparse"].cpu().numpy(), plain.frames["sparse"]
        if abs(chunk.end - plain.end) > 1e-3 or found.shape != expected.shape or chunk.aspect != plain.aspect:
            raise Unfit("its frames differ from the CPU's in timing or size")
        if (difference := np.abs(found.astype(np.int16) - expected).mean((1, 2)).max()) > _TOLERANCE:
            raise Unfit(f"its frames differ from the CPU's by {difference:.0f} grey levels")


def _write_test_clip(path: Path, codec: str, pixel_format: str, options: dict[str, str]) -> None:
    """Drifting waves, in a size that the hardware has to pad both ways."""
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, 24, options=options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.thread_count, encoder.pix_fmt = 180, 328, 1, pixel_format
        y, x = np.mgrid[: encoder.height, : encoder.width]
        for number in range(24):
            waves = 128 + 120 * np.sin((x + 5 * number) / 17) * np.cos((y - 3 * number) / 13)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(waves.astype(np.uint8), "gray")))
        video.mux(stream.encode())


def _is_large(header: Chunk) -> bool:
    return (pixels := header.width * header.height) >= LEAST_PIXELS and pixels * header.end >= LEAST_PIXEL_SECONDS


@cache
def _room(device: torch.device) -> threading.Semaphore:
    return threading.Semaphore(sessions(device))


@cache
def _warn_once(reason: str) -> None:
    logging.getLogger("vcd_torch").warning("NVDEC is not used: %s", reason)
