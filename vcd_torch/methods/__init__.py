"""The ways of detecting copies. Each is imported only when it is chosen."""

from importlib import import_module
from typing import TYPE_CHECKING

from vcd_torch.errors import VcdError

if TYPE_CHECKING:
    from vcd_torch.methods.base import Method

DEFAULT_METHOD = "geometric"
METHODS = {
    "geometric": "geometric.method:Geometric",
    "minhash": "minhash.method:MinHash",
    "trajectory": "trajectory.method:Trajectory",
    "hoad-zobel": "hoad_zobel:HoadZobel",
    "ordinal": "ordinal:Ordinal",
}


def check_method_name(name: str) -> None:
    if name not in METHODS:
        raise VcdError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")


def method_class(name: str) -> type["Method"]:
    check_method_name(name)
    module, attribute = METHODS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
