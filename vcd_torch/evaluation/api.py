"""The public functions of evaluation. Like the others, they check their arguments before they import torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Unpack

import msgspec

from vcd_torch.api.modes import plain_modes
from vcd_torch.api.options import Options, resolve_options
from vcd_torch.config import Config
from vcd_torch.errors import VcdError, to_install
from vcd_torch.evaluation.benchmarks.scoring import score_files
from vcd_torch.evaluation.experiments.presets import find_preset
from vcd_torch.evaluation.queries.edits import choose_edits
from vcd_torch.evaluation.scores import Scores
from vcd_torch.evaluation.tables import Table, as_markdown
from vcd_torch.evaluation.workspace import check_workspace, find_footage
from vcd_torch.files import whole_or_absent
from vcd_torch.results import Outcome
from vcd_torch.sources.inputs import PathLike, Videos

_EXTRA = ("torchvision", "matplotlib")


@dataclass(kw_only=True)
class Evaluation(Outcome):
    folder: Path
    tables: dict[str, Table]
    """By the stem of their CSV files."""

    def markdown(self) -> str:
        return as_markdown(list(self.tables.values()))


@plain_modes()
def evaluate(
    videos: Videos,
    output: PathLike,
    *,
    unrelated: Videos | None = None,
    preset: str | None = None,
    edits: Iterable[str] | None = None,
    queries: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Evaluation:
    """Make edited copies of `videos`, search for them, and write tables and plots into the folder `output`.

    `queries` is the number of queries with a copy for each edit. A later run into the same folder reuses its work.
    """
    config, runtime, progress = resolve_options(**options)
    if preset is not None:
        config = _preset_config(preset, config, edits)
    names = choose_edits(edits)
    if queries is not None and queries < 1:
        raise VcdError(f"queries must be 1 or more, not {queries}")
    references, others = find_footage(videos, unrelated)
    if missing := [package for package in _EXTRA if find_spec(package) is None]:
        raise VcdError(f"evaluating on videos needs {' and '.join(missing)}; {to_install('eval')}")
    folder = Path(output).absolute()
    try:
        check_workspace(folder)
        from vcd_torch.evaluation.experiments import general
        from vcd_torch.evaluation.experiments.bench import Bench

        bench = Bench(references, others, folder, config, runtime, progress, seed, queries)
        tables = general.run(bench, names) if preset is None else find_preset(preset).load()(bench)
        for table in tables:
            table.write_csv(folder)
        with whole_or_absent(folder / "report.md") as partial:
            partial.write_text(as_markdown(tables), encoding="utf-8")
    except OSError as error:
        raise VcdError(f"cannot write the evaluation to {folder} ({error}); choose another with --output") from None
    return Evaluation(folder=folder, tables={table.name: table for table in tables}, **vars(bench.outcome))


def score(truth: PathLike, predictions: PathLike, pairs: PathLike | None = None) -> Scores:
    """Score a file of predictions against the truth of VSC, VCSL or VCDB; with `pairs`, only on the pairs it lists."""
    return score_files(Path(truth), Path(predictions), None if pairs is None else Path(pairs))


def _preset_config(preset: str, config: Config, edits: Iterable[str] | None) -> Config:
    method = find_preset(preset).method
    if config.method not in (None, method):
        raise VcdError(f"the preset {preset} measures the method {method}, not {config.method}; leave one of them out")
    if edits is not None:
        raise VcdError(f"the preset {preset} has its own edits; leave one of them out")
    return msgspec.structs.replace(config, method=method)
