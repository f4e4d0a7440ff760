"""Turns a stream's timestamps into seconds from the first frame shown."""

_LONGEST_HOLD = 3600.0
_LONGEST_BROADCAST_HOLD = 10.0
# A step no longer than this needs no support from the stated length.
_PLAIN_STEP = 2.0


class Clock:
    """Times that always rise, though timestamps go missing, restart or leap."""

    def __init__(self, interval: float, may_leap: bool, stated: float | None = None) -> None:
        """`may_leap` is for broadcast formats, whose timestamps jump where recordings were joined.

        `stated` is the length that the file gives, if any.
        """
        self.interval = min(interval, _LONGEST_HOLD)
        self.doubted = False
        """Whether a timestamp lay far beyond the stated end."""
        self.origin: float | None = None
        self._latest = -self.interval
        self._stated = None if may_leap else stated
        self._longest_hold = _LONGEST_BROADCAST_HOLD if may_leap else _LONGEST_HOLD

    def tell(self, timestamp: float | None) -> float:
        """The time of the next frame in display order."""
        if timestamp is None:
            self._latest += self.interval
            return self._latest
        if self.origin is None or not self._is_credible(timestamp - self.origin - self._latest):
            self.origin = timestamp - (self._latest + self.interval)
        self._latest = max(self._latest, timestamp - self.origin)
        return self._latest

    def end(self, hold: float) -> float:
        """When the last frame leaves the screen, which it says is after `hold` seconds."""
        fits = self._stated is not None and self._latest + hold <= self._stated + 1
        return self._latest + (hold if hold > 0 and (fits or self._is_credible(hold)) else self.interval)

    def _is_credible(self, step: float) -> bool:
        if self._stated and step > _PLAIN_STEP and self._latest <= self._stated + 1 < self._latest + step:
            self.doubted = True
            return False
        return -1 < step < self._longest_hold
