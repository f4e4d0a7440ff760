"""Videos that the user has decoded already."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vcd_torch.errors import VcdError
from vcd_torch.results.outcomes import IMAGE_RATE
from vcd_torch.sources.waveforms import AudioSamples, Waveform, as_waveform
from vcd_torch.video.arrays import (
    Layout,
    ValueRange,
    as_array,
    as_tchw,
    find_layout,
    find_value_range,
    is_array,
    is_tensor,
)
from vcd_torch.video.frames import Chunk, View, Views
from vcd_torch.video.sampling import sample
from vcd_torch.video.shrinking import shrink_frames

if TYPE_CHECKING:
    from torch import Tensor

# Frames that are typically further apart than this are timed in milliseconds, or in ticks of a stream's clock.
_LONGEST_STEP = 10.0
_SMALLEST_IMAGE = 16


class DecordArray(Protocol):
    def asnumpy(self) -> Any: ...


class TensorLike(Protocol):
    """A tensor, for aliases that must exist without torch."""

    def data_ptr(self) -> int: ...


ReadVideo = tuple[TensorLike, TensorLike, Mapping[str, Any]]
"""As `read_video` of earlier torchvision gives it: frames, sound and rates."""


class FrameBatch(Protocol):
    """As torchcodec gives it."""

    data: "Tensor"
    pts_seconds: "Tensor"
    duration_seconds: "Tensor"


class Frames:
    """A video as a tensor or array of frames. The data is neither copied nor moved from its device.

    >>> Frames(torch.zeros(50, 3, 270, 480, dtype=torch.uint8), fps=25)
    Frames(50 frames of 480x270, 2 s)
    """

    def __init__(
        self,
        data: "Tensor | NDArray[Any] | DecordArray",
        fps: float | None = None,
        *,
        timestamps: "Tensor | ArrayLike | None" = None,
        layout: Layout | None = None,
        value_range: ValueRange | None = None,
        sound: Waveform | AudioSamples | None = None,
    ) -> None:
        """`data` is (T, H, W, C), (T, C, H, W), (C, T, H, W) or (T, H, W), where C is 3 (RGB) or 1 (grey).

        Give either `fps` or `timestamps`: (T,) when each frame starts, or (T, 2) when it starts and ends, in seconds.
        `layout` is needed where the shape fits several. `value_range` holds the values of black and of white; it is
        needed unless the data is uint8, or floats that plainly run from 0 to 1 or to 255. `sound` begins with the
        first frame.
        """
        array = as_array(data)
        self.data = as_tchw(array, find_layout(array.shape, layout))
        """(T, C, H, W)"""
        self.ends = _ends(len(self.data), fps, timestamps)
        """(T,) until when each frame is shown, in seconds from the start of the first."""
        self.sound = as_waveform(sound)
        if sound is not None and self.sound is None:
            raise VcdError("sound needs its rate; pass sound=vcd_torch.Waveform(samples, rate)")
        self.value_range = find_value_range(array, value_range)
        if is_tensor(array) and array.is_cuda:
            import torch

            # Lanes are other threads, which would not wait for the stream that is still writing the frames.
            torch.cuda.current_stream(array.device).synchronize()

    def __repr__(self) -> str:
        count, _, height, width = self.data.shape
        return f"Frames({count} frames of {width}x{height}, {self.ends[-1]:.4g} s)"


def as_frames(video: Any) -> Frames | None:
    """Also takes one frame, and what torchcodec or earlier torchvision's `read_video` gives. `None` for all else."""
    if isinstance(video, Frames):
        return video
    if hasattr(video, "pts_seconds") and hasattr(video, "duration_seconds"):
        starts, lengths = _seconds(video.pts_seconds), _seconds(video.duration_seconds)
        if starts.ndim == 0:
            return _as_image(video.data)
        if starts.ndim > 1:
            raise VcdError(f"this FrameBatch holds {len(starts)} clips; pass list(batch), to have each as a video")
        times = np.stack([starts, starts + lengths], axis=-1) if (lengths > 0).all() else starts
        return Frames(video.data, timestamps=times, layout=_time_first(video.data))
    # A `DataLoader` turns a tuple into a list.
    if isinstance(video, tuple | list) and len(video) == 3 and is_array(video[0]) and isinstance(video[2], Mapping):
        return Frames(video[0], video[2].get("video_fps"), layout=_time_first(video[0]))
    if hasattr(video, "get_batch") or hasattr(video, "get_frames_at"):  # or all of it would be decoded into a list
        raise VcdError(f"a {type(video).__name__} is a decoder; pass its file, or the frames that it gives")
    if hasattr(video, "getbands"):  # an image of Pillow
        return _as_image(np.array(video.convert("RGB")))
    if is_array(video) and _is_one_frame(video.shape):
        return _as_image(video)
    if is_array(video):
        raise VcdError(
            f"a bare array of shape {tuple(video.shape)} has no frame rate; "
            "pass vcd_torch.Frames(data, fps=...) or vcd_torch.Frames(data, timestamps=...), "
            "or for sound vcd_torch.Waveform(data, rate)"
        )
    return None


def _is_one_frame(shape: tuple[int, ...]) -> bool:
    """(H, W), (C, H, W) or (H, W, C). A waveform has too few channels to pass for one."""
    sides = [size for size in shape if size >= _SMALLEST_IMAGE]
    return len(sides) == 2 and (len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) in (1, 3)))


def _as_image(data: Any) -> Frames:
    frames = as_array(data)[None]
    return Frames(frames, IMAGE_RATE, layout="THW" if frames.ndim == 3 else _time_first(frames))


def sound_of(video: Any) -> Waveform | None:
    """Of what `as_frames` takes."""
    if (
        isinstance(video, tuple | list)
        and is_array(video[1])
        and math.prod(video[1].shape)
        and video[2].get("audio_fps")
    ):
        return Waveform(video[1], video[2]["audio_fps"])
    return video.sound if isinstance(video, Frames) else None


def read_frames(frames: Frames, views: Views, device: str) -> Iterator[Chunk]:
    """Only the frames that are shown at ticks are touched. Those on the CPU are shrunk on `device`."""
    for chunk in sample(_Numbers(frames), views):
        small_frames: dict[str, Any] = {}
        for name, numbers in chunk.frames.items():
            shrunk = shrink_frames(frames.data, numbers.tolist(), frames.value_range, views[name], device)
            small_frames[name] = shrunk.numpy() if shrunk.is_cpu else shrunk
        yield replace(chunk, frames=small_frames)


class _Numbers:
    """A source that gives the numbers of its frames, so that a whole chunk can then be converted at once."""

    damage: str | None = None

    def __init__(self, frames: Frames) -> None:
        self.height, self.width = frames.data.shape[2:]
        self._ends = frames.ends

    def spans(self) -> Iterator[tuple[int, float]]:
        return enumerate(self._ends.tolist())

    def shrink(self, frame: int, view: View) -> Any:
        return frame


def _time_first(data: Any) -> Layout:
    return find_layout(data.shape, None, ("TCHW", "THWC"))


def _ends(count: int, fps: Any, timestamps: Any) -> NDArray[np.float64]:
    if (fps is None) == (timestamps is None):
        raise VcdError("frames need their timing: pass either fps=... or timestamps=... to vcd_torch.Frames")
    if fps is not None:
        if (rate := _seconds(fps)).ndim or not 0 < rate < math.inf:
            raise VcdError(f"fps must be one number above 0, not {fps!r}")
        return np.arange(1, count + 1) / rate
    times = _seconds(timestamps)
    if times.shape not in ((count,), (count, 2)):
        raise VcdError(f"{count} frames need timestamps of shape ({count},) or ({count}, 2), not {times.shape}")
    starts = times.reshape(count, -1)[:, 0]
    steps = np.diff(starts)
    if not np.isfinite(times).all() or (steps < 0).any() or (times.ndim == 2 and times[-1, 1] <= starts[-1]):
        raise VcdError("timestamps must be finite and in rising order; sort the frames by time")
    if times.ndim == 2:
        last = times[-1, 1] - starts[-1]
    elif steps.any():
        last = np.median(steps[steps > 0])
    else:
        raise VcdError("one timestamp does not say how long a frame is shown; pass fps=... instead")
    if last > _LONGEST_STEP and (times.ndim == 1 or np.median(times[:, 1] - starts) > _LONGEST_STEP):
        raise VcdError(
            f"timestamps {last:g} apart are hardly seconds; convert them, or pass fps=... for so slow a video"
        )
    return np.append(starts[1:], starts[-1] + last) - starts[0]


def _seconds(values: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(values.tolist() if is_tensor(values) else values, dtype=np.float64)
    except (TypeError, ValueError):
        raise VcdError(f"fps and timestamps must be numbers, not {values!r:.60}") from None
