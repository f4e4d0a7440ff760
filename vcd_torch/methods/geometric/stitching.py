"""Turns the tracks and stills of a query's windows into segments, each moment and place left to its best alignment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.freezes import Freeze
from vcd_torch.methods.geometric.scoring import probability
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE, UNIT_SLOPE
from vcd_torch.methods.geometric.shots import Shots
from vcd_torch.methods.geometric.stills import Still
from vcd_torch.methods.geometric.thumbnails import SHAPE, Reference
from vcd_torch.methods.geometric.tracks import PROMISING, SURE, Run, Track
from vcd_torch.methods.geometric.verification import AGREEING_MISFIT
from vcd_torch.methods.geometric.warps import TRANSPOSE, orientation, regions
from vcd_torch.methods.geometric.windows import (
    OVERLAP_SECONDS,
    Box,
    Span,
    Window,
    box_of,
    cells_of,
    lies_in,
    same_place,
)
from vcd_torch.results import Segment

# For a clean and for a rough copy: the misfit of its moving part, and the odds under which a still at its end shows
# something else.
_MISFITS, _UNLIKE = (-4.0, -2.5), (2.0, -12.0)
_WHOLE = np.array([[-1, -1], [1, 1]])


class Stitcher:
    """Is given the windows of one query in order."""

    def __init__(self, min_score: float) -> None:
        self.unfinished: list[Track] = []
        """The tracks that reach the end of the latest window."""
        self._min_score = min_score
        self._settled: Found = []
        self._before: Found = []
        self._latest: Found = []
        self._taken: dict[int, list[Span]] = {}

    @property
    def found(self) -> Found:
        return self._settled + self._before + self._latest

    def add(self, window: Window, tracks: Iterable[Track], shots: Shots) -> None:
        self._settled += self._before
        self._before, self._latest, self.unfinished, self._taken = self._latest, [], [], defaultdict(list)
        sure: dict[Reference, list[Track]] = defaultdict(list)
        for track in sorted(tracks, key=lambda track: (track.odds < 0, -track.run.weight)):
            own = sure[track.reference]
            if not any(not same_place(one.box, track.box) and one.explains(track) for one in own):
                self._add_track(track, _overruled(track, shots.stills))
                own += [track] * (track.odds > SURE)
        copied = [span for spans in self._taken.values() for span in spans]
        # A still that matches is sharper evidence than any thumbnail.
        for still in sorted(shots.verified, key=lambda one: (not (isinstance(one, Still) and one.is_match), -one.odds)):
            # What looks like a held frame within a moving copy is a lull of that copy.
            is_lull = isinstance(still, Freeze) and lies_in(
                still.shot[len(still.shot) // 2], box_of(still.warp), copied
            )
            if probability(still.odds) >= self._min_score and not is_lull:
                self._add_still(window, still)

    def _add_track(self, track: Track, overruled: list[tuple[float, float]]) -> None:
        """What better ones leave of it, which may be several runs."""
        number, window = track.reference.number, track.window
        is_whole = not (overruled or self._rivals(number, track.box))
        while run := track.run if is_whole else track.run_outside(overruled + self._rivals(number, track.box)):
            # What goes on from the window before needs no new proof, so a copy lasts through quiet stretches.
            earlier = track.earlier if track.continues(run) and (number, track.earlier) in self._before else None
            is_wanted = earlier or (probability(run.odds) >= self._min_score and _is_shown(track, run))
            segment = self._keep(number, _segment(track, run), earlier) if is_wanted else None
            if run.end > window.length - OVERLAP_SECONDS * QUERY_RATE and (segment or run.odds > PROMISING):
                self.unfinished.append(replace(track, pairs=run.pairs, guess=track.line, earlier=segment))
            if segment:
                self._taken[number].append((run.start, run.end, track.box))
            if is_whole or not segment:
                return

    def _add_still(self, window: Window, still: Still | Freeze) -> None:
        number, box = still.reference.number, box_of(still.warp)
        start, end = float(still.shot.start), float(still.shot.stop)
        for low, high in self._rivals(number, box):
            if low < end and start < high:
                start, end = (start, low) if low - start > end - high else (high, end)
        if end - start < 0.4 * len(still.shot):
            return
        self._taken[number].append((start, end, box))
        ref_start, ref_end = still.span
        segment = Segment(
            score=probability(still.odds),
            query_start=window.start + start / QUERY_RATE,
            query_end=window.start + end / QUERY_RATE,
            ref_start=ref_start,
            ref_end=ref_end,
            timing_determined=False,
            **_placement(still.warp[None], _WHOLE, window, still.reference),
        )
        same = (one for video, one in self._before if video == number and not one.timing_determined)
        earlier = (one for one in same if one.ref_start == ref_start and window.goes_on_from(one.query_end, start))
        self._keep(number, segment, next(earlier, None))

    def _rivals(self, number: int, box: Box) -> list[tuple[float, float]]:
        return [(start, end) for start, end, other in self._taken[number] if same_place(box, other)]

    def _keep(self, number: int, segment: Segment, earlier: Segment | None) -> Segment:
        if earlier:
            self._before.remove((number, earlier))
            segment = _joined(earlier, segment)
        self._latest.append((number, segment))
        return segment


def _is_shown(track: Track, run: Run) -> bool:
    """Whether a run can be a copy, whatever its score."""
    # Any two pairs lie on a line of some speed, so it takes a third to show an unusual one.
    has_speed = len(run.pairs) > 2 or track.line.slope == UNIT_SLOPE
    # A drawing agrees only along its lines.
    return has_speed and (track.reference.tone.drawn or not run.is_banner)


def _overruled(track: Track, stills: Sequence[Still]) -> list[tuple[float, float]]:
    """The shots in which a still has the last word, since it is sharper than the thumbnails of a track."""
    run, compared, matched = track.run, defaultdict(set), defaultdict(set)
    own = [one for one in stills if one.reference is track.reference and same_place(box_of(one.warp), track.box)]
    for still in own:
        if still.mask is None:
            compared[still.shot].add(still.number)
            matched[still.shot].update([still.number] if still.odds > 0 else [])
    least = np.interp(track.best["features"][AGREEING_MISFIT], _MISFITS, _UNLIKE)
    unlike = [
        (float(one.shot.start), float(one.shot.stop))
        for one in own
        if one.mask is not None and one.odds < least and one.number in track.stills_during(one.shot)
    ]
    return unlike + [
        (float(shot.start), float(shot.stop))
        for shot, right in matched.items()
        if right
        # It passes through a still that this shot does not show, or lies within the shot, where nothing tells the time.
        if (compared[shot] - right).intersection(track.stills_during(shot))
        or (shot.start - 3 < run.start and run.end < shot.stop + 3)
    ]


def _segment(track: Track, run: Run) -> Segment:
    window, line, pairs = track.window, track.line, run.pairs
    doubts = -pairs["gain"] - pairs["evidence"]
    surest = doubts.argsort()[: max(1, len(pairs) * 3 // 4)]
    sure = pairs.take(surest)
    warps = sure["warp"][:: -(-len(sure) // 16)] if sure["moving"].mean() > 0.5 else sure["warp"][:1]
    ref_start, ref_end = sorted(line.thumbnail(frame) / THUMBNAIL_RATE for frame in (run.start, run.end))
    return Segment(
        score=probability(run.odds),
        query_start=window.start + run.start / QUERY_RATE,
        query_end=window.start + run.end / QUERY_RATE,
        ref_start=ref_start,
        ref_end=ref_end,
        speed=UNIT_SLOPE / abs(line.slope),
        reversed=line.slope < 0,
        **_placement(warps, _copied_box(sure["mask"][:8].mean(0) / 255, warps[0]), window, track.reference),
    )


def _joined(earlier: Segment, later: Segment) -> Segment:
    start, end = min(earlier.ref_start, later.ref_start), max(earlier.ref_end, later.ref_end)
    until = max(earlier.query_end, later.query_end)
    speed = earlier.speed if earlier.speed == later.speed else (end - start) / (until - earlier.query_start)
    surest = max(earlier, later, key=lambda piece: piece.score)
    return replace(surest, query_start=earlier.query_start, query_end=until, ref_start=start, ref_end=end, speed=speed)


def _placement(warps: NDArray, box: NDArray, window: Window, reference: Reference) -> dict[str, Any]:
    """The fields of a segment that say where a (2, 2) box of the reference lies, from warps as a batch has them."""
    warps = warps.astype(float)
    if window.is_upright:
        warps = TRANSPOSE @ warps
    if reference.is_upright:
        warps, box = warps @ TRANSPOSE, box[:, ::-1]
    mirrored, rotation = orientation(warps[0], reference.aspect, window.aspect)
    query_region, ref_region = regions(warps, box)
    return {
        "mirrored": mirrored,
        "rotation": rotation,
        "query_region": query_region,
        "ref_region": ref_region,
        "transform": tuple(warps[0].ravel().tolist()),
    }


def _copied_box(mask: NDArray, warp: NDArray) -> NDArray:
    """(2, 2) the corners of the reference's frame, less the rows and columns at its edges that never agree."""
    x, y = cells_of(warp)
    visible = (x > 0) & (x < SHAPE[1]) & (y > 0) & (y < SHAPE[0])
    agreeing, corners = (mask > 0.4) & visible, []
    for axis in (0, 1):
        seen = visible.sum(axis)
        profile = agreeing.sum(axis) / np.maximum(seen, 1)
        good, shown = (profile > 0.35 * profile.max()).nonzero()[0].tolist(), seen.nonzero()[0]
        low, high = 0, len(profile)
        # The rim of a copy always agrees less, since it blends with what is around it.
        if good and good[0] > shown[0] + 2:
            low = good[0] - 1
        if good and good[-1] < shown[-1] - 2:
            high = good[-1] + 2
        corners.append([2 * low / len(profile) - 1, 2 * high / len(profile) - 1])
    return np.array(corners).T
