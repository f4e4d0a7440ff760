import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "vcd_torch"
# Each may import itself and what stands before it. docs/architecture.md has the same order.
LAYERS = """
    errors files csv_text results options self_test devices precision video sources config features index methods engine
    jobs duplicates live report api evaluation ray server cli
"""
RANK = {name: at for at, name in enumerate(LAYERS.split())}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or not path.stem.startswith("__"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def layer(path):
    return path.relative_to(PACKAGE).with_suffix("").parts[0]


@pytest.mark.parametrize("name", RANK)
def test_imports_run_one_way(name):
    upward = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(parts)}"
        for path in MODULES
        if layer(path) == name
        for parts in imported(path)
        if parts[0] == "vcd_torch" and RANK.get(parts[1], len(RANK)) > RANK[name]
    ]
    assert upward == []


def test_every_module_has_a_layer():
    assert {layer(path) for path in MODULES} == RANK.keys()


def test_nothing_imports_pickle():
    assert [path for path in MODULES if any("pickle" in parts[0] for parts in imported(path))] == []
