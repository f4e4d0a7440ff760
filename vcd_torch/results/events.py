"""What happens in a live stream."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from vcd_torch.results.matches import Match
from vcd_torch.results.rows import MATCH_FIELDS, plain


@dataclass(frozen=True)
class Event:
    """Times of a stream are seconds from its first frame, and go on while it is lost."""

    event: Literal["start", "end", "lost", "gap"]
    stream: str
    stream_time: float
    """How far the stream had been read when this became known."""
    wall_time: datetime
    """When the frames arrived at which it happened."""
    copy: int | None = None
    """A number that the start and the end of one copy share."""
    match: Match | None = None
    """At a start, as far as it has been seen."""
    confirmed: bool | None = None
    """At an end: false if the copy was not found again once more of the stream had been seen."""
    missed: tuple[float, float] | None = None
    """Of a gap: from when to when nothing was searched."""
    reason: str | None = None

    def as_record(self) -> dict[str, Any]:
        """Its line of `vcd watch`."""
        record: dict[str, Any] = {"event": self.event, "query_id": self.stream}
        if self.match:
            record |= {name: getattr(self.match, name) for name in MATCH_FIELDS}
        if self.missed:
            record["query_start"], record["query_end"] = self.missed
        record |= {"stream_time": self.stream_time, "wall_time": self.wall_time.isoformat(timespec="milliseconds")}
        record |= {
            name: value for name in ("copy", "confirmed", "reason") if (value := getattr(self, name)) is not None
        }
        return plain(record)
