"""Turns sound into a picture in which a change of pitch is a shift, and a change of tempo a stretch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.constants import constant
from vcd_torch.video.samples import SAMPLE_RATE

HOP, _WINDOW = 128, 512
COLUMN_RATE = SAMPLE_RATE / HOP
BANDS, BANDS_AN_OCTAVE, _LOWEST_HZ = 104, 24, 180
BLOCK = 64
"""Columns. Sound is handled in whole blocks, of about a second."""

# Local means are taken over groups of columns, which is far cheaper and hardly differs.
_GROUP = 8
_SILENCE = 1e-10
_MASK, _MASK_BANDS, _MASK_ALL = 0.1, 25, 0.02
_SHARPEN, _SHARPEN_BANDS = 0.7, 15
_DEVIATION_BANDS, _LEAST_DEVIATION = 41, 0.15


def band_powers(waveforms: Tensor, octaves: float = 0.0) -> Tensor:
    """(B, T, BANDS) of (B, T * HOP) samples, as if so many octaves higher. Column t is centred on sample `t * HOP`."""
    device = waveforms.device
    frames = F.pad(waveforms, (_WINDOW // 2, _WINDOW // 2 - 1)).unfold(1, _WINDOW, HOP)
    spectrum = torch.fft.rfft(frames * _taper(device))
    return torch.view_as_real(spectrum).flatten(2).square_() @ _filters(octaves, device)


def log_levels(powers: Tensor) -> Tensor:
    """What lies far below its neighbours is the first thing that a codec or noise changes, so it is evened out."""
    return _local_mean(powers, 5, _masking(powers.device)).add_(powers).add_(_SILENCE).log_()


def contrast(levels: Tensor) -> Tensor:
    """How far each place stands out from its surroundings, in deviations. What is constant, such as hum, gives zero."""
    excess = (levels - _local_mean(levels, 5)) @ _sharpening(levels.device)
    variance = _local_mean(excess.square(), 5, _band_mean(_DEVIATION_BANDS, levels.device))
    return excess.mul_(variance.add_(_LEAST_DEVIATION**2).rsqrt_())


def audibility(levels: Tensor) -> Tensor:
    """From 0.5 for a place that is far quieter than the seconds around it, and so easily drowned, to 1.2."""
    loudness = levels.exp().mean(2)[:, None]
    usual = F.avg_pool1d(loudness.unflatten(2, (-1, _GROUP)).mean(3), 33, 1, 16, count_include_pad=False)
    return (levels - usual.log_().mT.repeat_interleave(_GROUP, 1)).add_(1.8).div_(1.2).sigmoid_().mul_(0.7).add_(0.5)


def _local_mean(values: Tensor, groups: int, mixing: Tensor | None = None) -> Tensor:
    """Of (B, T, BANDS), over an odd number of groups, and over bands as (BANDS, BANDS) says."""
    coarse = values.unflatten(1, (-1, _GROUP)).mean(2)
    coarse = coarse if mixing is None else coarse @ mixing
    count, reach = coarse.shape[1], groups // 2 + 1
    padded = torch.cat([coarse[:, :1].expand(-1, reach, -1), coarse, coarse[:, -1:].expand(-1, reach, -1)], dim=1)
    around = torch.stack([padded[:, step : step + count] for step in range(groups + 2)], dim=2)
    return (_sliding(groups, values.device) @ around).flatten(1, 2)


@constant
def _sliding(groups: int) -> Tensor:
    """(_GROUP, groups + 2): how much of each group around it the window of a column covers."""
    centres = (torch.arange(_GROUP)[:, None] + 0.5) / _GROUP - 0.5
    apart = (torch.arange(groups + 2) - (groups // 2 + 1) - centres).abs()
    return ((groups + 1) / 2 - apart).clamp(0, 1) / groups


@constant
def _taper() -> Tensor:
    return torch.hann_window(_WINDOW) * (2 / _WINDOW)


@constant
def _filters(octaves: float) -> Tensor:
    """Triangles that are at least a bin wide, with a row each for the real and the imaginary part of a bin."""
    centres = _LOWEST_HZ * 2 ** (torch.arange(BANDS) / BANDS_AN_OCTAVE - octaves) * (_WINDOW / SAMPLE_RATE)
    widths = (centres * (2 ** (1 / BANDS_AN_OCTAVE) - 1)).clamp_min(1)
    return (1 - (torch.arange(_WINDOW // 2 + 1)[:, None] - centres).abs() / widths).clamp_min(0).repeat_interleave(2, 0)


def _box(bands: int) -> Tensor:
    near = ((torch.arange(BANDS)[:, None] - torch.arange(BANDS)).abs() <= bands // 2).float()
    return near / near.sum(0)


_band_mean = constant(_box)


@constant
def _masking() -> Tensor:
    return _MASK * _box(_MASK_BANDS) + _MASK_ALL / BANDS


@constant
def _sharpening() -> Tensor:
    return torch.eye(BANDS) - _SHARPEN * _box(_SHARPEN_BANDS)
