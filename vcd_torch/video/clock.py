"""Turns a stream's timestamps into seconds from the first frame shown."""

_LONGEST_HOLD = 3600.0
_LONGEST_BROADCAST_HOLD = 10.0


class Clock:
    """Times that always rise, though timestamps go missing, restart or leap."""

    def __init__(self, interval: float, may_leap: bool) -> None:
        """`may_leap` is for broadcast formats, whose timestamps jump where recordings were joined."""
        self.interval = interval
        self.origin: float | None = None
        self._latest = -interval
        self._longest_hold = _LONGEST_BROADCAST_HOLD if may_leap else _LONGEST_HOLD

    def tell(self, timestamp: float | None) -> float:
        """The time of the next frame in display order."""
        if timestamp is None:
            self._latest += self.interval
            return self._latest
        if self.origin is None or not -1 < timestamp - self.origin - self._latest < self._longest_hold:
            self.origin = timestamp - (self._latest + self.interval)
        self._latest = max(self._latest, timestamp - self.origin)
        return self._latest
