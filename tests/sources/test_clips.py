"""Ranges of a file, which must read as if they had been cut out."""

from pathlib import Path

import numpy as np
import pytest

from tests.duplicates.made import SOUND_RATE, tune, write
from tests.footage import clip, write_video
from vcd_torch import Index, dedup, move
from vcd_torch.errors import UnreadableVideo
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import Clip, View

VIEWS = {"all": View(25, 48 * 27)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_of(path, views, clip=None):
    return np.concatenate([chunk.frames["all"] for chunk in read_video(path, views, clip=clip)])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_range_has_the_frames_that_the_whole_file_has_there(suffix):
    path = write_video(Path(f"a.{suffix}"), clip("bikes", 96, 54), options={"g": "40", "preset": "veryfast"})
    whole = frames_of(path, VIEWS)
    for first, end in ((0, 30), (83, 157), (201, 400)):
        assert np.array_equal(frames_of(path, VIEWS, Clip(first / 25, end / 25)), whole[first:end])
    assert np.array_equal(frames_of(path, {"all": View(1, 48 * 27)}, Clip(83 / 25, 7)), whole[83:175:25])
    with pytest.raises(UnreadableVideo, match=r"but the file lasts 10 s|no frame"):
        frames_of(path, VIEWS, Clip(11, 12))


def test_times_count_from_the_start_of_a_range_for_pictures_and_sound():
    write("long.mp4", clip("bikes", 160, 90), [tune(0, 10)])
    write("seen.mp4", clip("bikes", 160, 90)[150:200])
    write("heard.mp4", clip("bigbuckbunny", 160, 90)[:75], [tune(0, 10)[:, 6 * SOUND_RATE : 9 * SOUND_RATE]])
    Path("clips.csv").write_text("path,id,start,end\nlong.mp4,early,0,3\nlong.mp4,late,0:05,0:09.5\n")
    (index := Index(workers=1, sound=True)).add("clips.csv")
    assert [video.duration for video in index.info().videos] == [3, 4.5]
    found = index.search(["seen.mp4", "heard.mp4"])
    assert [(match.ref_id, match.signal) for match in found] == [("late", "picture"), ("late", "sound")]
    assert [match.ref_start - match.query_start for match in found] == pytest.approx([1, 1], abs=0.1)

    Path("clips.csv").write_text("path,id,start,end\nlong.mp4,early,0,3\nlong.mp4,late,6,9.5\n")
    assert (again := index.add("clips.csv")).unchanged == ["early"] and again.added == ["late"]


def test_a_clip_can_go_but_its_file_stays():
    write("long.mp4", clip("bikes", 160, 90), [tune(0, 10)], crf=28)
    write("cut.mp4", clip("bikes", 320, 180)[125:200], [tune(0, 10)[:, 5 * SOUND_RATE : 8 * SOUND_RATE]], crf=18)
    Path("clips.txt").write_text("long.mp4\tearly\t0\t3\nlong.mp4\tlate\t5\t8\ncut.mp4\n")
    result = dedup("clips.txt", workers=0)
    assert [(group.keep, group.duplicates, group.freed) for group in result.groups] == [("cut.mp4", ["late"], 0)]
    assert not move(result, "aside").moved and Path("long.mp4").exists()


def test_clips_that_overlap_almost_wholly_go_only_by_a_least_overlap():
    write("long.mp4", clip("bikes", 160, 90), [tune(0, 10)])
    write("dub.mp4", clip("bikes", 160, 90), [tune(1, 10)])
    rows = [f"long.mp4\tat {start}\t{start}\t{start + 4}" for start in (0, 0.5, 2.5, 3)] + ["dub.mp4\tdub\t3.2\t7.2"]
    Path("clips.txt").write_text("\n".join(rows))
    assert not dedup("clips.txt", index="library", workers=0).removable
    groups = [
        group for group in dedup("clips.txt", index="library", min_overlap=0.8, workers=0).groups if group.duplicates
    ]
    assert sorted(sorted([group.keep, *group.duplicates]) for group in groups) == [
        ["at 0", "at 0.5"],
        ["at 2.5", "at 3"],
    ]
    assert all(reason.startswith("overlaps by") for group in groups for reason in group.reasons.values())


def test_a_file_stays_for_the_sake_of_its_clips():
    write("small.mp4", clip("bikes", 128, 72)[:75])
    write("large.mp4", clip("bikes", 192, 108)[:75])
    Path("clips.txt").write_text("large.mp4\nsmall.mp4\nsmall.mp4\tpart\t0\t1\n")
    (group,) = dedup("clips.txt", workers=0).groups
    assert (group.duplicates, group.versions) == ([], {"small.mp4": "the same file as part"})
