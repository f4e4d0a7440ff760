"""The one record that serves for truth and for predictions."""

from typing import NamedTuple

from vcd_torch.results import Match

Span = tuple[float, float]
Pair = tuple[str, str]


class Copy(NamedTuple):
    """A box in the plane of query time and reference time. The fields are the columns of a VSC file."""

    query_id: str
    ref_id: str
    query_start: float
    query_end: float
    ref_start: float
    ref_end: float
    score: float = 1.0

    @classmethod
    def of(cls, match: Match) -> "Copy":
        return cls._make(getattr(match, name) for name in cls._fields)

    @property
    def pair(self) -> Pair:
        return self.query_id, self.ref_id

    @property
    def spans(self) -> tuple[Span, Span]:
        """In the query, and in the reference."""
        return (self.query_start, self.query_end), (self.ref_start, self.ref_end)

    def overlaps(self, other: "Copy") -> bool:
        """Whether both name the same videos and share some time in each."""
        return (
            self.pair == other.pair
            and max(self.query_start, other.query_start) < min(self.query_end, other.query_end)
            and max(self.ref_start, other.ref_start) < min(self.ref_end, other.ref_end)
        )

    def swapped(self) -> "Copy":
        """With the query as the reference."""
        query, reference = self.spans
        return Copy(self.ref_id, self.query_id, *reference, *query, self.score)
