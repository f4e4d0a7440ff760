"""Fit the codebook of sound: the directions in which a point's patch tells sounds apart, and edits change it least.

    python scripts/fit_sound.py SOUND... --output vcd_torch/codebooks/sound.safetensors

SOUND is audio files or videos, 20 minutes or more in all. Each is edited at random, the points of the original are
found again in the copy, and the projection is the linear discriminant of those pairs. The same files give the same
codebook, up to rounding.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.methods.factory import codebook_bytes
from vcd_torch.methods.sound.extraction import STORED_POINTS
from vcd_torch.methods.sound.keys import SIGNS
from vcd_torch.methods.sound.points import QUERY_POINTS, Points, find_points, patches, smoothed
from vcd_torch.methods.sound.spectrogram import (
    BANDS_AN_OCTAVE,
    BLOCK,
    HOP,
    audibility,
    band_powers,
    contrast,
    log_levels,
)
from vcd_torch.video.decoding.waveform import read_sound
from vcd_torch.video.samples import SAMPLE_RATE, Samples

CLIP_BLOCKS, ROUNDS = 8, 12
CLIP = CLIP_BLOCKS * BLOCK * HOP


def read_waveform(path: Path) -> Tensor:
    """(N,) its first track."""
    stretches: list[Samples] = []
    list(read_sound(path, stretches.append))
    return torch.from_numpy(np.concatenate([one.data for one in stretches if one.track == 0]))


def uniform(low: float, high: float) -> float:
    return float(torch.empty(()).uniform_(low, high))


def edited(clip: Tensor, other: Tensor) -> Tensor:
    """In a room, through a poor loudspeaker, under other sound and under noise, each by chance."""

    def filtered(sound: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(sound) * response)

    def as_loud(sound: Tensor) -> Tensor:
        return sound * clip.std() / sound.std().clamp_min(1e-6)

    hertz = torch.fft.rfftfreq(CLIP, 1 / SAMPLE_RATE).clamp_min(20)
    if uniform(0, 1) < 0.4:
        echoes = torch.randn(CLIP) * torch.exp(-torch.arange(CLIP) / (SAMPLE_RATE * uniform(0.02, 0.12)))
        clip = filtered(clip, 1 + torch.fft.rfft(echoes / echoes.norm() * uniform(0.3, 1)))
    if uniform(0, 1) < 0.4:
        clip = filtered(clip, ((1 + (uniform(150, 500) / hertz) ** 6) * (1 + (hertz / uniform(2000, 4000)) ** 6)) ** -1)
    if uniform(0, 1) < 0.5:
        clip = clip + uniform(0.2, 1.2) * as_loud(other)
    if uniform(0, 1) < 0.5:
        clip = clip + uniform(0.05, 0.7) * as_loud(filtered(torch.randn(CLIP), hertz ** -uniform(0, 0.7)))
    return clip


def patch_pairs(clip: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """(M, PATCH_SIZE) twice, at length 1: of the original's points, and of the same points in an edited copy."""
    is_moved = uniform(0, 1) < 0.6
    shift, speed = (uniform(-5, 5), uniform(0.88, 1.13)) if is_moved else (0.0, 1.0)
    delay = int(torch.randint(HOP, ()))
    powers = band_powers(edited(clip, other).roll(delay)[None], shift / BANDS_AN_OCTAVE)
    powers = F.interpolate(powers.mT, scale_factor=1 / speed, mode="linear").mT
    copy = smoothed(contrast(log_levels(F.pad(powers, (0, 0, 0, -powers.shape[1] % BLOCK)))))
    original = smoothed(contrast(levels := log_levels(band_powers(clip[None]))))
    ours, theirs = find_points(original, STORED_POINTS, audibility(levels)), find_points(copy, QUERY_POINTS)
    columns = ((ours.column + delay / HOP + 0.5) / speed - 0.5).T - theirs.column
    apart, nearest = torch.maximum(columns.abs() / 2.5, ((ours.band + shift).T - theirs.band).abs() / 1.5).min(1)
    found = (apart < 1) & ours.valid[0] & theirs.valid[0, nearest]
    pairs = patches(original, ours), patches(copy, Points(*(part[:, nearest] for part in theirs)))
    return F.normalize(pairs[0][0, found]), F.normalize(pairs[1][0, found])


def discriminant(originals: Tensor, copies: Tensor) -> dict[str, Tensor]:
    """Directions along which patches do not correlate, the most lasting first, in units of what edits do to each."""
    spread, change = originals.double().T.cov(), (originals - copies).double().T.cov()
    variances, axes = torch.linalg.eigh(change)
    whitening = axes * (variances + 0.01 * variances.mean()).rsqrt()
    projection = whitening @ torch.linalg.eigh(whitening.T @ spread @ whitening)[1].flip(1)[:, :SIGNS]
    projection = (projection * projection.sum(0).sign()).float()  # either sign would do
    return {"projection": projection, "mean": (originals @ projection).median(0).values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sound", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    sound = torch.cat([read_waveform(path) for path in sorted(arguments.sound, key=lambda path: path.name)])
    pairs = []
    for _ in range(ROUNDS):
        clips = sound[int(torch.randint(CLIP, ())) :].unfold(0, CLIP, CLIP)
        pairs += map(patch_pairs, clips, clips[torch.randperm(len(clips))])
    originals, copies = map(torch.cat, zip(*pairs, strict=True))
    codebook = discriminant(originals, copies)
    arguments.output.write_bytes(codebook_bytes("sound", codebook))
    ours, theirs = (part @ codebook["projection"] > codebook["mean"] for part in (originals, copies))
    flips = (ours != theirs).float().mean(0)
    print(f"{len(originals):,} pairs; edits flip {flips[0]:.0%} of the first sign and {flips[-1]:.0%} of the last")


if __name__ == "__main__":
    main()
