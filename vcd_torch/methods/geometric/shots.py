"""Decides what the shots of a query window in which nothing moves are compared with: stored stills, or thumbnails."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vcd_torch.methods.geometric.freezes import THUMBNAILS, Freeze
from vcd_torch.methods.geometric.settings import THUMBNAIL_RATE
from vcd_torch.methods.geometric.stills import Still, still_shot
from vcd_torch.methods.geometric.thumbnails import Reference
from vcd_torch.methods.geometric.tracks import LIKELY, Track
from vcd_torch.methods.geometric.windows import Box, Window, box_of

# A shot of at least so many frames is one frame, held, if it changes by no more than so many grey levels on average.
# A slow video holds each of its frames for less.
_SHORTEST_FREEZE, _FROZEN = 20, 0.6
_MOST_FREEZES = 24


class Shots:
    def __init__(self, window: Window) -> None:
        self._window = window
        self.stills: list[Still] = []
        self.freezes: list[Freeze] = []
        self._found: dict[tuple[Box, int], range | None] = {}
        self._frozen: dict[tuple[Box, int], range | None] = {}
        self._done: set[tuple] = set()
        self._freezes_tried: Counter[range] = Counter()

    @property
    def verified(self) -> list[Still | Freeze]:
        """Those that can be a match by themselves."""
        return [*(one for one in self.stills if one.mask is None), *self.freezes]

    def absorb(self, stills: list[Still], freezes: list[Freeze]) -> None:
        self.stills += stills
        for one in freezes:
            # Two slides look alike in a thumbnail, so where a sharper frame is stored, that alone decides.
            is_open = not one.reference.has_still_at(sum(one.span) / 2)
            # A lull within a video is no copy of every other lull of that scene.
            if is_open and (one.is_in_motion or len(one.shot) == self._window.length):
                self.freezes.append(one)

    def still_at(self, frame: int, box: Box) -> range | None:
        if (key := (box, frame)) not in self._found:
            shot = still_shot(self._window.within(box), frame)
            self._found |= {(box, one): shot for one in shot or [frame]}
        return self._found[key]

    def frozen_at(self, frame: int, box: Box) -> range | None:
        """As `still_at`, if that shot is one frame, held."""
        if (key := (box, frame)) not in self._frozen:
            self._frozen[key] = self._frozen_shot(frame, box)
        return self._frozen[key]

    def _frozen_shot(self, frame: int, box: Box) -> range | None:
        frames, least = self._window.within(box), min(_SHORTEST_FREEZE, self._window.length)

        def is_same(one: int, other: int) -> bool:
            return abs(frames[one] - frames[other]).sum() <= _FROZEN * frames[0].size

        # A look at two frames rules out nearly all.
        if not any(is_same(frame, min(max(frame + by, 0), len(frames) - 1)) for by in (-(least // 2), least // 2)):
            return None
        if (shot := self.still_at(frame, box)) is None or len(shot) < least:
            return None
        return shot if is_same(shot[len(shot) // 8], shot[-1 - len(shot) // 8]) else None

    def stills_near(self, shot: range, reference: Reference, thumbnail: int, warp: NDArray) -> list[Still]:
        """The stored stills nearest to a thumbnail that the shot has not met yet, unless it has its match."""
        if any(one.is_match and (one.reference, one.shot) == (reference, shot) for one in self.stills):
            return []
        starts, ends = reference.still_spans.T - thumbnail / THUMBNAIL_RATE
        apart = np.maximum(starts, -ends)
        nearest = np.flatnonzero(apart < min(max(apart.min(), 0) + 1, 60)).tolist()
        return [Still(reference, shot, at, warp) for at in nearest if self._once(reference, shot, at, box_of(warp))]

    def freezes_near(
        self, shot: range, reference: Reference, thumbnail: int, warp: NDArray, strength: float
    ) -> Iterator[Freeze]:
        if self._freezes_tried[shot] >= _MOST_FREEZES or reference.has_still_at(thumbnail / THUMBNAIL_RATE):
            return
        if self._once(reference, shot, thumbnail // 4, box_of(warp), warp[0, 0] > 0):
            self._freezes_tried[shot] += 1
            yield Freeze(reference, shot, thumbnail - THUMBNAILS // 2, warp, strength)

    def stills_along(self, track: Track) -> Iterator[Still]:
        """Those that a track passes through in a shot that has matched a still, or in one at either of its ends."""
        reference, pair = track.reference, track.best
        for shot, box in {
            (one.shot, box_of(one.warp)) for one in self.stills if one.is_match and one.reference is reference
        }:
            for number in track.stills_during(shot)[:2]:
                if self._once(reference, shot, number, box):
                    yield Still(reference, shot, number, pair["warp"])
        if track.odds < LIKELY or not len(reference.still_spans):
            return
        for frame in track.run.pairs["frame"][[0, -1]].round().clip(0, self._window.length - 1).astype(int).tolist():
            if (end := self.still_at(frame, track.box)) and round(pair["frame"]) not in end:
                # What covers the moving part of the copy may cover the still too.
                for number in track.stills_during(end)[:1]:
                    if self._once(reference, end, number, "end"):
                        yield Still(reference, end, number, pair["warp"], pair["mask"])

    def _once(self, *what: object) -> bool:
        is_new = what not in self._done
        self._done.add(what)
        return is_new
