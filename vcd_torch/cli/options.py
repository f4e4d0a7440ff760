"""The arguments and options that several commands share."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Unpack, cast

import typer

from vcd_torch.api.options import Filters, Options
from vcd_torch.methods import DEFAULT_METHOD, METHODS


class DecoderChoice(StrEnum):
    auto = "auto"
    pyav = "pyav"
    decord = "decord"
    nvdec = "nvdec"


def option(names: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    # Without a metavar, Typer shows a flag as if it took a <bool>.
    return typer.Option(*names.split(), metavar=metavar or "", help=text, rich_help_panel=panel)


_METHOD, _HARDWARE, _FILTERS = "Method", "Hardware", "What counts as a copy"
_SEVERAL_PATHS = ("--against", "--ignore", "--exclude", "--prefer")
_RAY_ADDRESS = re.compile(r"auto|local|ray://.+|[^/]+:\d+")

Videos = Annotated[list[str], typer.Argument(metavar="PATH", help="Video files, folders, URLs, manifests or shards.")]
IndexFolder = Annotated[Path, option("--index -i", "DIR", "The folder that holds the index.")]
Labels = Annotated[
    list[str] | None,
    option("--labels", "NAMES", "Keep these further columns or JSON fields with each video, as in a,b or all."),
]
Codebook = Annotated[Path | None, option("--codebook", "FILE", "A codebook made by `vcd train`.", _METHOD)]
Sound = Annotated[
    bool | None,
    option(
        "--sound/--no-sound", None, "Go by sound too. That is the default only where the index holds sound.", _METHOD
    ),
]
Device = Annotated[str, option("--device", "NAME", "auto, cpu, cuda or cuda:N.", _HARDWARE)]
Ray = Annotated[
    str | None, option("--ray", "[ADDRESS]", "Work on a Ray cluster; without an address, start one here.", _HARDWARE)
]


@dataclass
class Setup:
    method: Annotated[
        str | None,
        option(
            "--method", "NAME", f"{', '.join(METHODS)}. The default is the index's own, or {DEFAULT_METHOD}.", _METHOD
        ),
    ] = None
    config: Annotated[Path | None, option("--config", "FILE", "Settings, in TOML.", _METHOD)] = None
    device: Device = "auto"
    decoder: Annotated[
        DecoderChoice,
        option("--decoder", "NAME", f"{', '.join(DecoderChoice)}. Files that one would misread go to PyAV.", _HARDWARE),
    ] = DecoderChoice.auto
    workers: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Files in progress at once. The default is one a core; 0 decodes without subprocesses.",
            rich_help_panel=_HARDWARE,
        ),
    ] = None

    def options(self, **more: Unpack[Options]) -> Options:
        chosen = Options(
            method=self.method, config=self.config, device=self.device, decoder=self.decoder.value, workers=self.workers
        )
        return chosen | more


@dataclass
class Filtering:
    min_duration: Annotated[float, option("--min-duration", "SECONDS", "Leave out shorter matches.", _FILTERS)] = 0.0
    min_coverage: Annotated[
        float, option("--min-coverage", "SHARE", "Leave out pairs that share less of both videos, 0 to 1.", _FILTERS)
    ] = 0.0
    ignore: Annotated[
        list[str] | None, option("--ignore", "PATH...", "Intros or licensed material to pass over.", _FILTERS)
    ] = None
    exclude: Annotated[
        list[str] | None, option("--exclude", "GLOB...", "Leave out such paths, as in '*.gif' or drafts.", _FILTERS)
    ] = None
    decisions: Annotated[
        Path | None, option("--decisions", "FILE", "Follow the decisions that a report saved.", _FILTERS)
    ] = None

    def filters(self) -> Filters:
        return cast(Filters, dict(vars(self)))


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass, whose fields Typer then sees as options."""
    own = inspect.signature(command).parameters
    groups = {name: part.annotation for name, part in own.items() if is_dataclass(part.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
    flat = [
        part.replace(kind=part.KEYWORD_ONLY)
        for name in own
        for part in (fields[name].values() if name in groups else [own[name]])
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        made = {name: own[name].annotation(**{field: values.pop(field) for field in fields[name]}) for name in groups}
        command(**made, **values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return run


def spelled_out(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, nor one with several values; these become plain options."""
    words: list[str] = []
    repeated = None
    for at, (word, following) in enumerate(pairwise([*arguments, ""])):
        if word == "--":
            return words + arguments[at:]
        if word.startswith("-"):
            repeated = word if word in _SEVERAL_PATHS else None
        elif repeated and words[-1] != repeated:
            words.append(repeated)
        words.append("--ray=local" if word == "--ray" and not _RAY_ADDRESS.fullmatch(following) else word)
    return words
