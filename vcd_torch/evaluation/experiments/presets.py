"""The experiments that `--preset` names. Each is a module of this package with one public function:

    def run(bench: Bench) -> list[Table]

It takes its videos from `bench.footage()`, plans queries with `queries.planning`, makes them with `bench.render`, and
searches through `bench.forms()`, whose method is the preset's own under the user's config. It draws into `bench.folder`
with `plots.save_plot`. The tables that it returns are printed, and saved as CSV files and as `report.md`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.tables import Table

if TYPE_CHECKING:
    from vcd_torch.evaluation.experiments.bench import Bench


class Preset(NamedTuple):
    module: str
    method: str

    def load(self) -> Callable[["Bench"], list[Table]]:
        return import_module(f"{__package__}.{self.module}").run


PRESETS = {"chiu-wang": Preset("chiu_wang", "minhash"), "wu": Preset("wu", "trajectory")}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise VcdError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name]
