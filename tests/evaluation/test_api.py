import pytest

from vcd_torch import VcdError
from vcd_torch.evaluation import api, evaluate
from vcd_torch.evaluation.experiments.presets import PRESETS, Preset
from vcd_torch.evaluation.tables import Table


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
        ({"queries": 0}, "1 or more"),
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


@pytest.mark.parametrize("video", ["memory://clip.mp4", b"a video in memory"])
def test_videos_that_are_no_local_files_are_refused_unread(tmp_path, video):
    with pytest.raises(VcdError, match="as a local file first"):
        evaluate(video, tmp_path / "out")
    assert not (tmp_path / "out").exists()
