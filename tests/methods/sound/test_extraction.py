import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.sounds import tune
from vcd_torch.index.shard import KEY, ROW
from vcd_torch.methods.factory import shipped_codebook
from vcd_torch.methods.sound import extraction, keys
from vcd_torch.methods.sound.extraction import Extraction, smooth_spectrogram, sound_codebook, stored_fingerprints
from vcd_torch.methods.sound.peaks import STRIP, pack_peaks, unpack_peaks
from vcd_torch.methods.sound.points import find_points, patches
from vcd_torch.methods.sound.spectrogram import BANDS, BLOCK, HOP, band_powers
from vcd_torch.video.samples import SAMPLE_RATE, Samples

CPU = torch.device("cpu")


def codebook(device=CPU):
    return sound_codebook(shipped_codebook("sound"), device)


def waveform(seed, seconds=6):
    return torch.from_numpy(tune(seed, seconds)[::2].copy())


def postings(fingerprint):
    return set(zip(fingerprint[KEY].tolist(), fingerprint[ROW].tolist(), strict=True))


def assert_alike(one, other):
    """Rounding may flip a sign or a peak here and there."""
    assert len(postings(one) & postings(other)) > 0.95 * len(postings(one) | postings(other))
    assert (one["peaks"] == other["peaks"]).float().mean() > 0.995


def test_a_batch_on_any_device_gives_what_each_gives_alone_on_the_cpu(device):
    waveforms = torch.stack([waveform(seed) for seed in range(3)])
    together = stored_fingerprints(waveforms.to(device), codebook(device))
    for fingerprint, samples in zip(together, waveforms, strict=True):
        assert_alike(fingerprint, stored_fingerprints(samples[None], codebook())[0])


def test_a_track_that_comes_in_stretches_gives_what_it_gives_whole(device, monkeypatch):
    monkeypatch.setitem(extraction._PIECE, device.type, 3)
    samples, stored, query = waveform(0, 12), Extraction.stored(codebook(device)), Extraction.query(device)
    for part in samples.split(7001):
        stored(Samples(0, part.numpy(), 0.5))
        query(Samples(0, part.numpy(), 0.5))
    assert_alike(fingerprint := stored.finish(), stored_fingerprints(samples[None], codebook())[0])
    assert fingerprint["tracks"].tolist() == [[0, len(samples) / HOP, 0.5]]
    levels = query.finish()["levels"].cpu() * extraction.LEVEL_UNIT
    torch.testing.assert_close(levels, smooth_spectrogram(samples[None])[0], atol=extraction.LEVEL_UNIT, rtol=0)


def test_an_hour_takes_less_than_a_megabyte():
    (fingerprint,) = stored_fingerprints(torch.randn(1, 60 * BLOCK * HOP), codebook())
    assert sum(tensor.nbytes for tensor in fingerprint.values()) / (60 * BLOCK * HOP) * SAMPLE_RATE * 3600 < 1e6


@pytest.mark.parametrize("octaves", [0, 1, 3])
def test_an_octave_is_24_bands(octaves, device):
    tone = torch.sin(2 * torch.pi * 360 * 2**octaves / SAMPLE_RATE * torch.arange(BLOCK * HOP, device=device))
    assert band_powers(tone[None])[0, BLOCK // 2].argmax() == 24 * (1 + octaves)


def test_points_and_patches_are_what_plain_code_finds(device):
    smooth = smooth_spectrogram(waveform(1, 3)[None].to(device))
    points, plain = find_points(smooth, 12), smooth[0].cpu()
    maxima = plain * (plain == F.max_pool2d(plain[None], 7, 1, 3)[0])
    highest = maxima.view(-1, BLOCK * BANDS).topk(12).values.flatten()
    torch.testing.assert_close(plain[points.column[0].cpu(), points.band[0].cpu()], highest)
    padded, found = F.pad(plain, (22, 22, 18, 18)), patches(smooth, points)[0].cpu()
    for patch, column, band in zip(found, points.column[0].tolist(), points.band[0].tolist(), strict=True):
        assert patch.equal(padded[column : column + 37 : 3, band : band + 45 : 2].flatten())


def test_a_peak_keeps_its_place_and_roughly_its_height(device):
    smooth = torch.zeros(1, 2 * STRIP, BANDS, device=device)
    smooth[0, 6, 77], smooth[0, 1, 3] = 2.0, 0.2
    column, band, height = (part[0].cpu() for part in unpack_peaks(pack_peaks(smooth)))
    assert height.nonzero().tolist() == [[1, 5]]
    assert (column[1, 5], band[1, 5], float(height[1, 5])) == (2, 77, pytest.approx(2.0, abs=0.31))


def test_keys_hold_the_signs_and_the_band(device):
    ours, theirs = torch.randn(2, 50, keys.SIGNS, generator=torch.Generator().manual_seed(0)).to(device)
    band = torch.arange(50, 100, device=device)
    encoded = keys.encode(ours, band)
    assert keys.band_of(encoded).equal(band)
    assert keys.sign_distance(encoded, keys.encode(theirs, band.flip(0))).equal(((ours > 0) != (theirs > 0)).sum(1))


def test_a_file_without_sound_has_one_empty_track(device):
    for listener in (Extraction.stored(codebook(device)), Extraction.query(device)):
        listener(Samples(0, np.zeros(0, np.float32), 0.0))
        fingerprint = listener.finish()
        assert fingerprint.pop("tracks").tolist() == [[0, 0, 0]]
        assert not any(map(len, fingerprint.values()))
