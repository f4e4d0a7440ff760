"""Situations that users of other duplicate finders ran into, under default settings.

`a` lasts 8 s, `b` 5.3 s and `c` 4.8 s. An interrupted run and a long file are in `test_survival.py`.
"""

import os
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import vcd_torch
from tests.footage import RATE, clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.engine.reader import Reader


def a():
    return clip("bikes", 320, 240)[: 8 * RATE]


def b():
    return clip("bigbuckbunny", 320, 240)


def c():
    return clip("carphone_pristine", 320, 240)


def write(path, frames, **how):
    return write_video(Path(path), frames, options={"preset": "ultrafast", "bf": "2"}, **how)


def spans(matches):
    return [(Path(m.ref_id).stem, m.query_start, m.query_end, m.ref_start, m.ref_end) for m in matches]


def about(name, *times):
    return name, *(pytest.approx(time, abs=0.3) for time in times)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for frames in (a, b, c):
        write(folder / f"{frames.__name__}.mp4", frames())
    return folder


@pytest.fixture(scope="module")
def library(originals):
    (index := Index(workers=0)).add(originals)
    return index


@pytest.fixture
def videos(originals):
    """A folder that holds `a`."""
    Path("videos").mkdir()
    return Path(shutil.copy(originals / "a.mp4", "videos")).resolve().parent


def compare(query, reference):
    return vcd_torch.compare(write("query.mp4", query), write("reference.mp4", reference), workers=0)


def opening_on_black(frames):
    fade = np.minimum(np.arange(3 * RATE) / RATE, 1)[:, None, None, None].astype(np.float32)
    return [*[np.zeros_like(frames[0])] * 5 * RATE, *(frames[: 3 * RATE] * fade).astype(np.uint8)]


def between_side_bars(frames):
    return np.pad(frames[: 4 * RATE, :, 93:227], ((0, 0), (0, 0), (146, 146), (0, 0)))


@pytest.mark.parametrize("edit", [opening_on_black, between_side_bars])
def test_shared_black_is_no_match(edit):
    assert not compare(edit(a()), edit(b()))


@pytest.mark.parametrize("words", [("north", "south"), ("part 1", "part 2"), ("2019", "2018")], ids=" ".join)
def test_a_word_on_black_matches_itself_and_no_other(words):
    cv2 = pytest.importorskip("cv2")
    one, other = (
        [cv2.putText(np.zeros((240, 320, 3), np.uint8), word, (120, 130), 0, 0.8, (255, 255, 255), 2)] * 4 * RATE
        for word in words
    )
    assert not compare(one, other)
    assert compare([frame[20:-20, 30:-20] for frame in one], one)


def test_of_videos_with_one_intro_only_that_matches():
    found = compare(*([*c()[: 3 * RATE], *rest[: 3 * RATE]] for rest in (a(), b())))
    assert spans(found) == [about("reference", 0, 3, 0, 3)]


def with_another_face():
    frames = np.array(a())
    frames[:, 40:120, 120:200] = np.resize(clip("carphone_pristine", 80, 80)[::-1], (len(frames), 80, 80, 3))
    return frames


COPIES = {
    "wide bars": lambda: write("q.mp4", np.pad(a(), ((0, 0), (164, 164), (0, 0), (0, 0)))),
    "another face": lambda: write("q.mp4", with_another_face()),
    "flipped": lambda: write("q.mp4", a()[:, :, ::-1]),
    "transposed": lambda: write("q.mp4", a().swapaxes(1, 2)),
    "cropped": lambda: write("q.mp4", a()[:, 20:188, 70:294]),
    "no presentation times": lambda: write("q.avi", a()),
    "no container": lambda: write("q.h264", a(), format="h264"),
    "a late start": lambda: starting_at(1000, write("q.mp4", a())),
    "a colon in the name": lambda: str(write("q.mp4", a()).rename("Talk: part 1.mp4")),
}


def starting_at(seconds, path):
    with av.open(path) as source, av.open("late.ts", "w") as video:
        stream = video.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                shift = int(Fraction(seconds) / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                video.mux(packet)
    return "late.ts"


@pytest.mark.parametrize("copy", COPIES)
def test_a_whole_copy_matches_from_end_to_end(library, copy):
    assert [span for span in spans(library.search(COPIES[copy]())) if span[0] == "a"] == [about("a", 0, 8, 0, 8)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_followed(library, turns):
    stored = np.rot90(a()[: 3 * RATE], -turns, (1, 2))
    (match,) = library.search(write("q.mp4", stored, prepare=lambda stream: stream.set_display_rotation(90 * turns)))
    assert (spans([match]), match.edits(), match.score > 0.95) == ([about("a", 0, 3, 0, 3)], [], True)


def test_a_slightly_shorter_copy_matches(library):
    assert spans(library.search(write("q.mp4", a()[37:]))) == [about("a", 0, 6.5, 1.5, 8)]


def test_a_compilation_is_taken_apart(library):
    found = library.search(write("q.mp4", [*b()[: 4 * RATE], *a()[2 * RATE : 6 * RATE], *c()[: 4 * RATE]]))
    assert spans(found) == [about("b", 0, 4, 0, 4), about("a", 4, 8, 2, 6), about("c", 8, 12, 0, 4)]


def test_two_seconds_are_enough():
    assert spans(compare(a()[: 2 * RATE, ::2, ::2], a()[: 2 * RATE])) == [about("reference", 0, 2, 0, 2)]


def test_bad_files_are_named_and_their_readable_parts_used(videos):
    whole, stream = (videos / "a.mp4").read_bytes(), write("whole.ts", a()[: 2 * RATE], format="mpegts").read_bytes()
    tenth = len(whole) // 10
    broken = {
        "empty.mp4": b"",
        "text.mp4": b"This is not a video.\n",
        "no_moov.mp4": whole[: 9 * tenth],
        "truncated.ts": stream[: len(stream) // 2 | 1],
        "damaged_middle.mp4": whole[: 5 * tenth] + bytes(tenth) + whole[6 * tenth :],
    }
    for name, content in broken.items():
        (videos / name).write_bytes(content)
    write(videos / "one_frame.mp4", a()[:1])
    os.mkfifo(videos / "stuck.mp4")
    done = Index(workers=1).add(videos)
    assert [Path(name).stem for name in done.added] == ["a", "damaged_middle", "one_frame", "truncated"]
    assert sorted(Path(problem.path).stem for problem in done.damaged) == ["damaged_middle", "truncated"]
    assert sorted(Path(problem.path).stem for problem in done.skipped) == ["empty", "no_moov", "stuck", "text"]


def test_a_renamed_folder_is_not_decoded_again(videos, monkeypatch):
    Index("index", workers=0).add(videos)
    renamed = videos.rename(videos.with_name("renamed"))
    with monkeypatch.context() as patch:
        patch.delattr(Reader, "open")
        Index("index").add(renamed)
    found = Index("index", workers=0).search(write("q.mp4", a()[: 2 * RATE]))
    assert [match.ref_id for match in found] == [str(renamed / "a.mp4")]


def test_other_settings_are_refused(videos):
    Index("index", workers=0).add(videos)
    with pytest.raises(VcdError, match=r"built with points = \d+, not 32"):
        Index("index", config={"describe": {"points": 32}}).add(shutil.copy(videos / "a.mp4", "again.mp4"))


def test_links_to_a_file_or_a_parent_count_once(videos):
    (videos / "link.mp4").symlink_to("a.mp4")
    (videos / "sub").mkdir()
    (videos / "sub" / "up").symlink_to("..")
    assert Index(workers=0).add(videos).added == [str(videos / "a.mp4")]
