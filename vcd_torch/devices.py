"""Picks the device that tensors live on."""

import torch

from vcd_torch.errors import VcdError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or not (number or "0").isdecimal():
        raise VcdError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise VcdError(f"the device {name} is not available: torch sees {count} CUDA devices; use the device auto")
    return torch.device("cuda", int(number) if number else torch.cuda.current_device())
