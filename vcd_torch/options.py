"""How a job runs. None of this changes what it finds."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from vcd_torch.errors import VcdError, to_install

DecoderName = Literal["auto", "pyav", "decord", "nvdec"]
ReadingMode = Literal[DecoderName, "probe"]
"""What a decoding process is asked for: a whole video, or whether a GPU could decode it."""
CONTROL_GROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


@dataclass(frozen=True)
class Runtime:
    device: str = "auto"
    """`auto` (CUDA where there is one), `cpu`, `cuda` or `cuda:N`."""
    decoder: DecoderName = "auto"
    workers: int | None = None
    """Files in progress at once, each with a decoding process; 0 decodes in-process.

    The default is one a core, and as many more as a GPU decodes.
    """
    ray: str | None = None
    """The address of a Ray cluster, or `local` to start one on this machine."""

    def __post_init__(self) -> None:
        if self.decoder not in get_args(DecoderName):
            raise VcdError(f"unknown decoder {self.decoder!r}; choose from {', '.join(get_args(DecoderName))}")
        if self.decoder == "decord" and find_spec("decord") is None:
            raise VcdError(f"Decord is not installed; use the decoder pyav, or {to_install('decord')}")
        if self.workers is not None and self.workers < 0:
            raise VcdError("workers must be 0 or more")


def core_count() -> int:
    """The cores that this process may use. A container sees all of its host's, but may have the time of only a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CONTROL_GROUP / name).read_text() for name in names).split())
            return min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores
