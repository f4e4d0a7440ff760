"""Video copy detection: which seconds of a video were copied, and from where."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vcd_torch.api.functions import compare, train
    from vcd_torch.api.index import Index
    from vcd_torch.errors import VcdError
    from vcd_torch.jobs.progress import Progress
    from vcd_torch.results import Match, Matches

__all__ = ["Index", "Match", "Matches", "Progress", "VcdError", "compare", "train"]

_HOMES = {
    "compare": "api.functions",
    "train": "api.functions",
    "Index": "api.index",
    "Match": "results",
    "Matches": "results",
    "Progress": "jobs.progress",
    "VcdError": "errors",
}


def __getattr__(name: str) -> object:
    # On demand, because decoding processes import this package too and must start quickly.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
