"""The decoders of a GPU, and the trial that each must pass."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
import torch

from vcd_torch.errors import UnreadableVideo
from vcd_torch.trials import Trial, Unfit
from vcd_torch.video.decoding.container import open_stream
from vcd_torch.video.decoding.decord import plain_frame_times
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Chunk, View, Views
from vcd_torch.video.gpu import decord_cuda, nvdec
from vcd_torch.video.gpu.surfaces import sample_surfaces
from vcd_torch.video.gpu.watching import watched

DECODERS = ("decord", "nvdec")
"""In order of preference."""
# In grey levels, on average over a picture. The CPU scales slightly otherwise, and skips deblocking.
_TOLERANCE = 3.0


def read_on_gpu(
    path: Path, views: Views, decoders: Sequence[str], device: torch.device, alive: Callable[[], None]
) -> Iterator[Chunk]:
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


def check_pictures(chunk: Chunk, plain: Chunk) -> None:
    """Raises `Unfit` unless a chunk from a GPU begins with the pictures of one from the CPU."""
    for name, expected in plain.pictures.items():
        found = chunk.pictures[name][: len(expected)].cpu().numpy()
        if found.shape != expected.shape or (chunk.width, chunk.height) != (plain.width, plain.height):
            raise Unfit("its pictures differ from the CPU's in size or number")
        if (error := np.abs(found.astype(np.int16) - expected).mean((1, 2)).max()) > _TOLERANCE:
            raise Unfit(f"its pictures differ from the CPU's by {error:.0f} grey levels")


@Trial
def decoding(subject: tuple[str, torch.device]) -> None:
    decoder, device = subject
    if decoder == "decord":
        decord_cuda.check_build()
    nvdec.check_driver()
    views = {"sparse": View(5, 96 * 54)}  # so that frames are skipped
    with tempfile.TemporaryDirectory(prefix="vcd-") as folder:
        _write_trial_clip(path := Path(folder, "trial.mp4"))
        if decoder == "decord":
            decord_cuda.rehearse_decord(path, device)
        (plain,) = read_video(path, views, "pyav")
        try:
            (chunk,) = watched(lambda alive: read_on_gpu(path, views, [decoder], device, alive))
        except UnreadableVideo as error:  # which blames the file
            raise Unfit(f"it did not start ({error.__context__ or error})") from None
    if abs(chunk.end - plain.end) > 1e-3:
        raise Unfit("its frames are timed otherwise than the CPU's")
    check_pictures(chunk, plain)


def _write_trial_clip(path: Path) -> None:
    """Drifting waves, in a size that the hardware has to pad both ways."""
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", 24, options={"preset": "veryfast", "bf": "2", "b_strategy": "0"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.thread_count = 180, 328, 1
        y, x = np.mgrid[: encoder.height, : encoder.width]
        for number in range(24):
            waves = 128 + 120 * np.sin((x + 5 * number) / 17) * np.cos((y - 3 * number) / 13)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(waves.astype(np.uint8), "gray")))
        video.mux(stream.encode())
