"""A track is the verified pairs that lie on one line in time, and its run is their best stretch. All on the host."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcd_torch.methods.geometric.scoring import Scorer
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE, UNIT_SLOPE
from vcd_torch.methods.geometric.thumbnails import SHAPE, Reference
from vcd_torch.methods.geometric.verification import AGREEING_MISFIT, AREA_FLOOR, AREAS, FEATURES, SUMMARY
from vcd_torch.methods.geometric.windows import CLEAR_CUT, Box, Window, box_of, cells_of
from vcd_torch.results import Segment

PAIR = np.dtype(
    [
        ("thumbnail", np.int64),
        ("frame", np.float64),
        ("precision", np.float32),
        ("gain", np.float32),
        ("evidence", np.float32),
        ("moving", np.bool_),
        ("warp", np.float32, (3, 3)),
        ("mask", np.uint8, SHAPE),
        ("features", np.float32, FEATURES),
    ]
)
"""A thumbnail and the frame of the window that it was found at, as `verify` and the scorer gave them."""

# In log odds: a run that is worth following, that others should wait for, and that explains its stretch of the query.
PROMISING, LIKELY, SURE = -5.0, -1.5, 1.0
_PRESET_SPEEDS = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4])
# By how much, in chi squared, a free slope must fit better than the usual speed, and than one that editors offer.
_PRESET_MARGINS = np.where(_PRESET_SPEEDS == 1, 12.0, 4.0)
# No pair counts for more than this either way, so that a flash does not part a copy.
_MOST_GAIN = 3.0
# The least gain of a clean pair; the share of their excess over it that is asked of a pair beyond them; and by how much
# its misfit must be worse for that to begin, and to hold in full.
_CLEAN, _EXPECTED, _WORSE = 8.0, 0.45, (0.3, 1.0)
# Copies end at cuts, so a run goes on through some contrary gain to one that is this clear, or to the end of a video.
LEAST_CUT = 0.5
_CUT_GAINS = (0, 1, CLEAR_CUT), (0, 2.5, 2.95)
_QUERY_END_GAIN, _REF_END_GAIN, _FRAME_COST = 0.35, 1.0, 0.01
# A cut falls somewhere in the time between two frames, or on the later one.
_CUT_LEAD = 0.3
# A copy agrees in a solid sixth of the frame, or else beside any third of it for this share of what disagrees.
_SOLID, _BESIDE_A_STRIP = math.prod(SHAPE) / 6, 0.45
_LONGEST_GAP = 6 * QUERY_RATE


class Line(NamedTuple):
    """Thumbnail t is shown at the frame `offset + slope * t` of the window."""

    offset: float
    slope: float

    def frame(self, thumbnail: Any) -> Any:
        return self.offset + self.slope * thumbnail

    def thumbnail(self, frame: float) -> float:
        return (frame - self.offset) / self.slope


class Run(NamedTuple):
    pairs: NDArray
    """In order of thumbnail."""
    start: float
    end: float
    """In frames."""
    cuts: tuple[float, float]
    """How clearly the query cuts there."""
    features: NDArray
    odds: float

    @property
    def frames(self) -> float:
        return self.end - self.start

    @property
    def is_banner(self) -> bool:
        """Whether the frames disagree but for a strip, as two programmes do under one ticker and logo."""
        solid, agreeing, detailed = np.exp(_median(self.pairs["features"][:, AREAS])) - AREA_FLOOR
        if solid > _SOLID:
            return False
        mask = self.pairs["mask"].mean(0) / 255
        strip = max(np.convolve(sums, np.ones(len(sums) // 3)).max() for sums in (mask.sum(0), mask.sum(1)))
        return mask.sum() - strip < _BESIDE_A_STRIP * (detailed - agreeing)

    @property
    def weight(self) -> float:
        """Unlike the odds, this goes on growing with length, and so tells the best of several sure alignments.

        A fast line meets more thumbnails in the same time, which gives it only a part of that advantage.
        """
        density = max(1, len(self.pairs) * UNIT_SLOPE / (self.frames + UNIT_SLOPE / 2))
        return float(np.logaddexp(0, self.pairs["evidence"]).sum()) / math.sqrt(density)


@dataclass(frozen=True, eq=False)
class Track:
    window: Window
    reference: Reference
    scorer: Scorer
    pairs: NDArray
    """In order of thumbnail, one for each at most."""
    guess: Line
    """What the pairs were measured along."""
    earlier: Segment | None = None
    """The same copy in the window before."""

    @cached_property
    def _fit(self) -> tuple[Line, float]:
        return fit_line(self.pairs, self.guess)

    @property
    def line(self) -> Line:
        return self._fit[0]

    @cached_property
    def on_line(self) -> NDArray:
        """Without the pairs that failed where they were sought, if the line has since moved away from there."""
        pairs, line = self.pairs, self.line
        is_near = abs(pairs["frame"] - line.frame(pairs["thumbnail"])) < 0.27 * max(abs(line.slope), UNIT_SLOPE)
        return pairs.compress(is_near | (pairs["gain"] >= min(0, pairs["gain"].max())))

    @cached_property
    def best(self) -> np.void:
        return self.pairs[(self.pairs["gain"] + self.pairs["evidence"]).argmax()]

    @cached_property
    def box(self) -> Box:
        return box_of(self.best["warp"])

    @cached_property
    def _run(self) -> Run | None:
        return self.run_outside([])

    @property
    def has_run(self) -> bool:
        return self._run is not None

    @property
    def run(self) -> Run:
        assert self._run
        return self._run

    @cached_property
    def is_vague(self) -> bool:
        """Whether too little moves along its run to tell a speed that is not the usual one to within a few percent."""
        if self.line.slope == UNIT_SLOPE:
            return False
        pairs = self.run.pairs
        weights = pairs["precision"] + 1e-6
        leverage = weights @ np.square(pairs["thumbnail"] - weights @ pairs["thumbnail"] / weights.sum())
        return leverage * self.line.slope**2 < 50**2

    @cached_property
    def odds(self) -> float:
        """Those of its run, unless that goes on with a copy that is known."""
        return max(self.run.odds, SURE + 1) if self.continues(self.run) else self.run.odds

    def run_outside(self, taken: list[tuple[float, float]]) -> Run | None:
        """The stretch with the most gain, from cut to cut where there are any, that overlaps none of these."""
        pairs, line, length = self.on_line, self.line, self.window.length
        first, last = sorted(map(line.frame, (0, self.reference.duration * THUMBNAIL_RATE)))
        numbers = pairs["thumbnail"].tolist()
        reach = sorted(map(line.frame, (numbers[0] - 1, numbers[-1] + 1)))
        low, high = max(0, round(max(reach[0], first))), min(length, round(min(reach[1] + 1, last)))
        if high <= low:
            return None
        frames = _within(np.rint(pairs["frame"]).astype(int) - low, 0, high - 1 - low)
        cuts = self.window.cuts(self.box)[:, low : high + 1]
        shots = (cuts.max(0) > 2 * LEAST_CUT).cumsum()[frames]
        gains = np.bincount(frames, _within(_gains(pairs, shots), -_MOST_GAIN, _MOST_GAIN), high - low) - _FRAME_COST
        for start, end in taken:
            gains[max(0, round(start) - low) : max(0, round(end) - low)] = -1e3
        rewards = np.interp(cuts, *_CUT_GAINS) * (cuts > LEAST_CUT)
        rewards[0, 0] += _QUERY_END_GAIN * (low == 0) + _REF_END_GAIN * (low == round(first))
        rewards[1, -1] += _QUERY_END_GAIN * (high == length) + _REF_END_GAIN * (high == round(last))
        opens, closes = _best_stretch(gains, rewards)
        inside = pairs.compress((frames >= opens) & (frames < closes))
        least = max(1, min(2, self.reference.length, length / UNIT_SLOPE - 1))
        if len(inside) < least or gains[opens:closes].sum() <= 0:
            return None

        def end_at(place: int, cut: float, edge: float, outward: int) -> float:
            """With no cut, a copy lasts until the reference ends, or else fades on the way to the next thumbnail."""
            if cut > LEAST_CUT:
                return place - _CUT_LEAD * (place % length > 0)
            return edge if place == round(edge) else place + outward * (abs(line.slope) - 1) / 2

        sides, since, until = (cuts.item(0, opens), cuts.item(1, closes)), low + opens, low + closes
        start = max(end_at(since, sides[0], first, -1), 0, first, *(to for _, to in taken if to < since + 1))
        end = min(end_at(until, sides[1], last, 1), length, last, *(at for at, _ in taken if at > until - 1))
        if end <= start:
            return None
        bounds = (since == 0) + (until == length), (since == round(first)) + (until == round(last))
        features = self._features(inside, end - start, sides, bounds)
        return Run(inside, float(start), float(end), sides, features, self.scorer.run(features))

    def _features(self, pairs: NDArray, frames: float, cuts: tuple[float, float], bounds: tuple[int, int]) -> NDArray:
        """`bounds` counts the ends that lie on those of the query, and on those of the reference."""
        evidence, (line, misfit) = sorted(pairs["evidence"].tolist()), self._fit
        # Two takes of a scene just drift apart. Beyond a copy, the query shows something else.
        numbers, own = self.pairs["thumbnail"], pairs["thumbnail"]
        beyond = self.pairs["features"][:, 0][(numbers == own[0] - 1) | (numbers == own[-1] + 1)].tolist()
        return np.array(
            [
                min([0, *beyond]),
                sum(beyond),
                math.log(min(len(pairs), 24)),
                math.log(min(frames / QUERY_RATE, 12) + 0.2),
                math.log(min(np.logaddexp(0, pairs["evidence"]).sum(), 100) + 0.1),
                fmean(evidence),
                evidence[-1],
                fmean(evidence[-4:]),
                evidence[len(pairs) // 4],
                fmean(pairs["gain"].tolist()),
                *_median(pairs["features"].take(SUMMARY, 1)).tolist(),
                *sorted(cuts),
                *bounds,
                fmean(pairs["moving"].tolist()),
                line.slope != UNIT_SLOPE,
                line.slope < 0,
                math.log(misfit + 0.1),
                math.log1p(min(sum(pairs["precision"].tolist()), 40)),
            ],
            np.float32,
        )

    def joined(self, other: "Track") -> "Track | None":
        """One track of the two, if they lie on one line and one run goes through both."""
        if (gap := max(self.run.start - other.run.end, other.run.start - self.run.end)) > _LONGEST_GAP:
            return None
        sure, rest = sorted((self, other), key=lambda track: -track.run.weight)
        pairs = rest.run.pairs
        strays = abs(pairs["frame"] - sure.line.frame(pairs["thumbnail"]))
        if _median(strays) > 0.3 * max(abs(sure.line.slope), UNIT_SLOPE) + 0.02 * max(gap, 0):
            return None
        # Some warp or other makes most frames look a little alike, so another framing must bring evidence of its own.
        if pairs["evidence"].mean() < -1 and abs(rest.best["warp"] - sure.best["warp"]).max() > 0.1:
            return None
        both = replace(sure.extended(rest.pairs), earlier=sure.earlier or rest.earlier)
        if gap < 0:
            return both if both.has_run else sure
        return both if both.has_run and both.run.frames > sure.run.frames + gap + 2 else None

    def extended(self, *more: NDArray) -> "Track":
        """Of two measurements of one thumbnail, the better counts."""
        pairs = np.concatenate([self.on_line, *more], dtype=PAIR)
        doubts = -pairs["gain"] - 0.5 * pairs["evidence"]
        order = np.lexsort((doubts, pairs["thumbnail"]))
        numbers = pairs["thumbnail"][order]
        kept = order[np.concatenate([[True], numbers[1:] != numbers[:-1]])]
        return replace(self, pairs=pairs.take(kept), guess=self.line)

    def stills_during(self, shot: range) -> list[int]:
        """The stored stills that the line passes through while its run is in this shot, the longest first."""
        frames = max(shot.start, self.run.start), min(shot.stop, self.run.end)
        first, last = sorted(self.line.thumbnail(frame) / THUMBNAIL_RATE for frame in frames)
        starts, ends = self.reference.still_spans.T
        shared = (np.minimum(last, ends) - np.maximum(first, starts)) * (frames[0] < frames[1])
        return sorted(np.flatnonzero(shared > 0.75).tolist(), key=lambda number: -shared[number])

    def explains(self, other: "Track") -> bool:
        """Whether its own pixels agree where and while another run lies, which leaves no room for an inset there."""
        pairs, (left, top, right, bottom) = self.run.pairs, other.box
        meanwhile = (pairs["frame"] > other.run.start - 2) & (pairs["frame"] < other.run.end + 2)
        pairs = pairs[meanwhile]
        if not len(pairs) or other.run.start < self.run.start - 2 or other.run.end > self.run.end + 2:
            return False
        x, y = cells_of(self.best["warp"])
        inside = (x >= left) & (x < right) & (y >= top) & (y < bottom)
        return bool(inside.any() and pairs["mask"][:, inside].mean() > 0.9 * 255)

    def continues(self, run: Run) -> bool:
        return self.earlier is not None and self.window.goes_on_from(self.earlier.query_end, run.start)


def _gains(pairs: NDArray, shots: NDArray) -> NDArray:
    """A clean copy stays clean. Further shots that fit worse, as the studio after an intro may, must prove more.

    `shots` numbers the shot of the query that each pair lies in.
    """
    gains, misfits = pairs["gain"], pairs["features"][:, AGREEING_MISFIT]
    if not len(clean := (gains > _CLEAN).nonzero()[0]):
        return gains
    first, last = sorted(shots[[clean[0], clean[-1]]].tolist())
    if not (further := (shots < first) | (shots > last)).any():
        return gains
    usual = sorted(misfits[clean[0] : clean[-1] + 1].tolist())
    doubt = np.interp(misfits - usual[len(usual) * 3 // 4], _WORSE, (0, _EXPECTED)) * further
    return gains - doubt * (_median(gains[clean]) - _CLEAN)


def _best_stretch(gains: NDArray, rewards: NDArray) -> tuple[int, int]:
    """From and to where (N,) gains have the largest sum, with the (2, N + 1) rewards for starting and stopping."""
    sums = np.concatenate([[0], gains.cumsum()])
    opening = (rewards[0] - sums)[:-1]
    stop = int((np.maximum.accumulate(opening) + (sums + rewards[1])[1:]).argmax()) + 1
    return int(opening[:stop].argmax()), stop


# For arrays as short as a track's, NumPy's `median` and `clip` spend most of their time on their arguments.
def _median(values: NDArray) -> NDArray:
    ordered = np.sort(values, 0)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _within(values: NDArray, low: float, high: float) -> NDArray:
    return np.minimum(np.maximum(values, low), high)


def fit_line(pairs: NDArray, guess: Line) -> tuple[Line, float]:
    """Robust least squares, and its chi squared for each pair. Where nothing moves, the guess stands."""
    numbers = pairs["thumbnail"].astype(float)
    errors = pairs["frame"] - guess.frame(numbers)
    most = pairs["evidence"] + 4
    odds = np.minimum(pairs["gain"], most).astype(float)
    weights, residuals = pairs["precision"] / (1 + np.exp(np.minimum(-odds, 20))) + 1e-6, 0.0
    for _ in range(2):
        own = weights / (1 + weights * residuals**2 / 4)
        middle, shift = own @ numbers / (total := own.sum()), own @ errors / (total + 0.05)
        apart = numbers - middle
        leverage = own @ np.square(apart)
        tilt = (own * apart) @ errors / (leverage + 0.05)
        residuals = errors - shift - tilt * apart
    misfit = float(own @ np.square(residuals) / max(np.count_nonzero(own > 0.1) - 2, 1))
    slope = guess.slope + min(max(tilt, -0.3 * abs(guess.slope)), 0.3 * abs(guess.slope))
    presets = math.copysign(UNIT_SLOPE, slope) / _PRESET_SPEEDS
    margins = _PRESET_MARGINS - np.square(presets - slope) * ((leverage + 0.5) / max(misfit, 1))
    slope = presets[best] if margins[best := margins.argmax()] > 0 else slope
    return Line(float(guess.frame(middle) + shift - slope * middle), float(slope)), misfit
