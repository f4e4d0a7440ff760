"""Searches the sound of many queries at once: retrieve lines, verify ever longer tiles on them, and stitch."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from vcd_torch.devices import download, upload
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.sound.alignments import LONGEST_GAP, Alignment, Line, Track
from vcd_torch.methods.sound.extraction import LEVEL_UNIT
from vcd_torch.methods.sound.peaks import BOXES, STRIP
from vcd_torch.methods.sound.retrieval import propose_lines
from vcd_torch.methods.sound.spectrogram import BANDS, BLOCK
from vcd_torch.methods.sound.verification import Tiles, by_band, measure

# The strips of a tile in each round, from 4 s to 5 minutes. A line is precise enough for three times its length.
ROUNDS = (64, 192, 576, 1728, 5184)
# Blocks of the queries that are looked up at once, and strips that are verified at once.
_LOOKED_UP, _VERIFIED = {"cpu": 128, "cuda": 2048}, {"cpu": 1 << 12, "cuda": 1 << 18}
# In strips. A run that ends this near the end of its tile may go on beyond.
_NEAR_END = 24
_RIVALS = 3


class Reference(NamedTuple):
    tracks: list[Track]
    peaks: np.ndarray
    """(strips, BOXES)"""


class SoundSearch:
    """Of one batch of queries, whose tracks it lays end to end with silence between them."""

    def __init__(self, queries: Sequence[Tensors], snapshot: Snapshot, codebook: Tensors) -> None:
        self._snapshot, self._codebook, self._device = snapshot, codebook, codebook["mean"].device
        self.tracks: list[Track] = []
        parts = [gap := torch.zeros(BLOCK, BANDS, dtype=torch.int8, device=self._device)]
        position = BLOCK
        for number, query in enumerate(queries):
            for first, length, start in query["tracks"].tolist():
                self.tracks.append(Track(number, position, length, start))
                parts += [query["levels"][int(first) : math.ceil((first + length) / BLOCK) * BLOCK], gap]
                position += len(parts[-2]) + BLOCK
        self._columns = torch.cat(parts)
        self._levels = by_band(self._columns)
        self._references: dict[int, Reference] = {}

    def reference(self, number: int) -> Reference:
        if number not in self._references:
            reference = Reference([], np.zeros((0, BOXES), np.uint8))
            if self._snapshot.holds(number, "tracks"):
                tracks, peaks = (self._snapshot.tensor(number, name) for name in ("tracks", "peaks"))
                reference = Reference([Track(number, *track) for track in tracks.tolist()], peaks.numpy())
            self._references[number] = reference
        return self._references[number]

    def sounding(self, earlier: Alignment, later: Alignment) -> int:
        """The strips of their reference that lie between two runs, and are not silent."""
        peaks = self.reference(later.line.reference.owner).peaks[earlier.first + len(earlier.weight) : later.first]
        return int(peaks.any(1).sum())

    def proposed(self) -> Iterator[Line]:
        step = _LOOKED_UP[self._device.type] * BLOCK
        for start in range(0, len(self._columns) - 2 * BLOCK if self._snapshot.postings else 0, step):
            window = self._columns[start : start + step + 2 * BLOCK] * LEVEL_UNIT
            votes, speeds = propose_lines(window, self._snapshot, self._codebook)
            found = download(votes.column, votes.video, votes.row, speeds, votes.shift)
            for column, video, row, speed, shift in zip(*(part.tolist() for part in found), strict=True):
                query, reference = _track_at(self.tracks, start + column), _track_at(self.reference(video).tracks, row)
                yield Line(query, reference, start + column, row, 1 / speed, shift)

    def follow(self, lines: Iterable[Line]) -> list[Alignment]:
        """The promising runs that lie on these lines, or near them, as far as they go."""
        finished: list[Alignment] = []
        for strips in ROUNDS:
            runs = {run: tile for tile in self.measure(list(lines), strips) for run in tile.runs()}
            lines = []
            for run in _distinct(runs):
                if _is_open(run, runs[run]) and strips != ROUNDS[-1]:
                    middle = sum(run.rows) / 2
                    lines.append(run.line._replace(row=middle, column=run.line.column_at(middle)))
                else:
                    finished.append(run)
        return finished

    def measure(self, lines: Sequence[Line], strips: int) -> Iterator[Alignment]:
        """A tile around the anchor of each line."""
        step = max(1, _VERIFIED[self._device.type] // strips)
        for batch in (lines[at : at + step] for at in range(0, len(lines), step)):
            firsts = [round(line.row / STRIP) - strips // 2 for line in batch]
            rows = [(first + strips // 2) * STRIP for first in firsts]
            peaks = np.zeros((len(batch), strips, BOXES), np.uint8)
            for line, first, own in zip(batch, firsts, peaks, strict=True):
                low, high = (min(max(round(row / STRIP), first), first + strips) for row in line.rows)
                own[low - first : max(low, high) - first] = self.reference(line.reference.owner).peaks[
                    low : max(low, high)
                ]
            table = [
                (line.column_at(row), line.slope, round(line.shift)) for line, row in zip(batch, rows, strict=True)
            ]
            middle, slope, shift = upload(np.array(table), self._device).T
            found = download(*measure(Tiles(upload(peaks, self._device), middle, slope, shift.long()), self._levels))
            for line, first, row, *measures in zip(batch, firsts, rows, *found, strict=True):
                column, slope, shift = map(float, measures[:3])
                yield Alignment(line._replace(column=column, row=row, slope=slope, shift=shift), first, *measures[3:])


def _track_at(tracks: Sequence[Track], column: float) -> Track:
    return tracks[max(0, bisect_right(tracks, column, key=lambda track: track.first) - 1)]


def _is_open(run: Alignment, tile: Alignment) -> bool:
    """Whether the run comes near an end of its tile, beyond which both tracks go on."""
    low, high = (row / STRIP for row in run.line.rows)
    near, end = min(max(_NEAR_END, len(run.weight) / 4), LONGEST_GAP), tile.first + len(tile.weight)
    is_open_before = run.first < tile.first + near and low < tile.first - 1
    return is_open_before or (run.first + len(run.weight) > end - near and high > end + 1)


def _distinct(runs: Iterable[Alignment]) -> Iterator[Alignment]:
    """Without those that stronger runs cover, on the same line or several times over in the same reference."""
    kept: dict[tuple, list[tuple[Line, float, float]]] = defaultdict(list)

    def is_covered(line: Line, column: float) -> bool:
        near = kept[line.query, line.reference, column // BLOCK]
        rivals = [other for other, start, end in near if start <= column <= end]
        return len(rivals) >= _RIVALS or any(line.meets(other, column) for other in rivals)

    for run in sorted(runs, key=lambda run: -run.strength):
        line, (low, high) = run.line, run.columns
        inset = min(2 * STRIP, (high - low) / 2)
        if not all(is_covered(line, column) for column in [*np.arange(low + inset, high - inset, BLOCK), high - inset]):
            for block in range(int(low // BLOCK), int(high // BLOCK) + 1):
                kept[line.query, line.reference, block].append((line, low, high))
            yield run
