"""The tensor side of the library: the points of frames, and the fingerprints of videos."""

from __future__ import annotations  # or help() spells out every type that a video may have

from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import torch
from msgspec import structs
from torch import Tensor
from torch.utils.data import get_worker_info

from vcd_torch.api.index import Index
from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import resolve_options
from vcd_torch.config import ConfigLike
from vcd_torch.engine.pool import Pool
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.reader import Decoders
from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.jobs.fingerprints import ExtractWhole, pack
from vcd_torch.methods.factory import build_method, check_index_config, new_index_config, shipped_codebook
from vcd_torch.methods.geometric.extraction import STORED_VIEW, keyed_points
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.options import DecoderName
from vcd_torch.precision import ProductsInDouble
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.inputs import OneVideo, PathLike
from vcd_torch.video.arrays import ValueRange, as_tchw, find_layout, find_value_range
from vcd_torch.video.shrinking import Shrinker, shrink_frames


class FramePoints(NamedTuple):
    """K points in each of N frames."""

    position: Tensor
    """(N, K, 2) float32: x and y, in shares of the width and height."""
    descriptor: Tensor
    """(N, K, 128) float32: RootSIFT."""
    key: Tensor
    """(N, K) int64: what an index files the point under."""
    valid: Tensor
    """(N, K) bool: False where a frame has too few points to fill its places."""


class Extractor(torch.nn.Module):
    """Describes frames and videos on the device that it was moved to, always in float32 and without gradients.

    >>> extractor = Extractor().to("cuda")
    >>> points = extractor(frames)
    >>> index.add({"clip-7": extractor.fingerprint("clip.mp4")})
    """

    def __init__(
        self,
        index: Index | None = None,
        *,
        method: str | None = None,
        config: ConfigLike = None,
        codebook: PathLike | None = None,
        decoder: DecoderName = "auto",
        workers: int | None = None,
        sound: bool | None = None,
    ) -> None:
        """With an `index`, it takes that one's method, settings and codebook, and sound if it holds any."""
        super().__init__()
        if not isinstance(index, Index | None):
            raise VcdError(f"an Extractor takes an Index, not {index!r}; name a method as Extractor(method=...)")
        self._config, self._runtime, _ = resolve_options(method, config, codebook, "cpu", decoder, workers, sound=sound)
        if index is not None:
            if method or config or codebook:
                raise VcdError("an index brings its own method, config and codebook; give either it or those")
            self._config = index._setup.config if sound is None else structs.replace(index._setup.config, sound=sound)
        self._index_config = (
            index.store.index_config() if index is not None and index.store.exists() else new_index_config(self._config)
        )
        check_index_config(self._index_config, self._config)
        if self._config.sound and not self._index_config.sound:
            self._index_config = self._index_config._replace(sound=shipped_codebook("sound"))
        self._decoders = Decoders()
        self._move_to(torch.device("cpu"))

    @property
    def device(self) -> torch.device:
        return self._method.device

    def forward(self, frames: Tensor, value_range: ValueRange | None = None) -> FramePoints:
        """The points that `geometric` stores for (N, C, H, W), (N, H, W, C) or (N, H, W) frames of any one size.

        `value_range` is as for `Frames`. Compiled code cannot look at values: for floats it needs it, and trusts it.
        """
        if not isinstance(method := self._method, Geometric):
            raise VcdError(
                f"the method {self._index_config.method} describes no single frames; call `fingerprint` instead"
            )
        if not isinstance(frames, Tensor):
            raise VcdError(f"frames must be a tensor, not {type(frames).__name__}; for a video call `fingerprint`")
        if frames.device != self.device:
            raise VcdError(
                f"the frames are on {frames.device} and the Extractor on {self.device}; move either with `to`"
            )
        frames = as_tchw(frames.detach(), find_layout(frames.shape, None, ("TCHW", "THWC", "THW")))
        compiling = torch.compiler.is_compiling()
        if value_range is None or not compiling:
            value_range = find_value_range(frames, value_range)
        # Less precision would move points and change keys.
        with (
            torch.autocast(self.device.type, enabled=False) if compiling else plain_modes(),
            ProductsInDouble() if compiling else nullcontext(),
        ):
            if compiling:
                small_frames = Shrinker(frames.shape[2], frames.shape[3], STORED_VIEW, value_range, self.device)(frames)
            else:
                small_frames = shrink_frames(
                    frames, list(range(len(frames))), value_range, STORED_VIEW, str(self.device)
                )
            points, keys = keyed_points(small_frames, method.describing.points, method.codebook)
        return FramePoints(points.position, points.descriptor, keys, points.valid)

    if TYPE_CHECKING:
        __call__ = forward

    @plain_modes()
    def fingerprint(self, video: OneVideo, form: Literal["stored", "query", "both"] = "both") -> dict[str, Tensor]:
        """CPU tensors that stand in for the video: its `stored` form as a reference, its `query` form as a query."""
        if form not in ("stored", "query", "both"):
            raise VcdError(f"unknown form {form!r}; choose from stored, query, both")
        sound = self._index_config.uses_sound(self._config.sound)
        source, *others = find_videos(video, sound)
        if others:
            raise VcdError(f"a fingerprint is of one video, but {len(others) + 1} were given")
        # The pool's thread is free of the caller's autocast and grad mode, and of OpenMP after a fork.
        task, runtime = ExtractWhole(None if form == "both" else form, sound), self._runtime
        if runtime.workers is None and get_worker_info() is not None:
            runtime = replace(runtime, workers=1)  # the loader's other workers fill the other cores
        with closing(Pool(task, self._index_config, self._method, runtime, self._decoders, Progress())) as pool:
            result = pool.submit([source])[0].result()
        if result.video is None:
            raise UnreadableVideo(f"cannot read {source.id if source.location else 'the video'}: {result.error}")
        return pack(result.video, self._index_config, result.value)

    def extra_repr(self) -> str:
        return f"method={self._index_config.method!r}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follows moves but no casts, since a rounded codebook would match no index."""
        if (device := fn(torch.empty(0, device=self.device)).device) != self.device:
            self._move_to(device)
        return self

    def _move_to(self, device: torch.device) -> None:
        with torch.inference_mode(False):
            self._method = build_method(self._index_config, self._config, device)
        for name, tensor in self._method.codebook.items():
            self.register_buffer(name, tensor, persistent=False)
