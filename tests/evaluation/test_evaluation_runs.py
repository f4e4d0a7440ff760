import json
import shutil

import pytest
from typer.testing import CliRunner

from tests.footage import clip, write_video
from vcd_torch import Progress, VcdError, compare
from vcd_torch.cli.app import app
from vcd_torch.config import Config
from vcd_torch.evaluation import api, evaluate, general, score
from vcd_torch.evaluation.bench import Bench
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.forms import search_form
from vcd_torch.evaluation.presets import PRESETS, Preset
from vcd_torch.evaluation.tables import Table
from vcd_torch.evaluation.workspace import find_footage
from vcd_torch.options import Runtime
from vcd_torch.sources.discovery import find_videos


class Stages(Progress):
    def __init__(self):
        self.seen = []

    def started(self, stage, files):
        self.seen.append((stage, files))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    (folder / "other").mkdir()
    write_video(folder / "bikes.mp4", clip("bikes")[:125])
    write_video(folder / "other" / "car.mp4", clip("carphone_pristine"))
    return folder


@pytest.fixture
def videos(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "videos")


def bench_of(videos, folder, **options):
    return Bench(find_videos(videos), [], folder, Config(), Runtime("cpu", workers=0), **options)


def test_the_command_finds_its_own_copies(videos, monkeypatch):
    monkeypatch.setattr(general, "_NEGATIVE_SECONDS", 2)
    (videos / "broken.mp4").write_text("no video")
    before = {path: path.read_bytes() for path in videos.rglob("*.mp4")}
    output = videos / "results"
    arguments = ["eval", videos, "-o", output, "--unrelated", videos / "other", "--edits", "Flip", "--queries", "2"]
    done = CliRunner().invoke(app, [*map(str, arguments), "--workers", "0", "--json"], catch_exceptions=False)

    assert done.exit_code == 3
    tables = json.loads(done.stdout)
    overall = tables["by-kind"][-1]
    assert [overall[name] for name in ("queries", "copies", "found", "false_alarms")] == [3, 2, 2, 0]
    assert overall["segment_ap"] > 0.8
    rescored = score(output / "truth.csv", output / "predictions.csv")
    assert rescored.segment_ap == pytest.approx(overall["segment_ap"], abs=1e-4)
    assert "| flip " in (output / "report.md").read_text()
    assert all((output / name).read_bytes().startswith(b"\x89PNG") for name in ("by-edit.png", "precision-recall.png"))
    assert all(path.read_bytes() == content for path, content in before.items())
    references, _ = find_footage(videos, videos / "other")
    assert [file.id.rpartition("/")[2] for file in references] == ["bikes.mp4", "broken.mp4"]


def test_cached_forms_give_what_a_search_gives_and_notice_changes(videos, tmp_path):
    stages = Stages()
    bench = bench_of(videos / "bikes.mp4", tmp_path / "work", progress=stages)
    query = write_video(tmp_path / "query.mp4", clip("bikes")[25:100])

    def search():
        forms = bench.forms()
        library = forms.library(bench.footage(needs_unrelated=False).references)
        return search_form(forms.method(), next(forms.queries([query])), library)

    expected = list(map(Copy.of, compare(query, (videos / "bikes.mp4").resolve(), device="cpu", workers=0)))
    assert len(expected) == 1
    assert search() == search() == expected
    assert stages.seen == [("Reading", 1), ("Describing", 1), ("Describing queries", 1)]
    shutil.copy(videos / "other" / "car.mp4", query)
    assert search() == []
    for file in (tmp_path / "work").rglob("*.safetensors"):
        file.write_bytes(b"cut short")
    with pytest.raises(VcdError, match="delete it"):
        search()


def test_footage_is_held_out_where_none_is_given(videos, tmp_path):
    footage = bench_of(videos, tmp_path).footage()
    assert len(footage.references) == len(footage.unrelated) == 1
    assert sorted(video.duration for video in (*footage.references, *footage.unrelated)) == pytest.approx([4.8, 5])
    with pytest.raises(VcdError, match="--unrelated"):
        bench_of(videos / "other", tmp_path).footage()


def test_a_preset_runs_under_its_own_method(videos, tmp_path, monkeypatch):
    def run(bench):
        return [Table("seen", "Seen", ("method", "queries"), [(bench.config.method, bench.queries)])]

    monkeypatch.setattr(Preset, "load", lambda _: run)
    monkeypatch.setitem(PRESETS, "mine", Preset("mine", "hoad-zobel"))
    result = evaluate(videos, tmp_path / "out", preset="mine", queries=7)
    assert result.tables["seen"].rows == [("hoad-zobel", 7)]
    assert (tmp_path / "out" / "seen.csv").read_text() == "method,queries\nhoad-zobel,7\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edits": ["sepia"]}, "unknown edit 'sepia'"),
        ({"edits": []}, "at least one"),
        ({"queries": 0}, "at least one"),
        ({"preset": "smith"}, "unknown preset"),
        ({"preset": "wu", "method": "geometric"}, "measures the method trajectory"),
        ({"preset": "wu", "edits": ["flip"]}, "its own edits"),
        ({"config": {"search": {"nonsense": 1}}}, "nonsense"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(videos, tmp_path, options, message):
    with pytest.raises(VcdError, match=message):
        evaluate(videos, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_users_folders_and_files_are_refused_as_output(videos):
    for output in (videos, videos / "bikes.mp4"):
        with pytest.raises(VcdError, match="new or empty folder"):
            evaluate(videos, output)
    with pytest.raises(VcdError, match="cannot write"):
        evaluate(videos, videos / "bikes.mp4" / "inside")


def test_a_missing_extra_is_named(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "find_spec", lambda _: None)
    with pytest.raises(VcdError, match="torchvision and matplotlib; install the extra `eval`"):
        evaluate(videos, tmp_path / "out")
