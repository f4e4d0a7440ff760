import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch.config import load_config
from vcd_torch.methods.factory import build_method, new_index_config


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("originals").mkdir()
    write_video(Path("originals/a.mp4"), clip("bikes", 160, 90))
    write_video(Path("copy.mp4"), clip("bikes", 160, 90)[50:150, :, ::-1])


def test_the_main_job(vcd):
    assert vcd("index", "originals", "--index", "library")[::2] == (
        0,
        "Added 1 video to library; 0 unchanged, 0 moved.\n",
    )
    status, table, messages = vcd("search", "copy.mp4", "--index", "library")
    assert (status, messages) == (0, "")
    assert table.splitlines()[1].split() == [
        "copy.mp4",
        "0:00.0-0:04.0",
        "originals/a.mp4",
        "0:02.0-0:06.0",
        "1.00",
        "mirrored",
    ]

    assert vcd("search", "copy.mp4", "--index", "library", "--output", "found.csv")[:2] == (0, "")
    (row,) = csv.DictReader(Path("found.csv").read_text().splitlines())
    assert list(row)[:7] == ["query_id", "ref_id", "score", "query_start", "query_end", "ref_start", "ref_end"]
    assert (row["ref_id"], row["mirrored"]) == (str(Path("originals/a.mp4").resolve()), "true")
    assert (float(row["ref_right"]), float(row["ref_coverage"])) == pytest.approx((1, 0.4), abs=0.02)

    assert "0:00:10     160x90" in vcd("info", "--index", "library", "--videos")[1]
    assert vcd("remove", "originals", "--index", "library")[0] == 0
    assert json.loads(vcd("info", "--index", "library", "--json")[1])["videos"] == []


def test_a_skipped_file_gets_one_line_and_sets_the_status(vcd):
    Path("originals/bad.mp4").touch()
    status, output, messages = vcd("compare", "copy.mp4", "originals", "--json")
    assert (status, messages.splitlines()[0]) == (3, "skipped originals/bad.mp4: the file is empty")
    document = json.loads(output)
    assert document["skipped"] == [{"path": "originals/bad.mp4", "reason": "the file is empty"}]
    assert document["matches"][0]["ref_start"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("name", "form", "shown"),
    [
        ("=1+1.mp4", "csv", "./=1+1.mp4,"),
        ("=1+1.mp4", "vsc", "'=1+1,a,"),
        ("Talk: part 1.mp4", "vsc", "Talk: part 1,a,"),
        ("[bold]\x1b[2J:smile:.mp4", "table", r"[bold]\x1b[2J:smile:.mp4 "),
    ],
)
def test_a_name_stays_text(vcd, name, form, shown):
    shutil.copy("copy.mp4", name)
    assert vcd("compare", name, "originals", "--format", form, "--workers", "0")[1].splitlines()[1].startswith(shown)


def test_vsc_refuses_stems_that_collide(vcd):
    shutil.copy("originals/a.mp4", "originals/a.mov")
    status, output, messages = vcd("compare", "copy.mp4", "originals", "--format", "vsc", "--workers", "0")
    assert (status, output) == (1, "")
    assert "same id" in messages


@pytest.mark.parametrize("target", ["copy.mp4", "bare", "missing/found.csv", "originals"])
def test_results_are_never_written_over_a_video(vcd, target):
    video = Path(shutil.copy("copy.mp4", "bare")).read_bytes()
    status, _, messages = vcd("compare", "copy.mp4", "originals", "--output", target)
    assert (status, messages.count("\n")) == (1, 1)
    assert Path("copy.mp4").read_bytes() == Path("bare").read_bytes() == video


def test_duplicates_are_cleared_out_as_the_manual_says(vcd):
    copies = [Path("originals", name) for name in ('-b "1" 🎉.mp4', "c\\ $HOME .mp4")]
    for copy in copies:
        shutil.copy("originals/a.mp4", copy)
    assert vcd("dedup", "originals", "-o", "duplicates.json", "--workers", "0")[0] == 0
    assert vcd("move", "duplicates.json", "--to", "aside")[:2] == (0, "Moved 2 files aside.\n")
    assert (len(list(Path("originals").iterdir())), len(list(Path("aside").rglob("*.mp4")))) == (1, 2)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("dedup --against originals copy.mp4", "give the videos first"),
        ("compare copy.mp4 copy.mp4 originals", "a pattern in quotes"),
        ("info library", "Example: vcd info --index library"),
        ("compare copy.mp4 originals -o found.html", "--output writes no .html"),
        ("compare copy.mp4 originals -o found.XLSX", "--output writes no .xlsx"),
        ("compare copy.mp4 originals --json -f csv", "contradicts"),
        ("compare copy.mp4 originals --summary -f paths", "has no summary"),
    ],
)
def test_wrong_usage_says_what_would_be_right(vcd, line, advice):
    code, output, messages = vcd(*line.split())
    assert (code, output, advice in messages) == (2, "", True)


def test_an_index_in_the_place_of_videos_is_called_one(vcd):
    vcd("index", "originals", "--index", "library", "--workers", "0")
    for line in ("search library --index originals", "compare copy.mp4 library"):
        status, _, messages = vcd(*line.split())
        assert (status, "`vcd search VIDEOS --index library`" in messages) == (1, True)


def test_help_shows_no_value_for_a_flag(vcd):
    assert re.search(r"--summary +One row", vcd("search", "--help")[1])


def test_the_demo_finds_what_it_says_it_made(vcd):
    status, table, messages = vcd("demo", "--keep", "my demo")
    assert "vcd compare 'my demo/repost.mp4' 'my demo/originals' --report" in messages
    bikes, bunny = table.splitlines()[1:]
    assert status == 0
    assert all(word in bikes for word in ("bikes.mp4", "speed 1.5", "mirrored", "cropped"))
    assert all(word in bunny for word in ("bigbuckbunny.mp4", "0:06.0-0:10.0", "fills 25%"))


def test_help_info_and_mistakes_do_not_import_torch(vcd):
    vcd("index", "originals", "--index", "library", "--workers", "0")
    for arguments, status in (("--help", 0), ("info -i library", 0), ("search", 2), ("search copy.mp4 -i typo", 1)):
        command = [sys.executable, "-X", "importtime", "-m", "vcd_torch", *arguments.split()]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, " torch\n" in done.stderr, "Traceback" in done.stderr) == (status, False, False)


def test_a_command_that_has_loaded_triton_ends_in_silence():
    pytest.importorskip("triton")
    command = [sys.executable, "-c", "import triton, vcd_torch.cli; vcd_torch.cli.main()", "--version"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("preset", sorted((Path(__file__).parents[2] / "configs").glob("*.toml")), ids=lambda p: p.stem)
def test_each_preset_is_valid(preset):
    config = load_config(preset)
    assert build_method(new_index_config(config), config, "cpu").stored_views
