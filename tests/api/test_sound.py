"""Sound through the public functions: its inputs, the index, and what it makes of pictures."""

import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx

from tests.footage import clip
from tests.sounds import RATE, cut, tune, write_media
from vcd_torch import Extractor, Frames, Index, VcdError, compare
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.sources.waveforms import Waveform

RELEASED = Path(__file__).parents[1] / "index" / "released"
HERE = {"sound": True, "workers": 0}
SONG, OTHER = tune(1, 10), tune(2, 10)


def ends(match):
    return match.query_start, match.query_end, match.ref_start, match.ref_end


def bikes():
    return clip("bikes")[:200]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    (folder / "originals").mkdir()
    write_media(folder / "originals/film.mp4", cut(SONG, 0, 8), frames=bikes())
    write_media(folder / "originals/song.flac", OTHER, codec="flac")
    write_media(folder / "originals/mute.mp4", frames=clip("bigbuckbunny")[:100])
    write_media(folder / "excerpt.mp4", cut(SONG, 2, 6), frames=bikes()[50:150])
    write_media(folder / "dance.mp4", cut(OTHER, 3, 7), frames=clip("bigbuckbunny")[:100])
    write_media(folder / "ringtone.m4a", cut(SONG, 1, 5))
    return folder


@pytest.fixture(scope="module")
def library(media):
    index = Index(media / "index", **HERE)
    index.add(media / "originals")
    return index


def found(matches):
    return sorted((Path(match.ref_id).stem, match.signal) for match in matches)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_index_that_holds_sound_is_searched_by_sound_too(library, media, workers):
    index = Index(library.folder, workers=workers)
    assert (index.info().sound, index.info().format) == (True, 3)
    (match,) = index.search(media / "excerpt.mp4")
    assert (match.signal, ends(match), match.pitch) == ("both", approx((0, 4, 2, 6), abs=0.1), approx(0, abs=0.1))
    assert found(index.search(media / "dance.mp4")) == [("mute", "picture"), ("song", "sound")]
    assert found(index.search(media / "ringtone.m4a")) == [("film", "sound")]


def test_sound_is_off_by_default_and_can_be_turned_off(library, media):
    assert found(compare(media / "dance.mp4", media / "originals", workers=0)) == [("mute", "picture")]
    assert found(Index(library.folder, sound=False, workers=0).search(media / "dance.mp4")) == [("mute", "picture")]
    with pytest.raises(VcdError, match=r"only sound.*sound=True"):
        compare(media / "ringtone.m4a", media / "excerpt.mp4", workers=0)


@pytest.mark.parametrize("method", ["minhash", "trajectory", "hoad-zobel", "ordinal"])
def test_it_goes_beside_any_method(media, method):
    queries, references = [media / "excerpt.mp4", media / "ringtone.m4a"], media / "originals"
    matches = compare(queries, references, method=method, **HERE)
    heard = [(Path(one.query_id).stem, Path(one.ref_id).stem) for one in matches if one.signal != "picture"]
    assert heard == [("excerpt", "film"), ("ringtone", "film")]


def test_an_index_gains_sound_without_redoing_its_pictures(media, tmp_path, monkeypatch):
    plain = Index(tmp_path / "index", workers=0)
    plain.add(media / "originals")
    before, (seen,) = plain.store.snapshot(), plain.search(media / "excerpt.mp4")
    assert plain.info().format == 2
    with pytest.raises(VcdError, match="holds no sound"):
        Index(plain.folder, **HERE).search(media / "excerpt.mp4")

    monkeypatch.setattr(Geometric, "extract", None)
    assert len(Index(plain.folder, **HERE).add(media / "originals").added) == 3
    assert len(plain.add(media / "originals").unchanged) == 3
    plain.check()
    after = plain.store.snapshot()
    for number, video in enumerate(before.videos):
        assert after.videos[after.numbers[video.id]] == video
        assert after.tensor(after.numbers[video.id], "thumbnails").equal(before.tensor(number, "thumbnails"))
    assert found(plain.search(media / "excerpt.mp4")) == [("film", "both")]
    assert list(Index(plain.folder, sound=False, workers=0).search(media / "excerpt.mp4")) == [seen]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_index_gains_sound_and_keeps_what_it_held(name, media, tmp_path):
    index = Index(shutil.copytree(RELEASED / name, tmp_path / name), **HERE)
    index.add(media / "originals/song.flac")
    assert found(index.search(media / "dance.mp4")) == [("bunny", "picture"), ("song", "sound")]


def test_merging_and_removing_keep_the_sound_with_its_video(library, media):
    index = Index(workers=0)
    index.add(media / "originals")
    assert len(index.merge(library).added) == 3
    assert len(index.merge(library).unchanged) == 3
    index.remove(media / "originals/film.mp4")
    assert found(index.search([media / "dance.mp4", media / "ringtone.m4a"])) == [
        ("mute", "picture"),
        ("song", "sound"),
    ]


def test_damage_to_stored_sound_is_found(media, tmp_path):
    index = Index(tmp_path / "index", **HERE)
    index.add(media / "ringtone.m4a")
    (shard,) = (index.folder / "shards").iterdir()
    shard.write_bytes(shard.read_bytes()[:-9] + bytes(range(9)))
    with pytest.raises(VcdError, match="has changed"):
        index.search(media / "excerpt.mp4")


@pytest.mark.parametrize(
    "samples",
    [
        lambda song: torch.from_numpy(song),
        lambda song: torch.from_numpy(np.stack([song, -song])).half(),
        lambda song: (np.stack([song] * 6, axis=1) * 32767).astype(np.int16),
    ],
    ids=["mono", "channels that cancel", "integers by sample"],
)
def test_a_waveform_is_an_input(library, samples):
    (match,) = library.search(Waveform(samples(cut(OTHER, 4, 9)), RATE))
    assert (match.signal, ends(match)) == ("sound", approx((0, 5, 4, 9), abs=0.1))


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (torch.zeros(2, 2, 100), RATE, "shape"),
        (torch.zeros(80, 3000), RATE, "shape"),
        (torch.zeros(0), RATE, "shape"),
        (torch.full((100,), torch.nan), RATE, "NaN"),
        (torch.zeros(100), 44.1, "such as 44100"),
        ([0.0, 1.0], RATE, "one tensor or array"),
    ],
)
def test_what_is_no_waveform_is_refused(samples, rate, message):
    with pytest.raises(VcdError, match=message):
        Waveform(samples, rate)


def test_frames_bring_their_sound(library):
    frames, samples = torch.from_numpy(bikes()[50:150].copy()), torch.from_numpy(cut(SONG, 2, 6))[None]
    videos = [
        Frames(frames, 25, sound=Waveform(samples, RATE)),
        (frames, samples, {"video_fps": 25, "audio_fps": RATE}),
    ]
    assert found(library.search(videos)) == [("film", "both")] * 2


def test_a_fingerprint_carries_the_sound(library, media):
    extractor, index = Extractor(library), Index(**HERE)
    film, ringtone = (extractor.fingerprint(media / name) for name in ("originals/film.mp4", "ringtone.m4a"))
    assert found(library.search(ringtone)) == [("film", "sound")]
    index.add({"film": film, "ringtone": ringtone})
    assert found(index.search(film)) == [("film", "both"), ("ringtone", "sound")]
    assert found(index.search(Extractor(workers=0).fingerprint(media / "excerpt.mp4"))) == [("film", "picture")]
    assert found(compare(film, {"film": film}, workers=0)) == [("film", "picture")]
    with pytest.raises(VcdError, match="only sound"):
        compare(film, ringtone, workers=0)


@pytest.mark.parametrize(("channels", "sounding"), [(2, 1), (6, 3), (9, 8), (16, 12)])
def test_every_channel_counts(library, tmp_path, channels, sounding):
    samples = np.zeros((5 * RATE, channels), np.int16)
    samples[:, sounding] = 32767 * cut(OTHER, 4, 9)
    with wave.open(str(path := tmp_path / "many.wav"), "wb") as file:
        file.setparams((channels, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    matches = library.search(path)
    assert (list(map(ends, matches)), matches.damaged) == ([approx((0, 5, 4, 9), abs=0.1)], [])


def test_every_track_counts(library, tmp_path):
    path = write_media(tmp_path / "two.mkv", cut(OTHER, 0, 4), cut(SONG, 2, 6), frames=bikes()[50:150])
    assert found(library.search(path)) == [("film", "both"), ("song", "sound")]
    matches = compare([Waveform(SONG, RATE), Waveform(OTHER, RATE)], path, **HERE)
    assert list(map(ends, matches)) == [approx((2, 6, 0, 4), abs=0.15), approx((0, 4, 0, 4), abs=0.15)]


@pytest.mark.parametrize("with_pictures", [True, False])
@pytest.mark.parametrize(("name", "delay"), [("a.mp4", 1.5), ("a.mkv", -1.0), ("a.ts", 0.7)])
def test_times_count_from_the_first_frame(library, media, tmp_path, name, delay, with_pictures):
    black = np.zeros((150, 32, 32, 3), np.uint8)
    path = write_media(tmp_path / name, cut(OTHER, 2, 6), frames=black, delay=delay, first_frame=3)
    (match,) = library.search(path) if with_pictures else compare(path, media / "originals/song.flac", **HERE)
    assert match.ref_time(2) == approx(4 - delay, abs=0.08)
    assert ends(match)[:2] == approx((max(0, delay), 4 + delay), abs=0.15)


def test_sound_that_outlasts_a_cover_picture_counts_whole(library, tmp_path):
    (match,) = library.search(write_media(tmp_path / "album.mp4", OTHER, frames=np.zeros((1, 32, 32, 3), np.uint8)))
    assert (ends(match), match.query_coverage) == (approx((0, 10, 0, 10), abs=0.1), approx(1, abs=0.02))


def test_sound_carries_a_copy_through_covered_pictures(library):
    frames = bikes().copy()
    frames[60:150] = 0
    assert all(match.query_end - match.query_start < 4 for match in library.search(Frames(frames, 25)))
    (match,) = library.search(Frames(frames, 25, sound=Waveform(cut(SONG, 0, 8), RATE)))
    assert (match.signal, ends(match)) == ("both", approx((0, 8, 0, 8), abs=0.15))


def test_sound_settles_the_timing_of_a_still():
    slide = np.repeat(bikes()[100:101], 10, axis=0)
    talk, excerpt = (
        Frames(slide, 1, sound=Waveform(SONG, RATE)),
        Frames(slide[:4], 1, sound=Waveform(cut(SONG, 5, 9), RATE)),
    )
    assert [match.timing_determined for match in compare(excerpt, talk, workers=0)] == [False]
    (match,) = compare(excerpt, talk, **HERE)
    assert (match.signal, match.timing_determined, ends(match)) == ("both", True, approx((0, 4, 5, 9), abs=0.1))


def test_the_picture_lends_its_line_to_sound_that_is_too_faint_alone(library):
    faint = Waveform(cut(SONG, 2, 4) + 2.7 * cut(tune(3, 10), 0, 2), RATE)
    assert not library.search(faint)
    assert found(library.search(Frames(bikes()[50:100], 25, sound=faint))) == [("film", "both")]


def test_an_ignored_song_does_not_excuse_the_pictures(library, media):
    assert found(library.search(media / "dance.mp4", ignore=media / "originals/song.flac")) == [("mute", "picture")]
    assert found(library.search(media / "dance.mp4", ignore=media / "originals/mute.mp4")) == [("song", "sound")]


def test_broken_sound_is_reported_and_the_rest_is_used(library, tmp_path):
    content = write_media(path := tmp_path / "torn.m4a", OTHER).read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third // 2) + content[third + third // 2 :])
    matches = library.search(path)
    assert [problem.path for problem in matches.damaged] == [str(path)]
    assert ends(matches[-1])[1::2] == approx((10, 10), abs=0.15)
    assert all(match.ref_start == approx(match.query_start, abs=0.05) for match in matches)
