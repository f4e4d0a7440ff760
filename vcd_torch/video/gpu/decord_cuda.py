"""Decord's own hardware decoding, which only a build from source has."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from vcd_torch.self_test import Unfit, rehearse
from vcd_torch.video.arrays import ValueRange
from vcd_torch.video.decoding.decord import DecordSource

_BATCH_PIXELS = 1 << 24
_REHEARSAL = "import decord; decord.VideoReader(sys.argv[1], decord.gpu(int(sys.argv[2]))).get_batch([0, 5])"


def check_build() -> None:
    """Without importing Decord, which would load a second FFmpeg into this process."""
    if (spec := find_spec("decord")) is None:
        raise Unfit("Decord is not installed")
    libraries = [path for folder in spec.submodule_search_locations or () for path in Path(folder).glob("*decord.*")]
    if any(b"CUDA not enabled" in library.read_bytes() for library in libraries):
        raise Unfit("this Decord was built without CUDA, as all on PyPI are")


def rehearse_decord(path: Path, device: torch.device) -> None:
    rehearse(_REHEARSAL, path, device.index)


class DecordCudaSource(DecordSource):
    """Frames come at full size, since Decord's scaling on a GPU picks pixels instead of averaging them."""

    device: torch.device

    def pixels(self, frame: Tensor) -> tuple[Tensor, ValueRange]:
        """(3, H, W) RGB"""
        return frame.permute(2, 0, 1), (0, 255)

    def _frames(self, wanted: np.ndarray) -> Iterator[Any]:
        import decord

        place = decord.gpu(self.device.index) if self.device.type == "cuda" else decord.cpu()
        reader = decord.VideoReader(str(self._path.absolute()), place, num_threads=1)
        count = max(1, _BATCH_PIXELS // (self.width * self.height))
        for first in range(0, len(wanted), count):
            batch = reader.get_batch(wanted[first : first + count].tolist())
            frames = batch if isinstance(batch, Tensor) else from_dlpack(batch.to_dlpack())  # by Decord's bridge
            if frames.is_cuda:
                torch.cuda.synchronize(frames.device)  # Decord has streams of its own
            self._alive()
            yield from frames
