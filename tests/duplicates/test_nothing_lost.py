"""What a clean-up must not lose."""

import os
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import vcd_torch
from tests.duplicates.made import between, decisions, frames, made_older, tune, write
from tests.footage import clip, write_video
from vcd_torch import VcdError
from vcd_torch.duplicates.playback import Playback

TAKEN = {"location": "+48.8584+002.2945/", "creation_time": "2019-06-01T12:00:00Z"}


def scaled(pictures, width):
    size = width, 2 * round(width * pictures.shape[1] / pictures.shape[2] / 2)
    return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in pictures])


def test_neither_of_two_dubs_goes_but_a_copy_of_either_does():
    write("one.mp4", sound=[tune(1)], older=True)
    write("two.mp4", sound=[tune(2)])
    write("two small.mp4", scaled(frames(), 128), [tune(2)])
    going, staying = decisions(workers=1)
    assert (list(going), list(staying)) == (["two small.mp4"], ["two.mp4"])
    assert staying["two.mp4"].count("s of sound") == 2
    going, staying = decisions(may_lose="sound")
    assert (sorted(going), staying) == (["two small.mp4", "two.mp4"], {})
    assert "loses" in going["two.mp4"]


def test_an_added_voice_is_other_sound_and_a_muted_stretch_is_less():
    voiced, muted = tune(1), tune(1)
    voiced[between(2, 2.6)] += 0.5 * tune(2)[between(2, 2.6)]
    muted[between(1, 1.4)] = 0
    write("muted.mp4", sound=[muted], older=True)
    write("whole.mp4", sound=[tune(1)])
    write("voiced.mp4", sound=[voiced])
    going, staying = decisions()
    assert (list(going), len(staying)) == (["muted.mp4"], 1)
    assert "lacks 0." in going["muted.mp4"] or "lacks 1." in going["muted.mp4"]


def test_sound_must_be_in_step_with_the_frames():
    write("whole.mp4", sound=[tune(1)])
    write("trimmed.mp4", frames()[15:], [tune(1)[between(0.6, 4)]])
    write("starts later.mkv", sound=[tune(1)[between(1, 4)]], sound_start=1)
    write("out of step.mp4", sound=[tune(1)[between(0.6, 4)]])
    going, staying = decisions()
    assert (sorted(going), len(staying)) == (["starts later.mkv", "trimmed.mp4"], 1)


def test_sound_after_the_last_frame_counts():
    write("a.mp4", sound=[tune(1, 6)[between(0, 4)]], older=True)
    write("longer sound.mp4", scaled(frames(), 96), [tune(1, 6)])
    assert "longer sound.mp4" not in decisions()[0]


@pytest.mark.parametrize("fault", ["missing", "silent", "broken"])
def test_the_audible_file_stays(fault):
    path = write("old.mp4", sound={"missing": [], "silent": [0 * tune(1)], "broken": [tune(1)]}[fault])
    if fault == "broken":
        content = bytearray(path.read_bytes())
        with av.open(path) as file:
            for packet in filter(lambda packet: packet.size, file.demux(audio=0)):
                content[packet.pos : packet.pos + packet.size] = np.random.default_rng(packet.pos).bytes(packet.size)
        path.write_bytes(content)
    made_older(path)
    write("audible.mp4", sound=[tune(1)])
    result = vcd_torch.dedup(".", workers=0)
    assert result.removable == ["old.mp4"]
    assert [(one.path, "sound" in one.reason) for one in result.damaged] == [("old.mp4", True)] * (fault == "broken")


def test_channels_that_cancel_each_other_are_not_silence():
    write("silent.mp4", sound=[0 * tune(1)], older=True)
    write("inverted.mp4", sound=[tune(1)[[0, 0]] * np.float32([[1], [-1]])])
    assert list(decisions()[0]) == ["silent.mp4"]


def test_a_messengers_small_copy_can_go():
    write("a.mp4", sound=[tune(1)])
    write("sent.mp4", scaled(frames(), 96), [tune(1)], codec=("aac", "mono", 32_000), crf=30, older=True)
    assert decisions() == ({"sent.mp4": "lower resolution: 96x54 against 192x108"}, {})


FULLER = {
    "sound in track 2": {"sound": [tune(1), tune(2)]},
    "subtitles": {"subtitle": "Look at that"},
    "chapters": {"chapter": "The cake"},
    "an attachment (notes.txt)": {"attachment": b"filmed by Ada"},
}


@pytest.mark.parametrize("words", FULLER)
def test_the_file_with_more_tracks_stays(words):
    write("plain.mp4", sound=[tune(1)], older=True)
    write("fuller.mkv", **{"sound": [tune(1)]} | FULLER[words])
    going, staying = decisions()
    assert (list(going), staying) == (["plain.mp4"], {})
    assert words in going["plain.mp4"]


def test_if_each_has_something_neither_goes_and_both_are_named():
    write("subtitled.mkv", subtitle="Look at that")
    write("tagged.mp4", tags=TAKEN)
    assert decisions() == (
        {},
        {"tagged.mp4": "only it has the time taken and the place taken; only the kept file has subtitles"},
    )
    assert list(decisions(may_lose=["tracks"])[0]) == ["subtitled.mkv"]
    assert list(decisions(may_lose=["tags"])[0]) == ["tagged.mp4"]


def test_other_subtitles_are_not_the_same_track():
    for name, text in {"a": "Look at that", "b": "<i>Look at that</i>", "c": "Regarde"}.items():
        write(f"{name}.mkv", subtitle=text)
    going, staying = decisions()
    assert (len(going), len(staying), "c.mkv" in going) == (1, 1, False)


def test_the_file_that_says_when_and_where_stays():
    write("bare.mp4", older=True)
    write("exported.mkv", tags=TAKEN | {"creation_time": "2024-01-01T00:00:00Z"}, older=True)
    write("tagged.mp4", tags=TAKEN)
    assert decisions() == (
        {"bare.mp4": "lacks the time taken and the place taken", "exported.mkv": "lacks an earlier time taken"},
        {},
    )


def test_tags_do_not_cost_a_sharper_file():
    write("large.mp4")
    write("small.mp4", scaled(frames(), 144), tags=TAKEN)
    going, staying = decisions()
    assert (going, len(staying)) == ({}, 1)


@pytest.mark.parametrize("sidecar", ["IMG_0001.JPG", "img_0001.en.srt", "IMG_0001.MOV.xmp"])
@pytest.mark.parametrize("same_bytes", [True, False])
def test_a_video_beside_its_sidecar_stays(sidecar, same_bytes):
    write("export/IMG_0001.MOV", crf=23 if same_bytes else 22, older=True)
    write("photos/IMG_0001.MOV")
    Path("photos", sidecar).touch()
    Path("export/IMG_00012.JPG").touch()
    assert list(decisions()[0]) == ["export/IMG_0001.MOV"]
    Path("export", sidecar).touch()
    going, staying = decisions()
    assert (going, [sidecar in why for why in staying.values()]) == ({}, [True])
    assert len(decisions(may_lose="tags,tracks")[0]) == 1


def test_a_sidecar_that_names_one_of_two_videos_keeps_that_one():
    write("a.mp4", older=True)
    write("a.mkv")
    Path("a.mkv.xmp").touch()
    assert decisions()[0] == {"a.mp4": "lacks a.mkv.xmp beside it"}


def test_a_slow_motion_edit_with_sound_does_not_replace_its_original():
    write("a.mp4", sound=[tune(1)])
    write("slow.mp4", frames().repeat(2, 0), [tune(2, 8)], older=True)
    assert list(decisions(may_lose="edits,sound")[0]) == ["slow.mp4"]


@pytest.mark.parametrize("folder", ["$RECYCLE.BIN/S-1-5-21", "#recycle"])
def test_a_file_in_a_bin_is_never_the_one_kept(folder):
    write(f"{folder}/same.mp4", older=True)
    write(f"{folder}/alike.mp4", crf=22, older=True)
    write(f"{folder}/with sound.mp4", sound=[tune(1)], older=True)
    write("Videos/a.mp4")
    (group,) = vcd_torch.dedup(".", workers=0).groups
    assert (group.keep, len(group.duplicates), list(group.versions)) == (
        "Videos/a.mp4",
        2,
        [f"{folder}/with sound.mp4"],
    )
    shutil.rmtree("Videos")
    assert vcd_torch.dedup(".", workers=0).removable == []


EDITS = {
    "re-timed": lambda pictures: pictures.repeat(2, 0),
    "mirrored": lambda pictures: pictures[:, :, ::-1],
    "turned": lambda pictures: np.rot90(pictures, axes=(1, 2)),
    "toned": lambda pictures: (255 * (pictures / 255) ** 0.85).astype(np.uint8),
    "cropped": lambda pictures: pictures[:, 12:96, 22:170],
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_is_grouped_and_goes_only_at_the_users_word(edit):
    write("a.mp4", older=True)
    write("edit.mp4", EDITS[edit](frames()))
    going, staying = decisions()
    assert (going, list(staying)) == ({}, ["edit.mp4"])
    assert staying["edit.mp4"].startswith(f"edited: {edit}")
    going, staying = decisions(may_lose=["edits"])
    assert (list(going), staying) == (["edit.mp4"], {})


def test_an_edit_that_drops_frames_is_not_kept_for_being_older():
    write("a.mp4")
    write("fast.mp4", frames()[np.arange(67) * 3 // 2], older=True)
    assert list(decisions(may_lose="edits")[0]) == ["fast.mp4"]


def test_an_unknown_loss_is_refused():
    with pytest.raises(VcdError, match="'audio' is nothing that dedup may lose; choose from sound"):
        vcd_torch.dedup(".", may_lose="tags,audio")


def test_the_blocks_of_a_re_encoding_do_not_pass_for_detail():
    with av.open(write("first.mp4", clip("bigbuckbunny", 480, 270)[:75], crf=22)) as file:
        decoded = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    write("second.mp4", decoded, crf=28, older=True)
    assert list(decisions()[0]) == ["second.mp4"]


def test_many_encodings_take_one_inspection_each(monkeypatch):
    source, played, play = clip("bikes", 256, 144)[:75], [], Playback.play
    monkeypatch.setattr(Playback, "play", lambda *given: played.append(1) or play(*given))
    for width in (128, 160, 192, 224, 256):
        for crf in (30, 28, 26, 24, 22):
            write(f"{width} {crf}.mp4", scaled(source, width), crf=crf)
    (group,) = vcd_torch.dedup(".", workers=0).groups
    assert (group.keep, len(group.duplicates)) == ("256 22.mp4", 24)
    assert len(played) <= 26


def test_an_older_file_is_not_called_newer():
    write("a.mp4", tags={"encoder": "one"}, older=True)
    write("b.mkv")
    assert decisions()[0] == {"b.mkv": "no better, and newer"}
    made_older("b.mkv")
    assert "newer" not in "".join(decisions()[0].values())


def test_hard_links_are_one_file():
    os.link(write("a.mp4"), "b.mp4")
    assert not vcd_torch.dedup(".", workers=0)
    write("with sound.mp4", sound=[tune(1)])
    (group,) = vcd_torch.dedup(".", workers=0).groups
    assert (group.duplicates, group.freed) == (["a.mp4", "b.mp4"], Path("a.mp4").stat().st_size)
    assert vcd_torch.dedup(["a.mp4", "with sound.mp4"], workers=0).groups[0].freed == 0


@pytest.mark.skipif("webp_anim" not in av.formats_available, reason="this PyAV reads no animated WebP")
def test_an_animated_webp_is_a_duplicate():
    write("a.mp4")
    tenth = frames()[np.arange(40) * 5 // 2]
    write_video(Path("a.webp"), tenth, 10, "libwebp_anim", format="webp")
    assert list(decisions()[0]) == ["a.webp"]


def test_the_sound_of_videos_in_memory_is_compared():
    held = {name: write(f"{name}.mp4", sound=[tune(seed)]).read_bytes() for name, seed in {"a": 1, "b": 2}.items()}
    going, staying = decisions(held)
    assert (going, len(staying)) == ({}, 1)
