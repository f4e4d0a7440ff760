"""What a file holds beside its frames: sound, further streams, chapters and tags."""

import msgspec
import numpy as np
from numpy.typing import NDArray

COLUMN_RATE = 62.5
"""Columns of a spectrogram in a second."""
BANDS = 48
COLUMN_BYTES = 2 * BANDS
"""Each band has the level of the downmix to mono, and that of both stereo channels together."""
SILENCE = -120.0
"""In decibels below full scale. A spectrogram is stored as bytes, in half decibels from here."""


class SoundTrack(msgspec.Struct, frozen=True):
    """Its spectrogram lies in a file, so that memory does not grow with its length."""

    file: bytes
    start: float
    """The time of its first column, in seconds from the first frame shown."""
    columns: int
    channels: int
    """1 if all of them carry the same."""
    bit_rate: float
    """For each channel."""
    language: str
    damaged: bool

    def levels(self, first: int, count: int) -> NDArray[np.float32]:
        """(count, 2, BANDS) decibels, from column `first` on. Beyond the track's ends there is silence."""
        stored = np.zeros((count, 2, BANDS), np.uint8)
        if (low := max(first, 0)) < (high := min(first + count, self.columns)):
            with open(self.file, "rb") as file:  # noqa: PTH123 - Path takes no bytes
                file.seek(low * COLUMN_BYTES)
                file.readinto(stored[low - first : high - first].data)
        return np.add(stored / 2, SILENCE, dtype=np.float32)


class Contents(msgspec.Struct, frozen=True):
    """The defaults describe frames in memory."""

    sound: list[SoundTrack] = []
    streams: dict[str, str] = {}
    """What every other stream is, in words, by a digest of its content."""
    chapters: list[tuple[float, str]] = []
    tags: dict[str, str] = {}
    """By lower-case name."""
    frame_rate: float = 0.0
    is_hdr: bool = False
    video_bytes: int = 0
