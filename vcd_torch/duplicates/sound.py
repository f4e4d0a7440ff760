"""Finds the audible stretches of a sound track that no track of another file has at the same frames."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.results.review import Span
from vcd_torch.video.contents import BANDS, COLUMN_RATE, SoundTrack

TimeMap = Callable[[float], float]
"""From a time in one video to the time at which the other shows that frame."""

# In columns.
_WINDOW, _REACH, _SMOOTHED, _LASTING, _MORE_THAN_A_BLIP, _END = 500, 16, 7, 13, 25, 6
# In decibels.
_AUDIBLE, _MOST_GAIN, _DIFFERENT, _MOST_APART, _MOST_NOISE = -66.0, 12.0, 2.3, 12.0, 1.7
_STRETCHED = 6.0  # changing the tempo drops and repeats bits of the sound
# How far below the loudest band an encoder still takes care, from the lowest band to the highest.
_MASKED = torch.linspace(-30, -14, BANDS)
_WORST_BANDS = 3
# Coding noise reaches about a decibel at this bit rate, and falls in proportion.
_NOISY_BIT_RATE = 45_000


def own_seconds(
    track: SoundTrack,
    others: Sequence[SoundTrack],
    time_maps: Sequence[TimeMap],
    retimed: bool,
    span: Span | None = None,
) -> float:
    """For how long the track is audible and unlike all of the others, along the best of the maps."""
    columns, least = 0, _STRETCHED if retimed else _DIFFERENT
    for first in range(0, track.columns, _WINDOW):
        # The margins give a short last window enough to align by.
        levels = torch.from_numpy(track.levels(first - _WINDOW // 4, _WINDOW * 3 // 2))
        numbers = torch.arange(len(levels)) + first - _WINDOW // 4
        audible = (
            (_decibels(_power(levels[:, 1]).sum(1)) > _AUDIBLE) & (numbers >= _END) & (numbers < track.columns - _END)
        )
        own = audible & (numbers >= first) & (numbers < first + _WINDOW)
        times = track.start + numbers.double() / COLUMN_RATE
        if span:  # whose ends are not exact
            own &= (times > span[0] + _REACH / COLUMN_RATE) & (times < span[1] - _REACH / COLUMN_RATE)
        for other in others:
            most_noise = min(_MOST_NOISE, _NOISY_BIT_RATE / max(1, min(track.bit_rate, other.bit_rate)))
            # The longer a track, the higher the worst peak of its noise.
            chance_peak = most_noise * math.log10(max(1, track.columns / _WINDOW))
            # A downmix keeps only the first level, and an encoder that spares the phases only the second.
            for time_map, mix in product(time_maps, (0, 1)):
                if own.any():
                    apart = _distances(levels[:, mix], _in_step(other, times, time_map)[:, mix], audible)
                    excess = apart - least - 2 * apart[audible].median().clamp_max(most_noise)
                    own &= excess > chance_peak / 2
                    own &= excess > chance_peak * (own.sum() < _MORE_THAN_A_BLIP)
        columns += int(own.sum())
    return columns / COLUMN_RATE


def _distances(levels: Tensor, others: Tensor, audible: Tensor) -> Tensor:
    """(T,) decibels by which (T, B) levels differ from the (T + 2 * _REACH, B) others, at the best lag and gain."""
    own, lagged = _power(levels), _power(others).unfold(0, len(levels), 1).mT
    rises = [(_power(part) ** 0.15).diff(dim=0) for part in (levels, others)]
    theirs = lagged[int(F.conv1d(rises[1].T[None], rises[0].T[None]).argmax())]
    own, theirs = _smoothed(own, _SMOOTHED), _smoothed(theirs, _SMOOTHED)

    loud = audible[:, None] & (own > 0.1 * own.amax(1, keepdim=True))
    theirs = theirs * _power(_decibels(own / theirs)[loud].median().nan_to_num().clamp(-_MOST_GAIN, _MOST_GAIN))
    # An encoder that is short of bits drops the highest bands, so that the other track is the fuller one there.
    dropped = (own[audible].sum(0) < 0.1 * theirs[audible].sum(0)).flip(0).cumprod(0).flip(0).bool()
    loudest = F.max_pool1d(torch.maximum(own, theirs).amax(1)[None], 9, 1, 4).T
    floor = (loudest * _power(_MASKED)).clamp_min(10 ** (_AUDIBLE / 10))
    own, theirs = _decibels(own + floor), _decibels(theirs + floor)
    # The lag is known only to a column.
    more = own - F.max_pool1d(theirs.T, 3, 1, 1).T
    less = (-F.max_pool1d(-theirs.T, 3, 1, 1).T - own) * ~dropped
    apart = torch.maximum(more, less).clamp(0, _MOST_APART).topk(_WORST_BANDS).values.mean(1, keepdim=True)
    # Where the track was muted, it fades or clicks just before and after.
    muted = F.max_pool1d(((theirs - own).amax(1) > _MOST_APART).logical_and(~audible).float()[None], 11, 1, 5)[0] > 0
    return _smoothed(apart * (audible & ~muted)[:, None], _LASTING)[:, 0]


def _in_step(track: SoundTrack, times: Tensor, time_map: TimeMap) -> Tensor:
    """(T + 2 * _REACH, 2, B) the track's levels at the frames of these (T,) times, and somewhat before and after."""
    step = 1 / COLUMN_RATE
    wanted = [time_map(float(times[0]) + step * at) for at in range(-_REACH, len(times) + _REACH)]
    numbers = ((torch.tensor(wanted, dtype=torch.float64) - track.start) * COLUMN_RATE + 0.5).floor().long()
    first = int(numbers.min())
    return torch.from_numpy(track.levels(first, int(numbers.max()) - first + 1))[numbers - first]


def _smoothed(values: Tensor, columns: int) -> Tensor:
    return F.avg_pool1d(values.T, columns, 1, columns // 2).T


def _power(decibels: Tensor) -> Tensor:
    return 10 ** (decibels / 10)


def _decibels(power: Tensor) -> Tensor:
    return 10 * power.log10()
