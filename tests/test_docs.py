import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.footage import clip, write_video
from vcd_torch import Index
from vcd_torch.cli.app import app
from vcd_torch.cli.options import spelled_out
from vcd_torch.jobs.demo import write_demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    write_demo(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "originals/bikes.mp4",
        "originals/bigbuckbunny.mp4",
    ]


def commands(page):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()
    return [spelled_out(shlex.split(line, comments=True)[1:]) for line in lines if line.startswith("vcd ")]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    original = write_video(folder / "original.mp4", clip("bikes", 160, 90)[:125])
    repost = write_video(folder / "repost.mp4", clip("bikes", 160, 90)[25:125])
    for names, video in (("originals videos test", original), ("uploads clips training", repost)):
        for name in names.split():
            (folder / name).mkdir()
            shutil.copy(video, folder / name)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    if commands(page)[0][0] != "index":
        Index("library", workers=0).add("originals")
    for name, *words in commands(page):
        # These need minutes of footage or a cluster, and have tests of their own.
        if name in ("eval", "train") or {"--ray", "--codebook"} & set(words):
            assert get_command(app).commands[name].make_context(name, words).params
        else:
            done = CliRunner().invoke(app, [name, *words], catch_exceptions=False)
            assert done.exit_code == (4 if "--fail-on-copy" in words else 0)


@pytest.mark.parametrize("name", get_command(app).commands)
def test_each_help_has_an_example_that_parses(name):
    command = get_command(app).commands[name]
    words = shlex.split(command.epilog.removeprefix(f"Example: vcd {name}"))
    assert command.make_context(name, spelled_out(words)).params


def test_the_readme_shows_what_the_demo_prints():
    shown = CliRunner().invoke(app, ["demo"]).stdout.splitlines()
    printed = re.search(r"```\n(Query.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    # Another processor may round a figure the other way.
    assert [re.sub(r"[\d ]", "", line) for line in shown] == [re.sub(r"[\d ]", "", line) for line in printed]


def test_options_may_take_several_paths_or_no_address():
    words = "a --against b c -i d --ray e --ignore f g --ray host:1 -- --ray"
    expected = "a --against b --against c -i d --ray=local e --ignore f --ignore g --ray host:1 -- --ray"
    assert spelled_out(words.split()) == expected.split()
