"""Makes a folder of scripts one command, with a subcommand for each."""

import argparse
import ast
import sys
from importlib import import_module
from pathlib import Path


def run(folder: Path, description: str | None) -> None:
    """Only the chosen script is imported, so that none needs what another does."""
    parser = argparse.ArgumentParser(f"python scripts/{folder.name}", description=description)
    choices = parser.add_subparsers(dest="name", required=True)
    for script in sorted(folder.glob("[a-z]*.py")):
        summary = str(ast.get_docstring(ast.parse(script.read_text()))).partition("\n")[0]
        choices.add_parser(script.stem, help=summary, add_help=False)
    name = parser.parse_args(sys.argv[1:2]).name
    sys.argv[:2] = [f"{parser.prog} {name}".replace("scripts/", "")]
    import_module(f"{folder.name}.{name}").main()
