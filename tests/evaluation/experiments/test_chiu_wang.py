import csv

from tests.footage import clip, write_video
from vcd_torch.config import Config
from vcd_torch.evaluation.experiments import chiu_wang
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.options import Runtime
from vcd_torch.sources.discovery import find_videos


def test_the_experiments_on_two_short_references(tmp_path, monkeypatch):
    monkeypatch.setattr(chiu_wang, "HASHES", ((30, 5),))
    monkeypatch.setattr(chiu_wang, "SECONDS", 3)
    files = [write_video(tmp_path / f"{name}.mp4", clip(name)[::5], rate=5) for name in ("bikes", "bigbuckbunny")]
    folder = tmp_path / "results"
    config = Config(method="minhash", search={"window_hashes": 20})  # queries this short do not fill 40
    bench = Bench(find_videos(files), [], folder, config, Runtime("cpu", workers=0), queries=1)
    accuracy, spread, cost, snippet = chiu_wang.run(bench)

    by_method = {(edit, method): measures for edit, method, *measures in accuracy.rows}
    assert len(by_method) == 6 * 5
    for method in ("HZ", *chiu_wang.VARIANTS):
        assert by_method["compression", method][:2] == [1, 1]
    assert 0 < by_method["compression", "CF+VL+AT"][2] < 1
    assert [len(table.rows) for table in (spread, cost, snippet)] == [6 * 4, 4, 5]

    with (folder / "grid.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["variant"], row["k"], row["edit"]) == ("CF", "30", "noise")]
    ratios = [float(row["candidate_ratio"]) for row in rows]
    assert len(ratios) == 4
    assert ratios == sorted(ratios, reverse=True)
    for name in ("accuracy", "cost"):
        assert (folder / f"chiu-wang-{name}.png").read_bytes().startswith(b"\x89PNG")
