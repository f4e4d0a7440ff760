import json

import pytest
from typer.testing import CliRunner

from vcd_torch.cli.app import app
from vcd_torch.evaluation import score
from vcd_torch.evaluation.experiments import general
from vcd_torch.evaluation.workspace import find_footage


def test_the_command_finds_its_own_copies(videos, monkeypatch):
    monkeypatch.setattr(general, "NEGATIVE_SECONDS", 2)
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
