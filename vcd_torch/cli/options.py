"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vcd_torch.cli.formats import Format
from vcd_torch.methods import DEFAULT_METHOD, METHODS


class DecoderChoice(StrEnum):
    auto = "auto"
    pyav = "pyav"
    decord = "decord"


_METHOD, _RUN = "Method", "Hardware"

Videos = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Video files, or folders.", readable=False)]
IndexFolder = Annotated[Path, typer.Option("--index", "-i", metavar="DIR", help="The folder that holds the index.")]
OutputFormat = Annotated[
    Format | None, typer.Option("--format", "-f", help="The default is a table, or what the name of --output implies.")
]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the results here, not to standard output.")
]
MethodName = Annotated[
    str | None,
    typer.Option(
        "--method",
        metavar="NAME",
        help=f"One of {', '.join(METHODS)}. The default is the index's own, or {DEFAULT_METHOD}.",
        rich_help_panel=_METHOD,
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings, in TOML.", rich_help_panel=_METHOD)
]
CodebookFile = Annotated[
    Path | None,
    typer.Option("--codebook", metavar="FILE", help="A codebook made by `vcd train`.", rich_help_panel=_METHOD),
]
Device = Annotated[
    str, typer.Option("--device", metavar="NAME", help="auto, cpu, cuda or cuda:N.", rich_help_panel=_RUN)
]
Decoder = Annotated[
    DecoderChoice, typer.Option("--decoder", help="Files that Decord would misread go to PyAV.", rich_help_panel=_RUN)
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=0,
        metavar="N",
        help="Files in progress at once. The default is one a core; 0 decodes without subprocesses.",
        rich_help_panel=_RUN,
    ),
]
