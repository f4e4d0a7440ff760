"""Sound that the user has decoded already."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vcd_torch.errors import VcdError
from vcd_torch.video.arrays import as_array, is_array, is_tensor
from vcd_torch.video.frames import Chunk
from vcd_torch.video.samples import Listener, Samples
from vcd_torch.video.sampling import CHUNK_SECONDS

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CHANNELS = 24
_RATES = 1000, 768_000


class AudioSamples(Protocol):
    """As torchcodec gives it."""

    data: "Tensor"
    sample_rate: int


class Waveform:
    """Sound as a tensor or array of samples. The data is not copied.

    >>> Waveform(torch.zeros(2, 88200), rate=44100)
    Waveform(2 channels at 44100 Hz, 2 s)
    """

    def __init__(self, data: "Tensor | NDArray[Any]", rate: float) -> None:
        """`data` is (N,), (channels, N) or (N, channels), of floats or integers. `rate` is in samples a second."""
        if not is_array(data):
            raise VcdError(f"samples must be one tensor or array, not {type(data).__name__}")
        array = as_array(data)
        shape, kind = tuple(array.shape), str(array.dtype).removeprefix("torch.")
        if not (len(shape) in (1, 2) and math.prod(shape) and math.prod(shape) // max(shape) <= _MOST_CHANNELS):
            raise VcdError(f"samples must have the shape (N,), (channels, N) or (N, channels), not {shape}")
        if "float" not in kind and "int" not in kind:
            raise VcdError(f"samples must be floats or integers, not {kind}")
        try:
            self.rate = round(float(rate))
        except (TypeError, ValueError, OverflowError):
            self.rate = 0
        if not _RATES[0] <= self.rate <= _RATES[1]:
            raise VcdError(f"rate must be the samples in a second, such as 44100, not {rate!r:.60}")
        self.data = array[None] if len(shape) == 1 else array.T if shape[0] > shape[1] else array
        """(channels, N)"""
        # Loudness says nothing about a copy, so the scale of integers need not be known.
        self.full_scale = max(1.0, float(array.max()), -float(array.min()))
        if not math.isfinite(float(array.max()) + float(array.min())):
            raise VcdError("the samples hold NaN or infinity; replace those first, as `nan_to_num` does")
        if is_tensor(array) and array.is_cuda:
            import torch

            # Other threads read it, which would not wait for the stream that is still writing the samples.
            torch.cuda.current_stream(array.device).synchronize()

    def __repr__(self) -> str:
        channels, count = self.data.shape
        return f"Waveform({channels} channel{'s' * (channels > 1)} at {self.rate} Hz, {count / self.rate:.4g} s)"


def as_waveform(sound: Any) -> Waveform | None:
    """Also takes torchcodec's `AudioSamples`. `None` for all else."""
    if hasattr(sound, "sample_rate") and is_array(getattr(sound, "data", None)):
        return Waveform(sound.data, sound.sample_rate)
    return sound if isinstance(sound, Waveform) else None


def read_waveform(waveform: Waveform, listener: Listener) -> Iterator[Chunk]:
    """As `read_sound`, and through the same resampler, so that a file and its samples give one fingerprint."""
    import av

    from vcd_torch.video.decoding.waveform import Downmix

    downmix = Downmix(lambda data: listener(Samples(0, data, 0.0)))
    rate, step = waveform.rate, round(CHUNK_SECONDS * waveform.rate)
    for start in range(0, waveform.data.shape[1], step):
        part = waveform.data[:, start : start + step]
        samples = np.array(part.float().cpu().numpy() if is_tensor(part) else part, np.float32, order="C")
        samples, layout = (samples, "stereo") if len(samples) == 2 else (samples.mean(0, keepdims=True), "mono")
        frame = av.AudioFrame.from_ndarray(samples / np.float32(waveform.full_scale), "fltp", layout)
        frame.sample_rate = rate
        downmix.add(frame)
        yield Chunk({}, start / rate, (start + samples.shape[1]) / rate, 0, 0)
    downmix.finish()
