import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

from tests.footage import clip, write_video
from vcd_torch import Index
from vcd_torch.cli.app import app
from vcd_torch.cli.options import spelled_out
from vcd_torch.evaluation.experiments import chiu_wang, general, wu
from vcd_torch.evaluation.queries import rendering
from vcd_torch.jobs.demo import write_demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHARDS = ROOT / "docs/datasets.md"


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
    Image.fromarray(clip("bikes", 160, 90)[50]).save(folder / "screenshot.jpg")
    for names, video in (("originals videos test sample archive", original), ("uploads clips training", repost)):
        for name in names.split():
            (folder / name).mkdir()
            shutil.copy(video, folder / name)
    for name, source in (("references", "bikes"), ("unrelated", "carphone_pristine")):
        (folder / name).mkdir()
        video = write_video(folder / name / f"{source}.mp4", clip(source, 160, 90)[40:90])
        shutil.copytree(video.parent, folder / "footage", dirs_exist_ok=True)
    return folder


@pytest.fixture
def brief(home, tmp_path, monkeypatch):
    """Works in a copy of `home`. Returns, by command, the further words that keep measuring and training short."""
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    for module in (general, wu):
        monkeypatch.setattr(module, "MARGIN_SECONDS", (0.1, 0.2))
        monkeypatch.setattr(module, "NEGATIVE_SECONDS", 0.5)
    monkeypatch.setattr(rendering, "AREA", 160 * 90)
    monkeypatch.setattr(wu, "TIMED_SECONDS", 2)
    monkeypatch.setattr(chiu_wang, "THRESHOLDS", [chiu_wang.COST_THRESHOLD])
    for module, sweep in ((chiu_wang, "HASHES"), (chiu_wang, "SNIPPETS"), (wu, "DICTIONARY_SIZES")):
        monkeypatch.setattr(module, sweep, getattr(module, sweep)[:1])
    Path("few-words.toml").write_text("train.words = 16")
    return {"eval": ["--queries", "1", "--workers", "0"], "train": ["--config", "few-words.toml", "--workers", "0"]}


def write_files_to_score():
    for name in ("truth.csv", "found.csv", "pair_file_test.csv"):
        Path(name).write_text("query_id,ref_id,query_start,query_end,ref_start,ref_end\na,b,0,5,10,15\n")
    Path("label_file_uuid_total.json").write_text('{"a-b": [[0, 10, 5, 15]]}')


def test_the_guide_takes_shards_to_a_cleaned_list_and_a_leak_report(tmp_path, monkeypatch):
    webdataset, pandas = map(pytest.importorskip, ("webdataset", "pandas"))
    monkeypatch.chdir(tmp_path)
    bikes, small, phone = clip("bikes", 192, 108), clip("bikes", 128, 72), clip("carphone_pristine", 192, 108)
    shards = {
        "train/00000.tar": {"a": bikes[:50], "b": bikes[140:185], "small-a": small[:50]},
        "train/00001.tar": {"neighbour": phone[70:], "leak": clip("bigbuckbunny", 128, 72)[:50]},
        "today/00000.tar": {"small-b": small[140:185], "c": bikes[190:240]},
        "held-out/00000.tar": {"t": clip("bigbuckbunny", 192, 108)[:50], "u": phone[:50]},
    }
    for name, samples in shards.items():
        Path(name).parent.mkdir(exist_ok=True)
        with Path(name).open("wb") as file, webdataset.TarWriter(file) as shard:
            for key, frames in samples.items():
                video = write_video(tmp_path / "video.mp4", frames).read_bytes()
                shard.write({"__key__": key, "mp4": video, "json": {"caption": key.upper()}})
    for words in commands(SHARDS):
        assert CliRunner().invoke(app, [*words, "--workers", "0"], catch_exceptions=False).exit_code == 0
    exec(re.search(r"```python\n(.*?)```", SHARDS.read_text(), re.DOTALL)[1], {})
    assert Path("keep.txt").read_text().split() == ["a", "b", "c"]
    leaks = pandas.read_parquet("leaks.parquet").query("leak")[["video", "relation", "other"]]
    assert leaks.to_numpy().tolist() == [["neighbour", "scene", "u"], ["leak", "duplicate", "t"]]
    assert pandas.read_parquet("today.parquet").other_labels[0] == '{"caption": "B"}'


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page != SHARDS], ids=lambda page: page.name
)
def test_the_commands_run(page, brief):
    if next((name for name, *words in commands(page) if "--index" in words), "index") != "index":
        Index("library", workers=0).add("originals")
    for name, *words in commands(page):
        if "--ray" in words or name in ("watch", "serve"):  # these need a cluster or never end, and have own tests
            assert get_command(app).commands[name].make_context(name, words).params
            continue
        if "--truth" in words:
            write_files_to_score()
        else:
            words += brief.get(name, [])
        done = CliRunner().invoke(app, [name, *words], catch_exceptions=False)
        assert done.exit_code == (4 if "--fail-on-copy" in words else 0)


@pytest.mark.parametrize(
    ("command", "row"),
    [
        ("minhash references --output results --hours 0.01 --queries 1 --repeats 1", "minhash, whole search"),
        ("warm one-frame --calls 1", "| one-frame |"),
        ("tracking references/bikes.mp4", "All sub-shots of the video"),
    ],
    ids=["minhash", "warm", "tracking"],
)
def test_the_timing_scripts_run(brief, command, row):
    done = subprocess.run([sys.executable, ROOT / "scripts/timing", *command.split()], capture_output=True, text=True)
    assert row in done.stdout, done.stderr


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
