"""Turns the alignments of one query into segments, each moment left to its best alignment with a reference."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count

from vcd_torch.methods.base import Found
from vcd_torch.methods.sound.alignments import Alignment
from vcd_torch.results import Segment

# In seconds: how far apart two parts of one copy may be, beside any silence, and how far off each other's line.
_LONGEST_GAP, _DRIFT = 8.0, 0.1
_SPEED_ERROR = 0.003
# How much stronger an alignment must be to displace one that the picture agrees with.
_FAVOUR = 1.5


def best_alignments(alignments: Iterable[Alignment], bonus: Callable[[Alignment], float]) -> Iterator[Alignment]:
    """What stronger ones leave of each, as far as that is likely. `bonus` is the log odds that the picture adds."""
    queue: list[tuple[float, int, Alignment]] = []
    order = count()
    taken: dict[int, list[tuple[float, float]]] = defaultdict(list)

    def offer(run: Alignment) -> None:
        if run.odds + (lent := bonus(run)) > 0:
            heapq.heappush(queue, (-run.strength * (_FAVOUR if lent else 1), next(order), run))

    for alignment in alignments:
        offer(alignment)
    while queue:
        run = heapq.heappop(queue)[-1]
        (start, end), own = run.times, taken[run.line.reference.owner]
        parts = run.outside(span for span in own if span[0] < end and start < span[1])
        if len(parts) == 1 and len(parts[0].weight) == len(run.weight):
            own.append((start, end))
            yield run
        else:
            for part in parts:
                offer(part.best_run())


def stitch(alignments: Iterable[Alignment], sounding: Callable[[Alignment, Alignment], float]) -> Found:
    """Joins those on one line. `sounding` gives the seconds of the reference between two that are not silent."""
    found: Found = []
    latest: dict[tuple, list[tuple[int, Alignment]]] = defaultdict(list)
    for run in sorted(alignments, key=lambda run: run.times):
        segment, own = run.segment(), latest[run.line.query, run.line.reference]
        for at, before in own[::-1][:8]:
            if _goes_on(before.segment(), segment) and sounding(before, run) < _LONGEST_GAP:
                found[at] = run.line.reference.owner, _joined(found[at][1], segment)
                own.remove((at, before))
                own.append((at, run))
                break
        else:
            own.append((len(found), run))
            found.append((run.line.reference.owner, segment))
    return found


def _goes_on(earlier: Segment, later: Segment) -> bool:
    gap = later.query_start - earlier.query_end
    off = min(abs(later.ref_start - earlier.ref_end - gap * one.speed) for one in (earlier, later))
    return off < _DRIFT + _SPEED_ERROR * abs(gap) and abs(earlier.pitch - later.pitch) < 0.5


def _joined(earlier: Segment, later: Segment) -> Segment:
    return replace(
        max(earlier, later, key=lambda part: part.score),
        query_start=earlier.query_start,
        query_end=later.query_end,
        ref_start=earlier.ref_start,
        ref_end=later.ref_end,
        speed=(later.ref_end - earlier.ref_start) / (later.query_end - earlier.query_start),
    )
