"""Draws the same few seconds of both sides of a match by sound, with the changes of speed and pitch undone."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.engine.progress import Progress
from vcd_torch.errors import UnreadableVideo
from vcd_torch.methods.sound.spectrogram import HOP, band_powers
from vcd_torch.report.files import Decoder, absence, read_files
from vcd_torch.report.picking import encode_jpeg
from vcd_torch.results import Match, Video
from vcd_torch.video.samples import SAMPLE_RATE, Samples

MOST_DRAWN = 300
_LONGEST_SECONDS, _COLUMNS, _DECIBELS = 10.0, 512, 48
# As YCbCr, the matrix's shades from quiet to loud.
_SHADES = np.array([(19, 139, 124), (62, 166, 110), (116, 157, 69), (193, 115, 97), (246, 105, 133)])


class Spectrograms(NamedTuple):
    shares: tuple[float, float]
    """The part of the match that they show."""
    jpegs: list[bytes]
    """The query's and the reference's."""


class _Excerpt(NamedTuple):
    start: float
    end: float
    semitones: float


def gather_spectrograms(
    matches: Sequence[Match], videos: Mapping[str, Video], progress: Progress
) -> dict[int, Spectrograms]:
    """By the match's number. Those that have nothing but their sound to show come first."""
    heard = [
        (number, match)
        for number, match in enumerate(matches)
        if match.signal != "picture" and not (absence(videos[match.query_id]) or absence(videos[match.ref_id]))
    ]
    shares, needs = {}, defaultdict[str, dict[tuple[int, int], _Excerpt]](dict)
    for number, match in sorted(heard, key=lambda entry: (entry[1].signal != "sound", -entry[1].score))[:MOST_DRAWN]:
        length = match.query_end - match.query_start
        half = min(0.5, _LONGEST_SECONDS / 2 / max(length, 0.01))
        shares[number] = 0.5 - half, 0.5 + half
        start, end = (match.query_start + share * length for share in shares[number])
        needs[match.query_id][number, 0] = _Excerpt(start, end, match.pitch)
        needs[match.ref_id][number, 1] = _Excerpt(match.ref_time(start), match.ref_time(end), 0.0)

    def read(video: Video, decoder: Decoder) -> dict[tuple[int, int], list[Tensor]]:
        # Where a track starts is known only at its end, so its samples wait on disk.
        with ExitStack() as stack:
            files: dict[int, IO[bytes]] = defaultdict(lambda: stack.enter_context(tempfile.TemporaryFile()))
            starts = {}

            def listen(samples: Samples) -> None:
                files[samples.track].write(samples.data.astype(np.float16).tobytes())
                starts[samples.track] = samples.start

            for chunk in decoder.process.read(Path(video.location), {}, "auto", 1, listener=listen):
                progress.advanced(chunk.end - chunk.start)
            return {key: [_levels(files[t], starts[t], one) for t in files] for key, one in needs[video.id].items()}

    tracks: dict[tuple[int, int], list[Tensor]] = {}
    with closing(read_files("Drawing sound", [videos[name] for name in needs], read, 1, progress)) as readings:
        for _, reading in readings:
            tracks |= {} if isinstance(reading, UnreadableVideo) else reading
    drawn = {}
    for number, own in shares.items():
        if pairs := list(product(tracks.get((number, 0), ()), tracks.get((number, 1), ()))):
            drawn[number] = Spectrograms(own, [*map(_jpeg, max(pairs, key=lambda pair: _likeness(*pair)))])
    return drawn


def _levels(file: IO[bytes], origin: float, excerpt: _Excerpt) -> Tensor:
    """(BANDS, _COLUMNS) uint8, up to the loudest of the excerpt."""
    first = round((excerpt.start - origin) * SAMPLE_RATE)
    samples = np.zeros(max(1, math.ceil((excerpt.end - excerpt.start) * SAMPLE_RATE / HOP)) * HOP, np.float16)
    file.seek(max(0, first) * samples.itemsize)
    file.readinto(samples[max(0, -first) :].data)  # type: ignore[attr-defined]
    powers = band_powers(torch.from_numpy(samples).float()[None], -excerpt.semitones / 12)
    decibels = 10 * (F.interpolate(powers.mT, _COLUMNS, mode="linear")[0] + 1e-12).log10()
    return ((decibels - decibels.quantile(0.995).clamp_min(-70)) / _DECIBELS + 1).clamp(0, 1).mul(255).byte()


def _likeness(one: Tensor, other: Tensor) -> float:
    """A match does not say which of several tracks agree."""
    own, theirs = ((levels.float() - levels.float().mean(1, keepdim=True)).flatten() for levels in (one, other))
    return float(F.cosine_similarity(own, theirs, dim=0))


def _jpeg(levels: Tensor) -> bytes:
    places = levels.flip(0).numpy() * ((len(_SHADES) - 1) / 255)
    return encode_jpeg(np.array([np.interp(places, range(len(_SHADES)), plane) for plane in _SHADES.T], np.uint8))
