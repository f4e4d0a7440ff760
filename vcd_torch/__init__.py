"""Video copy detection: which seconds of a video were copied, and from where."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "compare": "api.functions",
    "repeats": "api.functions",
    "train": "api.functions",
    "dedup": "api.deduplication",
    "move": "api.moving",
    "write_report": "api.reporting",
    "Index": "api.index",
    "Extractor": "api.extractor",
    "Watcher": "api.watcher",
    "Event": "results.events",
    "Frames": "sources.decoded",
    "Waveform": "sources.waveforms",
    "Match": "results",
    "Matches": "results",
    "Duplicates": "results",
    "Repeats": "results",
    "Progress": "engine.progress",
    "VcdError": "errors",
}

__all__ = [
    "Duplicates",
    "Event",
    "Extractor",
    "Frames",
    "Index",
    "Match",
    "Matches",
    "Progress",
    "Repeats",
    "VcdError",
    "Watcher",
    "Waveform",
    "compare",
    "dedup",
    "move",
    "repeats",
    "train",
    "write_report",
]

if TYPE_CHECKING:
    from vcd_torch.api.deduplication import dedup
    from vcd_torch.api.extractor import Extractor
    from vcd_torch.api.functions import compare, repeats, train
    from vcd_torch.api.index import Index
    from vcd_torch.api.moving import move
    from vcd_torch.api.reporting import write_report
    from vcd_torch.api.watcher import Watcher
    from vcd_torch.engine.progress import Progress
    from vcd_torch.errors import VcdError
    from vcd_torch.results import Duplicates, Match, Matches, Repeats
    from vcd_torch.results.events import Event
    from vcd_torch.sources.decoded import Frames
    from vcd_torch.sources.waveforms import Waveform
else:  # or type checkers would accept any misspelt name

    def __getattr__(name: str) -> object:
        # On demand, because decoding processes import this package too and must start quickly.
        if name == "__version__":
            return import_module("importlib.metadata").version("vcd-torch")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
