"""Picks the device that an engine computes on, once that has found the points and tracks that the CPU finds."""

import logging

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.errors import VcdError
from vcd_torch.features.points import extract_points
from vcd_torch.features.tracking import build_pyramid, harris_corners, track
from vcd_torch.precision import full_precision
from vcd_torch.self_test import SelfTest, Unfit

# Rounding may swap the weakest points of a frame.
_LEAST_AGREEMENT = 0.9


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU only if that computes what the CPU does. A device that is named is taken as it is."""
    if name == "auto" and torch.cuda.is_available():
        if (fault := arithmetic.fault("cuda")) is None:
            return choose_device("cuda")
        logging.getLogger("vcd_torch").warning("The GPU is not used: %s", fault)
    if name in ("auto", "cpu"):
        return CPU
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise VcdError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise VcdError(f"the device {name} is not available: torch sees {count} CUDA devices; use the device auto")
    if not torch.cuda.is_available():  # the count alone does not start the driver
        raise VcdError(f"the device {name} is not available: the NVIDIA driver does not suit this build of torch")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())


@SelfTest
def arithmetic(name: str) -> None:
    with full_precision():
        compare_with_cpu(choose_device(name))


def compare_with_cpu(device: torch.device) -> None:
    """Raises `Unfit` on a mismatch."""
    noise = torch.rand(4, 1, 12, 16, generator=torch.Generator().manual_seed(0))
    frames = (255 * F.interpolate(noise, (72, 96), mode="bicubic")[:, 0]).clamp(0, 255).byte()
    with torch.autocast(device.type, enabled=False):  # which the caller may have on, though workers never do
        plain, tried = _features(frames), _features(frames.to(device))
    for name, expected in plain.items():
        agreement = float((torch.cdist(expected, tried[name].cpu()).amin(2) < 0.1).float().mean())
        if not agreement >= _LEAST_AGREEMENT:
            raise Unfit(f"only {agreement:.0%} of its {name} are those of the CPU")


def _features(frames: Tensor) -> dict[str, Tensor]:
    """Each (N, K, D), in any order of the K."""
    points = extract_points(frames, [12, 8])
    corners, _ = harris_corners(frames.float(), 20)
    moved, found = track(build_pyramid(frames), build_pyramid(frames.roll(1, 2)), corners)
    return {
        "points": torch.cat([10 * points.position, points.descriptor], dim=2),
        "tracks": torch.cat([corners, moved * found[..., None]], dim=2),
    }
