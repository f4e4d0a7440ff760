"""The two forms of a sound's fingerprint: the small one that is stored, and the spectrogram of a query.

Either holds a file's tracks end to end, each in whole blocks. `tracks` (n, 3) float64 has the first column of each, its
length in columns, and the second at which it starts. A file without sound has one track of no length.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import download, upload
from vcd_torch.features.batching import in_batches
from vcd_torch.index.shard import KEY, ROW, Tensors
from vcd_torch.methods.sound import keys
from vcd_torch.methods.sound.peaks import pack_peaks
from vcd_torch.methods.sound.plainness import is_monotonous, is_steady
from vcd_torch.methods.sound.points import find_points, patches, smoothed
from vcd_torch.methods.sound.spectrogram import BLOCK, HOP, audibility, band_powers, contrast, log_levels
from vcd_torch.video.samples import Samples

STORED_POINTS = 12
"""In a block."""
LEVEL_UNIT = 1 / 24
"""Of a query's spectrogram, which is kept as int8."""
BLOCK_SAMPLES = BLOCK * HOP
# A long track is cut into pieces of so many blocks. Nothing in a block depends on sound beyond the margin.
_PIECE, _MARGIN = {"cpu": 96, "cuda": 2048}, 5
_BYTES_A_SAMPLE = 64


@lru_cache(maxsize=8)
def sound_codebook(content: bytes, device: torch.device) -> Tensors:
    with torch.inference_mode(False):
        return {name: tensor.to(device) for name, tensor in safetensors.torch.load(content).items()}


def stored_fingerprints(waveforms: Tensor, codebook: Tensors, blocks: slice = slice(None)) -> list[Tensors]:
    """The stored forms of (B, N) float32 samples at `SAMPLE_RATE`, or of some of their blocks.

    It works on the device of the samples and the codebook, and waits for that once. Each result is on the CPU, and has
    `postings.key` (P,), `postings.row` (P,), which is the column, and `peaks` (strips, BOXES).
    """

    def describe(batch: Tensor) -> list[Tensor]:
        levels = _levels(batch)
        smooth = smoothed(contrast(levels))
        smooth.masked_fill_((is_steady(levels) | is_monotonous(smooth))[..., None], 0)
        merit = audibility(levels)
        points = find_points(smooth, STORED_POINTS, merit)
        key = keys.encode(keys.project(patches(smooth, points), codebook), points.band)
        parts = key, points.column.int() - (blocks.start or 0) * BLOCK, points.valid, pack_peaks(smooth * merit)
        return [part.unflatten(1, (smooth.shape[1] // BLOCK, -1))[:, blocks].flatten(1, 2) for part in parts]

    size = _BYTES_A_SAMPLE * waveforms.shape[1]
    described = download(*(in_batches(describe, waveforms, size) if waveforms.is_cuda else describe(waveforms)))
    return [
        {KEY: torch.from_numpy(key[valid]), ROW: torch.from_numpy(column[valid]), "peaks": torch.from_numpy(peaks)}
        for key, column, valid, peaks in zip(*described, strict=True)
    ]


def query_fingerprints(waveforms: Tensor, blocks: slice = slice(None)) -> list[Tensors]:
    """The query forms, which stay on the device: `levels` (T, BANDS) int8."""
    smooth = smooth_spectrogram(waveforms).unflatten(1, (-1, BLOCK))[:, blocks].flatten(1, 2)
    return [{"levels": levels} for levels in (smooth / LEVEL_UNIT).round_().clamp_(-127, 127).to(torch.int8)]


def smooth_spectrogram(waveforms: Tensor) -> Tensor:
    """(B, T, BANDS) of (B, N) samples, which silence fills up to whole blocks."""
    return smoothed(contrast(_levels(waveforms)))


def _levels(waveforms: Tensor) -> Tensor:
    return log_levels(band_powers(F.pad(waveforms, (0, -waveforms.shape[1] % BLOCK_SAMPLES))))


class Extraction:
    """A `Listener` that makes one form of a file's sound, holding a piece of each track at a time."""

    def __init__(self, fingerprints: Callable[..., list[Tensors]], device: torch.device) -> None:
        self._fingerprints, self._device = fingerprints, device
        self._tracks: dict[int, _Track] = {}

    @classmethod
    def stored(cls, codebook: Tensors) -> "Extraction":
        return cls(partial(stored_fingerprints, codebook=codebook), codebook["mean"].device)

    @classmethod
    def query(cls, device: torch.device) -> "Extraction":
        return cls(query_fingerprints, device)

    def __call__(self, samples: Samples) -> None:
        track = self._tracks.setdefault(samples.track, _Track())
        track.start, track.length = samples.start, track.length + len(samples.data)
        track.held.append(samples.data)
        piece = _PIECE[self._device.type]
        while track.length >= (track.done + piece + _MARGIN) * BLOCK_SAMPLES:
            self._extract(track, piece)

    def finish(self) -> Tensors:
        pieces: list[Tensors] = []
        table, first = [], 0
        for _, track in sorted(self._tracks.items()):
            if left := -(-track.length // BLOCK_SAMPLES) - track.done:
                self._extract(track, left)
            if track.length:
                pieces += [piece | {ROW: piece[ROW] + first} if ROW in piece else piece for piece in track.pieces]
                table.append([first, track.length / HOP, track.start])
                first += track.done * BLOCK
        pieces = pieces or self._fingerprints(torch.zeros(1, 1, device=self._device), blocks=slice(0, 0))
        joined = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
        return joined | {"tracks": torch.tensor(table or [[0, 0, 0]], dtype=torch.float64)}

    def _extract(self, track: "_Track", count: int) -> None:
        held, before = np.concatenate(track.held), min(track.done, _MARGIN)
        waveform = upload(held[None, : (before + count + _MARGIN) * BLOCK_SAMPLES], self._device)
        (piece,) = self._fingerprints(waveform, blocks=slice(before, before + count))
        track.pieces.append(piece | {ROW: piece[ROW] + track.done * BLOCK} if ROW in piece else piece)
        track.held, track.done = [held[max(0, before + count - _MARGIN) * BLOCK_SAMPLES :]], track.done + count


class _Track:
    def __init__(self) -> None:
        self.start, self.length = 0.0, 0
        self.done = 0
        """Blocks."""
        self.held: list[np.ndarray] = []
        """From the margin before the next block."""
        self.pieces: list[Tensors] = []
