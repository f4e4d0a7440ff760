"""Cuts a stream into steps: chunks so short that each can be searched as soon as it has arrived."""

from collections.abc import Callable, Iterator

import numpy as np

from vcd_torch.video.frames import TIME_TOLERANCE, Chunk, Pixels, View, Views

STEP_SECONDS = 0.8
"""Every view must tick at its multiples."""


class Stepper:
    """Is shown frames one by one. The `damage` of a step says what happened to the stream just before or during it."""

    _origin: float
    _shown: float
    """Seconds since the origin."""
    _steps: int

    def __init__(self, views: Views) -> None:
        self.damage: str | None = None
        """For the next step."""
        self._views, self._size = views, (0, 0)
        self._restart(0.0)

    def show(self, shrink: Callable[[View], Pixels], width: int, height: int, seconds: float) -> Iterator[Chunk]:
        """A frame that stays for so many seconds. `shrink` gives it at the size of a view."""
        if self._size not in ((0, 0), (width, height)) and self._shapes(width, height) != self._shapes(*self._size):
            yield from self.skip(0.0, f"its frames changed shape, to {width}x{height}")
        self._size = width, height
        until = self._shown + seconds
        while self._shown < until:
            boundary = (self._steps + 1) * STEP_SECONDS
            self._shown = min(until, boundary)
            for name, view in self._views.items():
                if (due := view.ticks_before(self._shown) - self._taken[name]) > 0:
                    self._pending[name] += [shrink(view)] * due
                    self._taken[name] += due
            if self._shown > boundary - TIME_TOLERANCE:
                yield self._step(boundary)

    def skip(self, seconds: float = 0.0, reason: str | None = None) -> Iterator[Chunk]:
        """Gives what is left as a shorter step, and goes on so many seconds later."""
        if all(self._pending.values()):
            yield self._step(self._shown)
        self._restart(self._origin + self._shown + seconds)
        self.damage = self.damage or reason

    def _shapes(self, width: int, height: int) -> list[tuple[int, int]]:
        return [view.size(width / height) for view in self._views.values()]

    def _restart(self, origin: float) -> None:
        self._origin, self._shown, self._steps = origin, 0.0, 0
        self._pending: dict[str, list[Pixels]] = {name: [] for name in self._views}
        self._taken: dict[str, int] = dict.fromkeys(self._views, 0)

    def _step(self, end: float) -> Chunk:
        frames = {name: np.array(own) for name, own in self._pending.items()}
        step = Chunk(frames, self._origin + self._steps * STEP_SECONDS, self._origin + end, *self._size, self.damage)
        self._pending, self._steps, self.damage = {name: [] for name in self._views}, self._steps + 1, None
        return step
