"""Joins the stages of the search by sound, which goes beside any method for pictures."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found
from vcd_torch.methods.sound.alignments import Alignment, Line, Track
from vcd_torch.methods.sound.fusion import agree, fuse
from vcd_torch.methods.sound.retrieval import MOST_SHIFT
from vcd_torch.methods.sound.search import SoundSearch
from vcd_torch.methods.sound.spectrogram import BANDS_AN_OCTAVE
from vcd_torch.methods.sound.stitching import best_alignments, stitch
from vcd_torch.results import Segment

BATCH_COLUMNS = {"cpu": 1 << 14, "cuda": 1 << 18}
"""Of the queries that are worth searching together."""
# The log odds that sound gains on a line that was not picked from a whole library, but given by the picture.
_LENT = 2.0
# The columns by which sound is sought beside such a line, and the seconds between the places where it is.
_LAGS, _ANCHOR_SECONDS = range(-12, 13, 4), 30
_SPEEDS = 0.4, 2.5


def search_sound(
    queries: Sequence[Tensors], pictures: Sequence[Found], snapshot: Snapshot, codebook: Tensors, min_score: float
) -> list[Found]:
    """The copies in each query by both signals, from its sound's query form and from what its pictures have shown."""
    search = SoundSearch(queries, snapshot.sound, codebook)
    shown: dict[tuple[int, int], list[Segment]] = defaultdict(list)
    for query, found in enumerate(pictures):
        for reference, segment in found:
            shown[query, reference].append(segment)

    def agreeing(run: Alignment) -> list[Segment]:
        own = shown.get((run.line.query.owner, run.line.reference.owner), [])
        return list(filter(partial(agree, sound=run.segment()), own)) if own else []

    def bonus(run: Alignment) -> float:
        return _LENT * any(segment.timing_determined for segment in agreeing(run))

    runs = search.follow(search.proposed())
    heard = {id(segment) for run in runs if run.odds > 0 for segment in agreeing(run) if _fills(run, segment)}
    runs += search.follow(
        line
        for track in search.tracks
        for reference, segment in pictures[track.owner]
        if id(segment) not in heard
        for other in search.reference(reference).tracks
        for line in _lines_along(segment, track, other)
    )
    by_query: list[list[Alignment]] = [[] for _ in queries]
    for run in runs:
        by_query[run.line.query.owner].append(run)
    least = min(max(min_score, 1e-9), 0.5)  # what falls short of a higher score may still agree with the picture
    heard_in = (stitch(best_alignments(own, bonus, math.log(least / (1 - least))), search.sounding) for own in by_query)
    fused = map(fuse, pictures, heard_in)
    return [[(number, one) for number, one in own if one.signal != "sound" or one.score >= min_score] for own in fused]


def _fills(run: Alignment, segment: Segment) -> bool:
    start, end = run.times
    return min(end, segment.query_end) - max(start, segment.query_start) > (segment.query_end - segment.query_start) / 2


def _lines_along(segment: Segment, query: Track, reference: Track) -> Iterator[Line]:
    """Where the sound would be if it was copied with the picture, at its old pitch or at that of the new speed."""
    if segment.reversed or not segment.timing_determined or not _SPEEDS[0] < segment.speed < _SPEEDS[1]:
        return
    shifts = {0, round(BANDS_AN_OCTAVE * math.log2(segment.speed))}
    count = math.ceil((length := segment.query_end - segment.query_start) / _ANCHOR_SECONDS)
    for time in (segment.query_start + (step + 0.5) * length / count for step in range(count)):
        column, row = query.column(time), reference.column(segment.ref_time(time))
        if query.first <= column < query.end and reference.first <= row < reference.end:
            for shift in filter(lambda shift: abs(shift) <= MOST_SHIFT, shifts):
                yield from (Line(query, reference, column + lag, row, 1 / segment.speed, shift) for lag in _LAGS)
