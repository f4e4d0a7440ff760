"""The command `vcd eval`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from vcd_torch import evaluation
from vcd_torch.cli import options as o
from vcd_torch.cli.output import finish
from vcd_torch.cli.terminal import TerminalProgress, say, show
from vcd_torch.evaluation.experiments.presets import PRESETS
from vcd_torch.evaluation.queries.edits import EDITS

_MEASURING, _SCORING = "Measuring on videos", "Scoring a file"


def _option(names: str, metavar: str, text: str, panel: str = _MEASURING) -> Any:
    return o.option(names, metavar, text, panel)


def evaluate(
    videos: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Video files, folders or manifests.")
    ] = None,
    output: Annotated[
        Path | None, _option("--output -o", "DIR", "For the tables, plots and queries. A later run reuses its work.")
    ] = None,
    unrelated: Annotated[
        list[str] | None,
        _option(
            "--unrelated", "PATH", "Footage to put around copies. The default is to hold out a fifth of the videos."
        ),
    ] = None,
    preset: Annotated[str | None, _option("--preset", "NAME", f"A paper's experiments: {', '.join(PRESETS)}.")] = None,
    edits: Annotated[list[str] | None, _option("--edits", "A,B", f"The default is all of {', '.join(EDITS)}.")] = None,
    queries: Annotated[
        int | None, _option("--queries", "N", "Queries with a copy, for each edit. The default is 4, or the preset's.")
    ] = None,
    seed: Annotated[int, _option("--seed", "N", "Chooses the excerpts.")] = 0,
    truth: Annotated[
        Path | None, _option("--truth", "PATH", "VSC's CSV, VCSL's JSON, or VCDB's annotations.", _SCORING)
    ] = None,
    predictions: Annotated[
        Path | None, _option("--predictions", "FILE", "CSV or JSON from `vcd search`, VSC or VCSL.", _SCORING)
    ] = None,
    pairs: Annotated[
        Path | None, _option("--pairs", "FILE", "Score only the pairs in this CSV, such as a split of VCSL.", _SCORING)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON in place of tables.")] = False,
    codebook: o.Codebook = None,
    *,
    setup: o.Setup,
) -> None:
    """Measure a method on edited copies of your videos, or score predictions against a benchmark's truth."""
    if truth or predictions or pairs:
        if not (truth and predictions):
            raise typer.BadParameter("scoring needs both --truth and --predictions")
        if any((videos, output, unrelated, preset, edits, queries, seed, setup.method, setup.config, codebook)):
            raise typer.BadParameter("--truth only scores a file; leave out the videos and the options for measuring")
        _score(truth, predictions, pairs, as_json)
        return
    if not (videos and output):
        raise typer.BadParameter("give videos and --output DIR, or else --truth and --predictions")
    with TerminalProgress() as progress:
        result = evaluation.evaluate(
            videos,
            output,
            unrelated=unrelated,
            preset=preset,
            edits=" ".join(edits).replace(",", " ").lower().split() if edits else None,
            queries=queries,
            seed=seed,
            **setup.options(codebook=codebook, progress=progress),
        )
    if as_json:
        show(json.dumps({name: table.records() for name, table in result.tables.items()}, indent=1))
    else:
        show(result.markdown(), end="")
    say(f"Wrote the tables and plots to {output}.")
    finish(result)


def _score(truth: Path, predictions: Path, pairs: Path | None, as_json: bool) -> None:
    scores = evaluation.score(truth, predictions, pairs)
    for note in scores.notes:
        say(f"note: {note}")
    show(json.dumps(vars(scores), indent=1) if as_json else scores.table().markdown())
