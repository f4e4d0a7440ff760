"""The columns in which a manifest gives the ends of clips, and the ways in which people write times there."""

import math
import re
from collections.abc import Sequence
from datetime import time, timedelta
from typing import Any

from vcd_torch.csv_text import plain_names
from vcd_torch.video.frames import Clip

# What datasets call the ends of a clip within a file, such as `start`, `time_end`, `clip_start_sec` or `stop_frame`.
_OF_A_CLIP = "(?:clip|seg|segment|video|trim|time|timestamp|frame|seconds?|secs?|ms|pts|idx|index|offset|[st])*"
_START = re.compile(f"{_OF_A_CLIP}(?:start|begin){_OF_A_CLIP}|inpoint")
_END = re.compile(f"{_OF_A_CLIP}(?:end|stop){_OF_A_CLIP}|outpoint")
_LENGTH = re.compile(f"{_OF_A_CLIP}duration{_OF_A_CLIP}")
_RANGE = re.compile("(?:time|frame|clip)range")
_NOT_IN_SECONDS = re.compile("frame|pts|idx|index")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:e-\d+)?|\.\d+) ?s?")
_WANTED = "give `start` and `end` as seconds, such as 83.5, or as clock times, such as 1:23.5"


class RangeColumns:
    """Raises `ValueError` for what cannot be told for sure."""

    def __init__(self, header: Sequence[str]) -> None:
        self._header, self._names = [cell.strip() for cell in header], plain_names(header)
        self._start, self._end = self._column(_START, "start"), self._column(_END, "end")
        self._length = self._column(_LENGTH, "duration") if self._start is not None and self._end is None else None
        self._unusable = [
            at
            for at, name in enumerate(self._names)
            for pattern, used in ((_START, self._start), (_END, self._end), (_RANGE, self._start))
            if used is None and pattern.fullmatch(name)
        ]
        self.positions = [at for at in (self._start, self._end, self._length) if at is not None] + self._unusable

    def clip(self, place: str, row: Sequence[Any]) -> Clip | None:
        for at in self._unusable:
            if row[at] not in ("", None):
                raise ValueError(f"{place} has {row[at]} in the column {self._header[at]}; {_WANTED}")
        start, end, length = (self._seconds(place, row, at) for at in (self._start, self._end, self._length))
        return clip_between(place, start, end if start is None or length is None else start + length)

    def _column(self, pattern: re.Pattern[str], plain: str) -> int | None:
        names = enumerate(self._names)
        fitting = [at for at, name in names if pattern.fullmatch(name) and not _NOT_IN_SECONDS.search(name)]
        if len(fitting := [at for at in fitting if self._names[at] == plain] or fitting) > 1:
            both = " and ".join(self._header[at] for at in fitting)
            raise ValueError(f"the columns {both} could each be meant; call only the right one `{plain}`")
        return fitting[0] if fitting else None

    def _seconds(self, place: str, row: Sequence[Any], at: int | None) -> float | None:
        if at is None or (value := seconds(place, row[at])) is None:
            return None
        return value / 1000 if re.search("^ms|ms$", self._names[at]) else value


def seconds(place: str, cell: Any) -> float | None:
    """`None` for an empty cell."""
    text = str(
        cell.total_seconds() if isinstance(cell, timedelta) else cell.isoformat() if isinstance(cell, time) else cell
    )
    if text.strip().lower() in ("", "none", "nan", "null"):
        return None
    if not (found := _TIME.fullmatch(text.strip())):
        raise ValueError(f"{place} has the time {text!r}; {_WANTED}")
    hours, minutes, rest = found.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", "."))


def clip_between(place: str, start: float | None, end: float | None) -> Clip | None:
    """`None` for a whole file."""
    clip = Clip(round(start or 0, 3), math.inf if end is None else round(end, 3))
    if clip.end <= clip.start:
        raise ValueError(
            f"{place} has a clip from {clip.start:g} s to {clip.end:g} s; its end must come after its start"
        )
    return None if clip == (0, math.inf) else clip
