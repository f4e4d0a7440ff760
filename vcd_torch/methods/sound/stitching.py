"""Turns the alignments of one query into segments, each moment left to its best alignment with a reference."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count

from vcd_torch.methods.base import Found
from vcd_torch.methods.sound.alignments import LONGEST_GAP, Alignment
from vcd_torch.results import Segment

# How far two parts of one copy may lie off each other's line: in seconds, and for each second between them.
_DRIFT, _SPEED_ERROR = 0.1, 0.006
# How much stronger an alignment must be to displace one that the picture agrees with.
_FAVOUR = 1.5
_CLEAR = 0.7


def best_alignments(
    alignments: Iterable[Alignment], bonus: Callable[[Alignment], float], least_odds: float
) -> Iterator[Alignment]:
    """What stronger ones leave of each, as far as that has the odds with the `bonus` that the picture adds."""
    queue: list[tuple[float, int, Alignment]] = []
    order = count()
    taken: dict[int, list[Alignment]] = defaultdict(list)

    def offer(run: Alignment, goes_on: bool = False) -> None:
        if run.odds + (lent := bonus(run)) > least_odds or goes_on:
            heapq.heappush(queue, (-run.strength * (_FAVOUR if lent else 1), next(order), run))

    for alignment in alignments:
        offer(alignment)
    while queue:
        run = heapq.heappop(queue)[-1]
        (start, end), own = run.times, taken[run.line.reference.owner]
        rivals = [other for other in own if other.times[0] < end and start < other.times[1]]
        parts = run.outside(other.times for other in rivals)
        if len(parts) == 1 and len(parts[0].weight) == len(run.weight):
            own.append(run)
            yield run
            continue
        # The clear rest of a copy that is longer than one tile needs no proof of its own.
        is_same = any(run.line.meets(other.line, sum(run.columns) / 2) for other in rivals)
        for part in parts:
            if is_same and part.likeness > _CLEAR * run.likeness:
                offer(part, goes_on=True)
            else:
                for rest in part.runs():
                    offer(rest)


def stitch(alignments: Iterable[Alignment], sounding: Callable[[Alignment, Alignment], int]) -> Found:
    """Joins those on one line. `sounding` gives the strips of the reference between two that are not silent."""
    found: Found = []
    latest: dict[tuple, list[tuple[int, Alignment]]] = defaultdict(list)
    for run in sorted(alignments, key=lambda run: run.times):
        segment, own = run.segment(), latest[run.line.query, run.line.reference]
        for at, before in own[::-1][:8]:
            if _goes_on(before.segment(), segment) and sounding(before, run) <= LONGEST_GAP:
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
