"""What is known of one way to lay a reference's track over a query's, and the copy that this amounts to."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcd_torch.methods.sound.peaks import STRIP
from vcd_torch.methods.sound.spectrogram import BANDS_AN_OCTAVE, COLUMN_RATE
from vcd_torch.results import Segment

# The likeness that other sound may have, and a weight that stands for how little a brief likeness proves.
_CHANCE, _BRIEF = 0.15, 400
# The strength at which a copy is as likely as not, and how fast the odds grow with it.
_EVEN, _STEEPNESS = 6.3, 6.0
PROMISING = 3.0
# A run is first sought at this likeness. It ends where a share of its own is lost, unless a faint stretch beyond makes
# up for a cost.
_FIRST_GUESS, _SHARE, _FAINT, _FAINT_COST = 0.25, 0.35, 0.06, 40
LONGEST_GAP = round(4 * COLUMN_RATE / STRIP)
"""The strips of a reference that may go unheard within one copy, beside silent ones."""


class Track(NamedTuple):
    """Where one lies among the columns of its file, or of a batch of queries."""

    owner: int
    """The number of its query or reference."""
    first: float
    length: float
    start: float
    """In seconds."""

    @property
    def begin(self) -> float:
        """What sounds before the first frame has no time."""
        return max(self.first, self.column(0))

    @property
    def end(self) -> float:
        return self.first + self.length

    def time(self, column: float) -> float:
        return self.start + (column - self.first) / COLUMN_RATE

    def column(self, time: float) -> float:
        return self.first + (time - self.start) * COLUMN_RATE


class Line(NamedTuple):
    query: Track
    reference: Track
    column: float
    row: float
    """A column of the query, and the one of the reference that it copies."""
    slope: float
    """Columns of the query for one of the reference."""
    shift: float
    """The bands by which the query is higher."""

    def column_at(self, row: float) -> float:
        return self.column + (row - self.row) * self.slope

    def row_at(self, column: float) -> float:
        return self.row + (column - self.column) / self.slope

    def meets(self, other: "Line", column: float) -> bool:
        is_same_pair = (self.query, self.reference) == (other.query, other.reference)
        return is_same_pair and abs(self.row_at(column) - other.row_at(column)) < 2 * STRIP

    @property
    def rows(self) -> tuple[float, float]:
        """From and to which both tracks last."""
        query, reference = self.query, self.reference
        return max(reference.begin, self.row_at(query.begin)), min(reference.end, self.row_at(query.end))


@dataclass(frozen=True, eq=False)
class Alignment:
    """A run of strips on a line."""

    line: Line
    first: int
    loudness: NDArray
    weight: NDArray
    """(S,) as `Measures` has them."""

    @property
    def rows(self) -> tuple[float, float]:
        low, high = self.line.rows
        return max(low, self.first * STRIP), min(high, (self.first + len(self.weight)) * STRIP)

    @property
    def columns(self) -> tuple[float, float]:
        low, high = self.rows
        return self.line.column_at(low), self.line.column_at(high)

    @cached_property
    def times(self) -> tuple[float, float]:
        """Seconds of the query."""
        low, high = self.columns
        return self.line.query.time(low), self.line.query.time(high)

    @property
    def likeness(self) -> float:
        """Near 1 for an unchanged copy, and near 0 for other sound."""
        return float(self.loudness.sum() / max(self.weight.sum(), 1e-6))

    @cached_property
    def strength(self) -> float:
        """Grows with the likeness and with the root of the length. Peaks that a faster copy crowds count less."""
        weight = float(self.weight.sum())
        return (float(self.loudness.sum()) - _CHANCE * weight) * math.sqrt(min(1, self.line.slope) / (weight + _BRIEF))

    @property
    def odds(self) -> float:
        """Logarithmic."""
        return _STEEPNESS * math.log(max(self.strength, 0.1) / _EVEN)

    def between(self, low: int, high: int) -> "Alignment":
        """Strips count from its first."""
        return replace(self, first=self.first + low, loudness=self.loudness[low:high], weight=self.weight[low:high])

    def runs(self) -> Iterator["Alignment"]:
        """Its promising stretches, none of which has a long gap or silence."""
        left = [self]
        while left:
            low, high = (rest := left.pop())._best_run()
            if (run := rest.between(low, high)).strength < PROMISING:
                continue
            start, end = _largest_sum(_CHANCE * np.where(run.weight, run.weight, run.weight.mean()) - run.loudness)
            if end - start > LONGEST_GAP:
                low, high = low + start, low + end
            else:
                yield run
            left += [rest.between(0, low), rest.between(high, len(rest.weight))]

    def _best_run(self) -> tuple[int, int]:
        likeness = self.between(*_largest_sum(self.loudness - _FIRST_GUESS * self.weight)).likeness
        low, high = _largest_sum(self.loudness - max(_CHANCE, _SHARE * likeness) * self.weight)
        faint = self.loudness - _FAINT * self.weight
        before, after = (np.r_[_FAINT_COST, rest.cumsum()].argmax() for rest in (faint[:low][::-1], faint[high:]))
        return low - int(before), high + int(after)

    def outside(self, spans: Iterable[tuple[float, float]]) -> list["Alignment"]:
        """Its parts that lie in none of these stretches of the query, which are in seconds."""
        is_free = np.ones(len(self.weight), bool)
        for span in spans:
            low, high = (round(self.line.row_at(self.line.query.column(time)) / STRIP) - self.first for time in span)
            is_free[max(low, 0) : max(high, 0)] = False
        edges = np.flatnonzero(np.diff(is_free, prepend=False, append=False)).reshape(-1, 2)
        return [self.between(low, high) for low, high in edges.tolist()]

    def segment(self) -> Segment:
        line = self.line
        (query_start, query_end), (ref_start, ref_end) = self.times, map(line.reference.time, self.rows)
        return Segment(
            score=1 / (1 + math.exp(-self.odds)),
            query_start=query_start,
            query_end=query_end,
            ref_start=ref_start,
            ref_end=ref_end,
            speed=1 / line.slope,
            signal="sound",
            pitch=line.shift * 12 / BANDS_AN_OCTAVE,
        )


def _largest_sum(values: NDArray) -> tuple[int, int]:
    """From and to where. Zeros at its ends are left out."""
    totals = np.concatenate([[0], values.cumsum(dtype=float)])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return end - int(totals[end::-1].argmin()), end
