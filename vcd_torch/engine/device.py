"""Picks the device that an engine computes on."""

import logging

import torch

from vcd_torch.devices import CPU
from vcd_torch.errors import VcdError
from vcd_torch.features.checking import compare_with_cpu
from vcd_torch.precision import full_precision
from vcd_torch.trials import Trial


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


@Trial
def arithmetic(name: str) -> None:
    with full_precision():
        compare_with_cpu(choose_device(name))
