"""The list of commands."""

from typing import Annotated, Any

import typer

from vcd_torch.cli import evaluation, finding, keeping, moving, repeating, serving, training, watching
from vcd_torch.cli.options import with_groups

app = typer.Typer(
    help="Find which seconds of a video were copied, and from where.",
    epilog="Exit status: 0 done, 1 error, 2 wrong usage, 3 done but some files were skipped, 4 a copy was found "
    "(with --fail-on-copy). Example: vcd demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, Any] = {
    "index originals/ --index library": keeping.index,
    "search uploads/ --index library --output found.csv": finding.search,
    "compare repost.mp4 original.mp4 --report found.html": finding.compare,
    "dedup training/ --against test/ --fail-on-copy": finding.dedup,
    "move decisions.json --to aside/": moving.move,
    "repeats monday.ts tuesday.ts --min-duration 5": repeating.repeats,
    "watch rtsp://localhost:8554/news --index library": watching.watch,
    "serve --index library --port 8000": serving.serve,
    "info --index library --videos": keeping.info,
    "remove originals/2019/ --index library": keeping.remove,
    "merge part1/ part2/ --index library": keeping.merge,
    "train footage/ --output mine.safetensors": training.train,
    "eval footage/ --output results": evaluation.evaluate,
    "demo --keep demo/": finding.demo,
}
for _example, _command in _COMMANDS.items():
    app.command(_example.split()[0], epilog=f"Example: vcd {_example}")(with_groups(_command))

_PITFALLS = {
    "compare": "For several videos on a side, give a folder, or a pattern in quotes.",
    "dedup": "--against takes all paths up to the next option, so give the videos first.",
}


def usage_advice(name: str) -> list[str]:
    """What follows Typer's complaint, which says what is wrong but not what would be right."""
    examples = [f"Example: vcd {example}" for example in _COMMANDS if example.split()[0] == name]
    return [*examples, _PITFALLS[name]] if name in _PITFALLS else examples


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"vcd-torch {version('vcd-torch')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass
