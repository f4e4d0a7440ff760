"""The search by sound alone, on made-up music."""

import numpy as np
import pytest
import torch
from pytest import approx

from tests.sounds import RATE, cut, tune
from vcd_torch import Index, Waveform
from vcd_torch.methods.sound import search
from vcd_torch.methods.sound.alignments import _largest_sum
from vcd_torch.methods.sound.extraction import LEVEL_UNIT
from vcd_torch.methods.sound.peaks import STRIP, pack_peaks, unpack_peaks
from vcd_torch.methods.sound.spectrogram import BANDS
from vcd_torch.methods.sound.verification import Tiles, by_band, measure

SONG, OTHER = tune(1, 20), tune(2, 20)
TIME = np.arange(12 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIME))


def copies(query, reference, device="cpu", **options):
    index = Index(sound=True, device=str(device), workers=0, **options)
    index.add({"reference": Waveform(reference, RATE)})
    return index.search(Waveform(query, RATE))


def ends(matches):
    return [(match.query_start, match.query_end, match.ref_start, match.ref_end) for match in matches]


def between_other_sound(samples):
    return np.concatenate([cut(OTHER, 0, 3), samples, cut(OTHER, 5, 7)])


def sine(hertz):
    return 0.2 * np.sin(2 * np.pi * hertz * TIME)


@pytest.mark.parametrize(
    ("speed", "semitones"),
    [(1, 0), (1.04, 0.68), (1.25, 3.86), (0.7, 0), (1.5, 0), (1, -6), (0.85, 2.25), (2, 0), (2, 12), (0.5, -12)],
)
def test_a_copy_is_found_with_its_speed_and_pitch(speed, semitones, device):
    query = between_other_sound(cut(tune(1, 20, speed, semitones), 6 / speed, 14 / speed))
    (match,) = matches = copies(query, SONG, device)
    assert ends(matches) == [approx((3, 3 + 8 / speed, 6, 14), abs=0.35)]
    assert (match.speed, match.pitch) == (approx(speed, rel=0.01), approx(semitones, abs=0.2))
    assert match.swapped().pitch == -match.pitch


@pytest.mark.parametrize("cover", [0.06 * NOISE, cut(tune(3, 20), 0, 12)], ids=["noise", "music"])
def test_a_copy_is_found_under_other_sound(cover):
    assert ends(copies(cut(SONG, 4, 16) + cover, SONG)) == [approx((0, 12, 4, 16), abs=0.4)]


def test_other_music_of_the_same_kind_matches_nothing():
    assert not copies(tune(4, 60), tune(5, 60))


def test_silence_hum_tones_and_noise_match_nothing():
    sounds = {
        "silence": 0 * TIME,
        "hum": sum(sine(50 * number) / number for number in range(1, 12)),
        "tone": sine(1000),
        "chord": sine(350) + sine(440),
        "beeps": sine(1000) * (TIME % 1 < 0.3),
        "other beeps": sine(880) * (TIME % 0.9 < 0.3),
        "clicks": 0.5 * (TIME % 0.5 < 0.001),
        "noise": 0.1 * NOISE,
        "rumble": 0.1 * np.convolve(NOISE, np.hanning(12), "same"),
        "a moment": cut(SONG, 1, 1.01),
    }
    index, waveforms = Index(sound=True, workers=0), {name: Waveform(own, RATE) for name, own in sounds.items()}
    index.add(waveforms | {"song": Waveform(SONG, RATE)})
    matches = index.search(waveforms)
    assert (list(matches), matches.skipped) == ([], [])


def test_a_refrain_gives_the_alignment_that_fits_the_verse_too():
    refrain = cut(OTHER, 0, 6)
    song = np.concatenate([refrain, cut(SONG, 0, 3), refrain, cut(SONG, 3, 6), refrain])
    assert ends(copies(cut(song, 7, 15), song)) == [approx((0, 8, 7, 15), abs=0.15)]
    assert len(copies(refrain, song)) == 1


@pytest.mark.parametrize(("period", "times"), [(2, 20), (3.7, 12), (7, 20)])
def test_a_loop_matches_once(period, times):
    loop = np.tile(cut(SONG, 0, period), times)
    assert ends(copies(loop, loop)) == [approx((0, period * times) * 2, abs=0.15)]
    assert [own[:2] for own in ends(copies(cut(loop, 1, 16), loop))] == [approx((0, 15), abs=0.15)]


def test_a_stretch_that_is_used_twice_gives_two_matches():
    query = np.tile(between_other_sound(cut(SONG, 5, 9)), 2)
    assert ends(copies(query, SONG)) == [approx((3, 7, 5, 9), abs=0.25), approx((12, 16, 5, 9), abs=0.25)]


@pytest.mark.parametrize(("seconds", "expected"), [(1, [(0, 20)]), (7, [(0, 6), (13, 20)])])
def test_a_copy_goes_on_through_a_bleep_but_not_through_a_long_change(seconds, expected):
    query = SONG.copy()
    cut(query, 6, 6 + seconds)[:] = cut(OTHER, 0, seconds)
    assert ends(copies(query, SONG)) == [approx(span * 2, abs=0.3) for span in expected]


def test_a_copy_goes_on_through_silence():
    paused = np.concatenate([cut(SONG, 0, 5), np.zeros(60 * RATE), cut(SONG, 5, 10)])
    assert ends(copies(paused, paused)) == [approx((0, 70, 0, 70), abs=0.15)]


def test_a_copy_longer_than_any_tile_is_one_match(monkeypatch):
    monkeypatch.setattr(search, "ROUNDS", search.ROUNDS[:2])
    monkeypatch.setitem(search._LOOKED_UP, "cpu", 16)
    assert ends(copies(tune(4, 60, 1.1), tune(4, 60))) == [approx((0, 60 / 1.1, 0, 60), abs=0.2)]


def test_the_least_score_holds_for_sound():
    brief = between_other_sound(cut(SONG, 5, 7))
    (match,) = copies(brief, SONG)
    assert not copies(brief, SONG, config={"search": {"min_score": (1 + match.score) / 2}})


def test_a_tile_finds_its_line_and_measures_it_as_plain_code_does(device):
    spectrogram = torch.randn(1, 64 * STRIP, BANDS, generator=torch.Generator().manual_seed(0))
    levels = torch.zeros(600, BANDS)
    levels[100 : 100 + 64 * STRIP, 3:] = spectrogram[0, :, :-3]
    peaks, levels = pack_peaks(spectrogram), (levels / LEVEL_UNIT).round().to(torch.int8)
    guess = torch.tensor([230.0], dtype=torch.float64), torch.tensor([1 + 2 / 128]), torch.tensor([2])
    first = measure(Tiles(*(part.to(device) for part in (peaks, *guess))), by_band(levels.to(device)))
    assert [float(part) for part in first[:3]] == approx([228, 1, 3], abs=0.01)
    found = measure(Tiles(peaks.to(device), first.middle, first.slope, first.shift.long()), by_band(levels.to(device)))
    column, band, height = (part[0] for part in unpack_peaks(peaks))
    there = torch.nn.functional.pad(levels, (0, 3))[100 + column.long() + STRIP * torch.arange(64)[:, None], band + 3]
    plain = (height * 1.7 * (there * LEVEL_UNIT / 1.2).tanh()).sum(1)
    torch.testing.assert_close(found.loudness[0].cpu(), plain, atol=0.3, rtol=0)


def test_the_largest_sum_is_that_of_trying_every_stretch():
    for values in np.random.default_rng(0).integers(-3, 4, (50, 12)):
        low, high = _largest_sum(values)
        assert values[low:high].sum() == max(values[a:b].sum() for a in range(13) for b in range(a, 13))
