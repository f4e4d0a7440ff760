import shutil

import pytest

from tests.footage import clip, write_video
from vcd_torch import Progress, VcdError, compare
from vcd_torch.config import Config
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.experiments.bench import Bench
from vcd_torch.evaluation.experiments.trials import search_all
from vcd_torch.options import Runtime
from vcd_torch.sources.discovery import find_videos


class Stages(Progress):
    def __init__(self):
        self.seen = []

    def started(self, stage, files):
        self.seen.append((stage, files))


def bench_of(videos, folder, **options):
    return Bench(find_videos(videos), [], folder, Config(), Runtime("cpu", workers=0), **options)


def test_cached_forms_give_what_a_search_gives_and_notice_changes(videos, tmp_path):
    stages = Stages()
    bench = bench_of(videos / "bikes.mp4", tmp_path / "work", progress=stages)
    query = write_video(tmp_path / "query.mp4", clip("bikes")[25:100])

    def search():
        fingerprints = bench.fingerprints()
        library = fingerprints.snapshot(bench.footage(needs_unrelated=False).references)
        return search_all(fingerprints.method(), [None], fingerprints.queries([query]), library)[0].predictions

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
    footage = bench_of(videos, tmp_path / "work").footage()
    assert len(footage.references) == len(footage.unrelated) == 1
    assert sorted(video.duration for video in (*footage.references, *footage.unrelated)) == pytest.approx([4.8, 5])
    with pytest.raises(VcdError, match="--unrelated"):
        bench_of(videos / "other", tmp_path / "work").footage()
