"""The seconds of one video that a growing set of spans covers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import pairwise

from vcd_torch.evaluation.copies import Span


class Timeline:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges: list[float] = []  # rising: the start and the end of each covered stretch in turn
        for span in sorted(spans):
            self.add(span)

    @property
    def length(self) -> float:
        return sum(end - start for start, end in zip(self._edges[::2], self._edges[1::2], strict=True))

    def add(self, span: Span) -> list[Span]:
        """Cover `span`, and return its parts that were not covered before."""
        fresh = self._parts(span, covered=False)
        start, end = span
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        # An end that falls into a covered stretch is no edge.
        self._edges[low:high] = [edge for edge, place in ((start, low), (end, high)) if place % 2 == 0]
        return fresh

    def length_within(self, span: Span) -> float:
        return sum(end - start for start, end in self._parts(span, covered=True))

    def _parts(self, span: Span, covered: bool) -> list[Span]:
        start, end = span
        low, high = bisect_right(self._edges, start), bisect_left(self._edges, end)
        parts = pairwise([start, *self._edges[low:high], end])
        return [part for edges_before, part in enumerate(parts, low) if edges_before % 2 == covered]
