"""Decodes a sound track into a spectrogram on the clock of the video."""

import os
from typing import IO, Any

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from vcd_torch.video.contents import BANDS, COLUMN_BYTES, COLUMN_RATE, SILENCE, SoundTrack

_RATE, _WINDOW = 16000, 1024
_HOP = round(_RATE / COLUMN_RATE)
_TAPER = (np.hanning(_WINDOW) * 2.3 / _WINDOW).astype(np.float32)  # so that a column's bands add up to its power
# From 60 Hz to 7 kHz, which even a messenger's copy keeps, in steps that widen as the ear's do.
_EDGES = np.round((np.geomspace(560, 7500, BANDS + 1) - 500) * _WINDOW / _RATE).astype(int)
_BATCH = 4 * _RATE
# In seconds. Timestamps are rounded, and a step beyond the longest gap is a restart of the clock.
_LEAST_GAP, _LONGEST_GAP = 0.05, 3600
# In columns: what a decoder makes of the packets around a broken one is noise.
_SPOILT = 32


class SpectrogramWriter:
    """Is given the packets of one track, and holds a few seconds of it at a time."""

    def __init__(self, stream: av.AudioStream, origin: float, file: IO[bytes]) -> None:
        """`origin` is the timestamp of the first frame shown, in seconds."""
        self._stream, self._origin, self._file = stream, origin, file
        self._resampler = av.AudioResampler("fltp", "stereo", _RATE)
        self._form: tuple[str, str, int] | None = None
        self._held = [np.zeros((2, _WINDOW // 2), np.float32)]
        self._held_samples = self._columns = self._packets = self._bytes = 0
        self._start: float | None = None
        self._seconds = self._leaps = 0.0
        self._is_wide = False
        self._spoilt: set[int] = set()
        self._may_leap = bool(stream.container.format.flags & av.format.Flags.ts_discont.value)

    def add(self, packet: "av.Packet[Any] | None") -> None:
        self._packets += 1
        self._bytes += packet.size if packet else 0
        try:
            for frame in self._stream.codec_context.decode(packet):
                self._place(frame.time)
                self._seconds += frame.samples / frame.sample_rate
                if self._form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    self._resample(None)
                    self._form, self._resampler = form, av.AudioResampler("fltp", "stereo", _RATE)
                self._resample(frame)
        except (av.FFmpegError, ValueError):
            # A track that was cut out of a longer one may begin with half a packet.
            if self._packets > 2 and packet is not None:
                self._spoilt.add(self._cell())
                self._place(None if packet.pts is None else float(packet.pts * (packet.time_base or 0)))
                self._spoilt.add(self._cell())

    def finish(self) -> SoundTrack:
        self.add(None)
        self._resample(None)
        self._hold(np.zeros((2, _WINDOW // 2), np.float32))
        self._write()
        for cell in self._spoilt:
            self._file.seek(max(0, cell - 1) * _SPOILT * COLUMN_BYTES)
            self._file.write(bytes(3 * _SPOILT * COLUMN_BYTES))
        language, channels = self._stream.language or "", self._stream.codec_context.channels
        return SoundTrack(
            file=os.fsencode(self._file.name),
            start=self._start or 0.0,
            columns=self._columns,
            channels=channels if self._is_wide else 1,
            bit_rate=8 * self._bytes / max(self._seconds * channels, 1e-3),
            language=language if language.isalpha() and language != "und" else "",
            damaged=bool(self._spoilt),
        )

    def _cell(self) -> int:
        return int(self._seconds * COLUMN_RATE) // _SPOILT

    def _place(self, timestamp: float | None) -> None:
        """Fills a gap before this timestamp with silence. Sound that overlaps what came before follows it instead."""
        if timestamp is None:
            return
        if self._start is None:
            self._start = timestamp - self._origin - self._seconds
        gap = timestamp - self._origin - self._leaps - self._start - self._seconds
        if not -1 < gap < (10 if self._may_leap else _LONGEST_GAP):
            self._leaps += gap
        elif gap > _LEAST_GAP:
            self._seconds += gap
            samples = round(gap * _RATE)
            skipped = max(0, samples - 2 * _WINDOW) // _HOP
            self._hold(np.zeros((2, samples - skipped * _HOP), np.float32))
            self._write()
            self._columns += skipped
            self._file.truncate(self._file.seek(self._columns * COLUMN_BYTES))

    def _resample(self, frame: av.AudioFrame | None) -> None:
        for part in self._resampler.resample(frame):
            self._hold(part.to_ndarray())

    def _hold(self, samples: NDArray[Any]) -> None:
        self._held.append(samples)
        self._held_samples += samples.shape[1]
        if self._held_samples >= _BATCH:
            self._write()

    def _write(self) -> None:
        samples = np.concatenate(self._held, axis=1)
        count = max(0, (samples.shape[1] - _WINDOW) // _HOP + 1)
        if count:
            levels = _spectrogram(np.nan_to_num(samples).clip(-8, 8))
            self._is_wide |= bool((levels[:, 0] != levels[:, 1]).mean() > 0.1)
            self._file.write(levels.tobytes())
        self._held, self._held_samples = [samples[:, count * _HOP :]], 0
        self._columns += count


def _spectrogram(samples: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(T, 2, BANDS) of (2, N) samples."""

    def power(signal: NDArray[np.float32]) -> NDArray[np.float32]:
        spectrum = np.fft.rfft(sliding_window_view(signal, _WINDOW)[::_HOP] * _TAPER)[:, : _EDGES[-1]]
        return np.add.reduceat(spectrum.real**2 + spectrum.imag**2, _EDGES[:-1], axis=1)

    left, right = samples
    middle = power((left + right) / 2)
    side = 0 * middle if np.array_equal(left, right) else power((left - right) / 2)
    # Channels that cancel each other must not pass for silence.
    bands = np.stack([np.maximum(middle, side / 30), middle + side], axis=1)
    return (2 * (10 * np.log10(bands + 1e-13) - SILENCE)).round().clip(0, 255).astype(np.uint8)
