import json
import shutil
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import vcd_torch
from tests.footage import RATE, clip, write_video
from vcd_torch import Frames, VcdError
from vcd_torch.cli.app import app
from vcd_torch.duplicates.playback import Playback
from vcd_torch.results import Match, Region, Video

SIZE = 192, 108


def footage():
    bikes, bunny, phone = (clip(name, *SIZE) for name in ("bikes", "bigbuckbunny", "carphone_pristine"))
    return bikes[:100], bunny[:100], phone[:100], bikes[150:]


def resized(frames, width, height):
    return np.stack([cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames])


def pasted(frames, inset, left, top):
    frames = frames.copy()
    frames[:, top : top + inset.shape[1], left : left + inset.shape[2]] = inset
    return frames


def subtitled(frames):
    frames = frames.copy()
    for frame in frames[RATE : 2 * RATE]:
        cv2.putText(frame, "so it goes", (60, 100), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))
    return frames


def dedup(videos, **options):
    for name, frames in videos.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_video(Path(name), frames, format="mp4")
    return vcd_torch.dedup(options.pop("paths", "."), workers=0, **options)


def groups(result):
    return {group.keep: group.duplicates for group in result.groups}


def pairs(relations):
    return sorted((relation.video, relation.source) for relation in relations)


def test_the_complete_and_sharpest_file_is_kept_and_each_reason_is_given():
    a, b, *_ = footage()
    copies = {
        "bars": pasted(np.zeros((100, 192, 192, 3), np.uint8), a, 0, 42),
        "cropped": a[:, 12:96, 22:170],
        "grey": a.mean(3, keepdims=True).astype(np.uint8).repeat(3, 3),
        "small": resized(a[:, :, ::-1], 96, 54),
        "trimmed": a[15:],
    }
    result = dedup(copies | {"whole": a, "other": b}, may_lose="edits")
    assert groups(result) == {"whole": list(copies)}
    words = ["borders", "cropped", "colour", "lower resolution", "shorter"]
    assert [word in reason for word, reason in zip(words, result.groups[0].reasons.values(), strict=True)] == [True] * 5
    assert (result.contained, result.derived, result.shared) == ([], [], [])
    assert {(match.query_id, match.ref_id) for match in result.matches} == {(name, "whole") for name in copies}


@pytest.mark.parametrize("edit", ["subtitles", "face", "inset", "reversed"])
def test_a_file_that_adds_something_is_derived_and_neither_is_removable(edit):
    a, b, c, _ = footage()
    edited = {
        "subtitles": lambda: subtitled(a),
        "face": lambda: pasted(a, resized(c, 30, 30), 80, 20),
        "inset": lambda: pasted(b, resized(a, 112, 64), 60, 14),
        "reversed": lambda: a[::-1],
    }[edit]()
    result = dedup({"a": a, "edited": edited})
    assert (result.removable, result.contained) == ([], [])
    assert pairs(result.derived) == [("edited", "a")] or (edit, pairs(result.derived)) == (
        "reversed",
        [("a", "edited")],
    )


def slides(last_line):
    """Three slides of 3 s, of which the second ends with this line."""
    deck = np.full((3, 540, 960, 3), 245, np.uint8)
    for number, slide in enumerate(deck):
        cv2.putText(slide, ("Results", "Money", "What comes next")[number], (60, 90), 0, 2, (20, 20, 20), 4)
        cv2.circle(slide, (800 - 90 * number, 250 + 70 * number), 100, (200, 60, 40), -1)
        lines = ["Revenue grew in all regions", "Costs were flat", last_line if number == 1 else "Ask us"]
        for row, line in enumerate(lines):
            cv2.putText(slide, line, (80, 200 + 50 * row + 30 * number), 0, 0.6, (20, 20, 20), 1, cv2.LINE_AA)
    return deck.repeat(3 * RATE, 0)


def test_slides_that_differ_in_one_figure_are_not_duplicates():
    deck = slides("Profit rose by 12 million")
    result = dedup({"deck": deck, "small": resized(deck[10:], 640, 360), "other": slides("Profit rose by 17 million")})
    assert groups(result) == {"deck": ["small"]}
    assert [{relation.video, relation.source} for relation in result.derived] == [{"deck", "other"}]


def test_whole_frames_are_compared_on_one_grid_though_a_match_falls_short_of_an_edge():
    video = Video("a", 9.0, 640, 360)
    match = replace(Match.of_whole(video, video), query_region=Region(0, 0.005, 0.995, 1))
    playback = Playback(video, video, [match], (25, 25))
    for view in ("colour", "close 0"):
        assert playback.reference.views[view].area == playback.query.views[view].area
    assert playback.query.views["close 0"].size(16 / 9) == (360, 640)


@pytest.mark.parametrize(("start", "step"), [(0, 1), (7, 1), (0, 2)], ids=["plain", "trimmed", "half the frames"])
def test_videos_from_one_template_are_not_duplicates(start, step):
    videos = {name: clip("bigbuckbunny", 640, 360)[:100].copy() for name in ("Anna", "Anne")}
    for name, frames in videos.items():
        for frame in frames[RATE // 2 : 3 * RATE]:
            cv2.putText(frame, f"Happy birthday, {name}", (200, 60), 0, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    write_video(Path("Anne.mp4"), videos.pop("Anne")[start::step], Fraction(RATE, step))
    result = dedup(videos)
    assert not result.groups and len(result.derived) == 1


def test_a_compilation_does_not_chain_its_sources():
    a, b, c, _ = footage()
    result = dedup({"a": a, "b": b, "c": c, "all": np.concatenate([b, a[25:75], c])})
    assert (result.groups, pairs(result.contained)) == ([], [("b", "all"), ("c", "all")])
    assert [round(relation.start) for relation in sorted(result.contained, key=lambda r: r.video)] == [0, 6]
    (part,) = result.shared
    assert [(video, round(start), round(end)) for video, start, end in part.appearances] == [("a", 1, 3), ("all", 4, 6)]


def test_the_table_names_what_was_done_to_a_contained_clip():
    a, b, *_ = footage()
    grey = b[20:70].mean(3, keepdims=True).astype(np.uint8).repeat(3, 3)
    # Of two matches that span as much, the one whose query comes later by name is taken.
    for name, frames in {"clip of a": a[20:70], "clip of b": grey, "whole a": a, "whole b": b}.items():
        write_video(Path(f"{name}.mp4"), frames)
    table = CliRunner().invoke(app, ["dedup", ".", "--workers", "0"], catch_exceptions=False).stdout
    assert [line.split("  ")[-1] for line in table.splitlines()[1:3]] == ["none", "no colour"]


def test_a_longer_but_coarser_file_does_not_replace_a_sharp_one():
    a = clip("bigbuckbunny")[:100]
    result = dedup({"sharp": a[12:], "coarse": resized(a, 96, 54)})
    assert (result.removable, pairs(result.contained)) == ([], [("sharp", "coarse")])


def test_an_intro_is_one_cluster_with_few_pairs_and_can_be_ignored():
    intro = footage()[0]
    noise = np.random.default_rng(0).integers(0, 255, (9, 1, 4, 6, 3), np.uint8).repeat(40, 1)
    videos = {f"videos/{at}": np.concatenate([intro[:60], resized(body, *SIZE)]) for at, body in enumerate(noise)}
    result = dedup(videos)
    (part,) = result.shared
    assert (part.kind, sorted(seen.video for seen in part.appearances)) == ("intro", sorted(videos))
    assert (result.groups, result.contained, result.derived) == ([], [], [])
    assert len(result.matches) <= 3 * (len(videos) - 1)
    few = list(videos)[:3]
    assert not dedup({"intro": intro[:60]}, paths=few, ignore="intro")
    assert not dedup({}, paths=few, min_coverage=0.8)
    assert not dedup({}, paths=few, min_duration=3)


def test_the_blocks_of_a_coarse_encoding_do_not_pass_for_detail():
    frames = resized(footage()[0], 480, 270)
    write_video(Path("original.mp4"), frames, options={"preset": "veryfast", "crf": "18"})
    write_video(Path("blocky.mp4"), frames, options={"preset": "ultrafast", "crf": "32"})
    assert vcd_torch.dedup(".", workers=0).removable == ["blocky.mp4"]


@pytest.mark.parametrize("trait", ["HDR", "camera"])
def test_what_only_the_phones_own_file_has_is_never_lost(trait):
    def mark(stream):
        if trait == "HDR":
            stream.codec_context.color_trc = 18
        else:
            stream.container.metadata["make"] = "Apple"

    frames = footage()[0]
    write_video(Path("export.mp4"), frames, options={"crf": "18"})
    write_video(Path("IMG.mov"), frames, prepare=mark)
    write_video(Path("IMG_trimmed.mov"), frames[12:], prepare=mark)
    assert trait in vcd_torch.dedup(["export.mp4", "IMG.mov"], workers=0).groups[0].reasons["export.mp4"]
    result = vcd_torch.dedup(["export.mp4", "IMG_trimmed.mov"], workers=0)
    assert (result.removable, trait in result.contained[0].detail) == ([], True)


def test_links_count_once_and_identical_files_need_no_pictures():
    write_video(Path("black.mp4"), np.zeros((10, 32, 32, 3), np.uint8))
    Path("link.mp4").symlink_to("black.mp4")
    assert not vcd_torch.dedup(".", workers=0)
    Path("inside").mkdir()
    Path("inside/a.mp4").symlink_to("../black.mp4")
    shutil.copy("black.mp4", "inside/real copy.mp4")
    assert groups(vcd_torch.dedup("inside", workers=0)) == {"inside/real copy.mp4": ["inside/a.mp4"]}


def test_one_cover_picture_does_not_make_two_songs_the_same():
    cover = footage()[1][:1]
    result = dedup({"long": cover.repeat(110, 0), "short": cover.repeat(100, 0)})
    assert (result.removable, len(result.shared)) == ([], 1)


def test_against_compares_across_the_sides_only_and_keeps_that_side():
    a, b, c, _ = footage()
    videos = {
        "set/test/a": a,
        "set/test/c": c[:50],
        "set/a": resized(a, 128, 72),
        "set/b": b,
        "set/b2": b[5:],
        "set/c": c,
    }
    result = dedup(videos, paths="set", against="set/test", index="kept")
    assert (groups(result), pairs(result.contained)) == ({"set/test/a": ["set/a"]}, [("set/test/c", "set/c")])
    assert result.leaks == ["set/a", "set/c"]
    assert repr(result).startswith("<Duplicates: 1 removable, 1 contained, 0 derived, 0 shared, 2 leaks, 0 skipped")
    again = vcd_torch.dedup(["set/b", "set/b2"], index="kept", workers=0)
    assert (groups(again), sorted(again.videos)) == ({"set/b": ["set/b2"]}, ["set/b", "set/b2"])


def test_frames_in_memory_are_deduplicated_under_their_ids(device):
    a, b, *_ = footage()
    videos = {"a": a, "b": b, "short a": a[10:]}
    held = {name: Frames(frames.copy(), fps=RATE, layout="THWC") for name, frames in videos.items()}
    assert groups(vcd_torch.dedup(held, device=device.type)) == {"a": ["short a"]}


def test_the_command_gates_a_pipeline_and_changes_no_file():
    a, b, *_ = footage()
    Path("videos").mkdir()
    for name, frames in {"=a": a, "copy": a[10:], "b": b}.items():
        write_video(Path("videos", f"{name}.mp4"), frames)
    Path("videos/empty.mp4").touch()
    before = {path: path.read_bytes() for path in Path("videos").iterdir()}
    command = "dedup videos --format json --fail-on-copy --report page.html"
    done = subprocess.run([sys.executable, "-m", "vcd_torch", *command.split()], capture_output=True, text=True)
    document = json.loads(done.stdout)
    assert (done.returncode, document["sound_compared"], len(document["skipped"])) == (4, True, 1)
    assert [(group["keep"], group["duplicates"]) for group in document["groups"]] == [
        ("videos/=a.mp4", ["videos/copy.mp4"])
    ]
    assert Path("page.html").stat().st_size
    assert before == {path: path.read_bytes() for path in Path("videos").iterdir()}


def test_a_method_that_cannot_place_a_copy_is_refused():
    Path("a.mp4").touch()
    with pytest.raises(VcdError, match="needs the method geometric"):
        vcd_torch.dedup(".", method="minhash")
