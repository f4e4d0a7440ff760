"""Decides which looks a stream gets, and turns what they find into events.

Each new step gets a glimpse: a look at the last few seconds, which is cheap and announces a copy early. Now and then,
and before any copy ends, a thorough look takes in enough to agree with a search of the recording.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from vcd_torch.live.copies import QUIET_SECONDS, Copies, Copy
from vcd_torch.live.looks import Step
from vcd_torch.results import Match
from vcd_torch.results.events import Event
from vcd_torch.video.frames import TIME_TOLERANCE, Chunk
from vcd_torch.video.steps import STEP_SECONDS

_GLIMPSE_STEPS = 5
# Glimpses are many, and each sees little, so they need a higher score than a search does.
_GLIMPSE_SCORE = 0.65
# In seconds: between thorough looks, by which they overlap, and the longest copy that one of them takes in whole.
_THOROUGH_EVERY, _OVERLAP, _WHOLE_COPY = 24.0, 8.0, 40.0
# The copies of a stream that stays lost for this many seconds have ended.
_PATIENCE = 30.0

Looking = Callable[[Sequence[Step], bool], list[Match]]
"""Searches steps, given whether a glimpse will do."""


class Stream:
    """For one thread at a time."""

    def __init__(self, name: str, look: Looking, numbers: Iterator[int], min_duration: float) -> None:
        self._name, self._look, self._numbers, self._min_duration = name, look, numbers, min_duration
        self._copies = Copies()
        self._steps: list[Step] = []
        self._now = self._seen = 0.0
        self._arrived, self._is_lost = time.time(), False

    @property
    def is_unreached(self) -> bool:
        """It has failed, and has never given a frame."""
        return self._is_lost and not self._now

    def advance(self, steps: Sequence[Step]) -> Iterator[Event]:
        """Many steps at once get fewer looks than they would one by one, so a stream that is behind catches up."""
        for step in steps:
            chunk, before = step.chunk, self._now
            if not self._goes_on_with(chunk):
                yield from self._break_off()
                self._copies.resume(chunk.start)
            self._steps.append(step)
            self._now, self._arrived, self._is_lost = chunk.end, step.arrived, False
            if chunk.damage:
                yield self._event("gap", before, missed=(before, chunk.start), reason=chunk.damage)
            if self._now - max(self._copies.settled, self._steps[0].chunk.start) >= _THOROUGH_EVERY:
                yield from self._look_thoroughly()
        if self._now - self._seen > (_GLIMPSE_STEPS - 1.5) * STEP_SECONDS:
            yield from self._look_thoroughly()
        elif self._now > self._seen:
            self._copies.glimpse(self._look(self._steps[-_GLIMPSE_STEPS:], True), _GLIMPSE_SCORE)
            self._seen = self._now
            yield from self._starts()
            if self._copies.overdue(self._now):
                yield from self._look_thoroughly()

    def lose(self, reason: str) -> Iterator[Event]:
        """For each failure to read it."""
        yield from self._break_off()
        if not self._is_lost:
            self._is_lost = True
            yield self._event("lost", self._now, reason=reason)
        if time.time() - self._arrived > _PATIENCE:
            yield from self._ends(math.inf)

    def finish(self) -> Iterator[Event]:
        yield from self._break_off()
        yield from self._ends(math.inf)

    def _goes_on_with(self, chunk: Chunk) -> bool:
        """Only a whole step can be followed, and only by frames of its shape."""
        if not self._steps:
            return False
        last = self._steps[-1].chunk
        is_next = max(abs(last.start + STEP_SECONDS - moment) for moment in (last.end, chunk.start)) < TIME_TOLERANCE
        return is_next and all(own.shape[1:] == last.frames[name].shape[1:] for name, own in chunk.frames.items())

    def _break_off(self) -> Iterator[Event]:
        if self._steps and self._copies.settled < self._now:
            yield from self._look_thoroughly()
        self._steps = []

    def _look_thoroughly(self) -> Iterator[Event]:
        self._copies.settle(self._look(self._steps, False), self._steps[0].chunk.start, self._now)
        self._seen = self._now
        yield from self._starts()
        yield from self._ends(self._now)
        starts = (copy.match.query_start for copy in self._copies.open)
        recent = [start - QUIET_SECONDS for start in starts if start > self._now - _WHOLE_COPY]
        self._steps = [step for step in self._steps if step.chunk.end > min([self._now - _OVERLAP, *recent])]

    def _starts(self) -> Iterator[Event]:
        for copy in self._copies.open:
            if copy.number is None and copy.match.query_end - copy.match.query_start >= self._min_duration:
                copy.number = next(self._numbers)
                yield self._event("start", copy.match.query_start, copy=copy.number, match=self._match_of(copy))

    def _ends(self, now: float) -> Iterator[Event]:
        for copy in self._copies.overdue(now):
            self._copies.end(copy)
            if copy.number is not None:
                match = self._match_of(copy)
                yield self._event("end", match.query_end, copy=copy.number, match=match, confirmed=copy.confirmed)

    def _match_of(self, copy: Copy) -> Match:
        return replace(copy.match, query_coverage=(copy.match.query_end - copy.match.query_start) / self._now)

    def _event(self, kind: Any, moment: float, **details: Any) -> Event:
        arrivals = ((step.chunk.end, step.arrived) for step in self._steps if step.chunk.end >= moment)
        end, arrived = next(arrivals, (self._now, self._arrived))
        return Event(kind, self._name, self._now, datetime.fromtimestamp(arrived - (end - moment), UTC), **details)
