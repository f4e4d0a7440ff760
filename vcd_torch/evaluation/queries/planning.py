"""Decides by seed what each query shows. Nothing here reads a file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.evaluation.copies import Copy
from vcd_torch.evaluation.queries.edits import EDITS
from vcd_torch.results import Video

RATE = 30
"""Frames a second in a query."""


class Footage(NamedTuple):
    references: Sequence[Video]
    unrelated: Sequence[Video]
    """Never searched in: it surrounds copies and makes up the negatives."""


class Stretch(NamedTuple):
    """Consecutive frames of a query that come from one video, from `start` seconds on."""

    video: Video
    start: float
    frames: int
    copied: bool


@dataclass(frozen=True)
class Plan:
    edit: str
    """A key of `EDITS`."""
    stretches: tuple[Stretch, ...]
    backdrop: tuple[Stretch, ...]
    """What plays behind a frame in frame."""
    seed: int

    @property
    def seconds(self) -> float:
        return sum(stretch.frames for stretch in self.stretches) / RATE

    def truth(self, query_id: str) -> list[Copy]:
        copies, first = [], 0
        for video, start, frames, copied in self.stretches:
            if copied:
                end = start + frames * EDITS[self.edit].speed / RATE
                copies.append(Copy(query_id, video.id, first / RATE, (first + frames) / RATE, start, end))
            first += frames
        return copies


class _Cut(NamedTuple):
    """A part of a video, before an edit has given it a speed. Both numbers count ticks of `1 / RATE` seconds."""

    video: Video
    first: int
    ticks: int
    copied: bool


def plan_whole_copies(footage: Footage, edits: Sequence[str], count: int, seconds: float, seed: int) -> list[Plan]:
    """`count` excerpts of `seconds` each, every one under every edit, with nothing around them.

    Excerpts come from different references while there are any; where none is long enough, whole ones are used.
    """
    random, ticks = Random(f"whole {seed}"), round(seconds * RATE)
    long_enough = [video for video in footage.references if _ticks(video) >= ticks] or list(footage.references)
    random.shuffle(long_enough)
    plans = []
    for number in range(count):
        cuts = [_excerpt(long_enough[number % len(long_enough)], ticks, True, random)]
        plans += [_plan(cuts, edit, footage, f"whole {seed} {number}") for edit in edits]
    return plans


def plan_embedded_copies(
    footage: Footage,
    edits: Sequence[str],
    count: int,
    seed: int,
    *,
    seconds: tuple[float, float],
    margin: tuple[float, float],
) -> list[Plan]:
    """`count` copies for each edit, with a `margin` of unrelated footage before and after.

    The lengths of an edit's copies cover the range of `seconds` evenly on a log scale. One that no reference can hold
    runs on through the next ones, and has a row of truth for each.
    """
    plans = []
    for number in range(count):
        for edit in edits:
            key = f"embedded {seed} {number} {edit}"
            random = Random(key)
            length = seconds[0] * (seconds[1] / seconds[0]) ** ((number + random.random()) / count)
            before, after = (_filler(footage, round(random.uniform(*margin) * RATE), random) for _ in range(2))
            copied = _run_of_references(footage.references, round(length * RATE), random)
            plans.append(_plan([*before, *copied, *after], edit, footage, key))
    return plans


def plan_negatives(footage: Footage, edits: Sequence[str], count: int, seconds: float, seed: int) -> list[Plan]:
    """`count` queries in all that copy nothing. They take the edits in turn."""
    plans = []
    for number in range(count):
        key = f"negative {seed} {number}"
        cuts = _filler(footage, round(seconds * RATE), Random(key))
        plans.append(_plan(cuts, edits[number % len(edits)], footage, key))
    return plans


def _plan(cuts: Sequence[_Cut], edit: str, footage: Footage, key: str) -> Plan:
    """Seeded by `key` and the edit alone, so that asking for other edits too leaves this query as it is."""
    random = Random(f"{key} under {edit}")
    stretches = _stretches(cuts, EDITS[edit].speed)
    frames = sum(stretch.frames for stretch in stretches)
    backdrop = _stretches(_filler(footage, frames, random), 1) if EDITS[edit].needs_backdrop else ()
    return Plan(edit, stretches, backdrop, random.getrandbits(32))


def _stretches(cuts: Sequence[_Cut], speed: float) -> tuple[Stretch, ...]:
    return tuple(Stretch(cut.video, cut.first / RATE, max(1, int(cut.ticks / speed)), cut.copied) for cut in cuts)


def _run_of_references(references: Sequence[Video], ticks: int, random: Random) -> list[_Cut]:
    if long_enough := [video for video in references if _ticks(video) >= ticks]:
        return [_excerpt(random.choice(long_enough), ticks, True, random)]
    first, spare = random.randrange(len(references)), -ticks
    cuts: list[_Cut] = []
    for video in [*references[first:], *references[:first]]:
        cuts.append(_Cut(video, 0, _ticks(video), True))
        if (spare := spare + _ticks(video)) >= 0:
            # Both ends give up the same share, so that neither is left as a sliver.
            head, tail = cuts[0], cuts[-1]
            trimmed = spare * head.ticks // (head.ticks + tail.ticks)
            cuts[0] = head._replace(first=trimmed, ticks=head.ticks - trimmed)
            cuts[-1] = tail._replace(ticks=tail.ticks - (spare - trimmed))
            break
    return cuts


def _filler(footage: Footage, ticks: int, random: Random) -> list[_Cut]:
    if not footage.unrelated:
        raise VcdError("these queries need unrelated footage; give a folder of it with --unrelated")
    cuts = []
    while ticks > 0:
        cuts.append(_excerpt(random.choice(footage.unrelated), ticks, False, random))
        ticks -= cuts[-1].ticks
    return cuts


def _excerpt(video: Video, ticks: int, copied: bool, random: Random) -> _Cut:
    ticks = min(ticks, _ticks(video))
    return _Cut(video, random.randint(0, _ticks(video) - ticks), ticks, copied)


def _ticks(video: Video) -> int:
    return max(1, math.floor(video.duration * RATE + 1e-6))
