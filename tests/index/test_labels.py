import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.footage import RATE, clip, write_video
from vcd_torch import Frames, Index, VcdError

LABELS = {"owner": "Zoë", "tags": ["a", 1, None, {"deep": 0.5}]}
RELEASED = sorted(Path(__file__).parent.glob("released/format-*"))


@pytest.fixture
def video():
    return Frames(clip("bikes", 64, 36)[:25], RATE)


def test_labels_last_through_compaction_replacement_and_merging_and_go_with_their_video(tmp_path, video):
    index = Index(tmp_path / "index")
    index.add({"one": video})
    assert index.labels() == {}
    index.set_labels({"one": LABELS})
    for name in ("two", "one", "three", "four", "five"):
        index.add({name: video})
    (merged := Index()).merge(index)
    assert index.labels() == merged.labels() == index.labels(["one", "two"]) == {"one": LABELS}
    index.remove("one")
    index.add({"one": video})
    assert index.labels() == {}


def test_they_follow_a_file_that_moves(tmp_path):
    index, path = Index(tmp_path / "index", workers=0), write_video(tmp_path / "a.mp4", clip("bikes", 64, 36)[:25])
    index.set_labels(dict.fromkeys(index.add(path).added, LABELS))
    (moved,) = index.add(path.rename(tmp_path / "b.mp4")).moved
    assert index.labels([str(path), moved]) == {moved: LABELS}


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
def test_a_released_index_takes_labels_and_stays_whole(tmp_path, released):
    index = Index(shutil.copytree(released, tmp_path / "index"))
    before = index.info()
    assert index.labels() == {}
    index.set_labels(labels := {before.videos[0].id: LABELS})
    index.check()
    assert (index.labels(), index.info().videos, index.info().format) == (labels, before.videos, max(2, before.format))


@pytest.mark.parametrize(
    "labels", [{"one": [1]}, {"one": {1: 2}}, {"one": {"a": float("nan")}}, {"one": {"a": "b" * 70_000}}, {"no": {}}]
)
def test_a_mistake_sets_none(video, labels):
    (index := Index()).add({"one": video, "two": video})
    with pytest.raises(VcdError):
        index.set_labels({"two": LABELS} | labels)
    assert index.labels() == {}


def test_damage_shows_and_costs_only_those_labels(tmp_path, video):
    (index := Index(tmp_path)).add({"one": video, "two": video})
    index.set_labels({"one": {"n": 1}, "two": {"n": 2}})
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as connection, connection:
        connection.execute("UPDATE labels SET labels = replace(labels, '1', '3')")
    with pytest.raises(VcdError, match="damaged"):
        index.check()
    assert (index.repair(), index.labels()) == ([], {"two": {"n": 2}})
