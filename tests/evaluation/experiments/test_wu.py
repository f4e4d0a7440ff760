from tests.footage import clip, write_video
from vcd_torch.config import Config
from vcd_torch.engine.engine import Engine
from vcd_torch.evaluation.experiments import wu
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.fingerprints import Fingerprint
from vcd_torch.options import Runtime
from vcd_torch.results import Video
from vcd_torch.sources.discovery import find_videos


def test_the_experiment_finds_its_copies_and_draws_its_plots(tmp_path, monkeypatch, device):
    small = {
        "TRECVID_EDITS": ("gamma", "flip"),
        "COPY_SECONDS": (7, 8),
        "MARGIN_SECONDS": (0.5, 1),
        "NEGATIVE_SECONDS": 2,
        "DICTIONARY_SIZES": (16, 4096),
    }
    for name, value in small.items():
        monkeypatch.setattr(wu, name, value)
    videos = [find_videos(write_video(tmp_path / f"{name}.mp4", clip(name))) for name in ("bikes", "carphone_pristine")]
    bench = Bench(
        *videos, tmp_path / "results", Config(method="trajectory"), Runtime(str(device), workers=0), queries=1
    )
    sizes, edits, lengths, costs = wu.run(bench)

    assert sizes.column("K") == [16], "one clip cannot fill the larger dictionary"
    found = {(edit, method): row[-2] for edit, method, *row in edits.rows}
    assert (found["gamma", "trajectory"], found["gamma", "ordinal"], found["flip", "trajectory"]) == (1, 1, 0)
    assert edits.column("location accuracy")[0] > 0.8
    assert lengths.column("copies") == [0, 0, 2, 2, 0, 0, 0, 0]
    assert costs.column("videos") == [1, 3]
    assert all(0 < megabytes < 3.9 for megabytes in costs.column("MB an hour"))
    assert sorted(path.name for path in bench.folder.glob("*.png")) == ["wu-dictionary.png", "wu-edits.png"]


def test_the_timing_decodes_a_sample_in_this_process_whatever_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(wu, "TIMED_SECONDS", 5)
    passes = []

    def note(engine, stage, work, files, views, outcome):
        passes.append((engine.runtime.workers, len(files)))
        return [(Video("", 5, 320, 180), None)]

    monkeypatch.setattr(Engine, "map", note)
    bench = Bench([], [], tmp_path / "results", Config(method="trajectory"), Runtime("cpu", workers=2))
    wu.cpu_minutes_an_hour(bench.fingerprints().engine, [Fingerprint(Video(name, 5, 320, 180), []) for name in "abc"])
    assert passes == [(0, 1)]
