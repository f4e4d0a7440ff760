"""The fine stage: tests a candidate on pixels, and follows it as far as the copy goes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from vcd_torch.methods.geometric.candidates import Candidate
from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.ends import End, find_ends
from vcd_torch.methods.geometric.evidence import step_evidence
from vcd_torch.methods.geometric.judging import run_evidence
from vcd_torch.methods.geometric.lines import UNIT_SLOPE, Run, follow, polish, search_lines
from vcd_torch.methods.geometric.masks import agreement, copied_part, near_points, uncovered
from vcd_torch.methods.geometric.moving import track
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.warps import Warp, is_plausible, whole_frame_near

_LEAST_AREA = 24
_FAINT = 4.5
_ALIKE = 0.6
_LEAST_TRACKED_AREA = 100
_PIECE = 14
_CLEAN_LIKENESS, _CLEAN_STEP = 0.88, 1.1
_WORTH_FOLLOWING, _PROMISING = 0.0, 2.0


@dataclass(frozen=True)
class Fit:
    """A run, and the comparison in which it was found."""

    comparison: Comparison
    run: Run

    @cached_property
    def likeness(self) -> float:
        return float(self.run.read(self.comparison).likeness.mean())

    @cached_property
    def evidence(self) -> float:
        return run_evidence(self.comparison, self.run)

    @cached_property
    def ends(self) -> list[End]:
        return find_ends(self.comparison, self.run)

    @property
    def is_clean(self) -> bool:
        """Whether it leaves nothing for a mask or a moving warp to explain."""
        return self.likeness > _CLEAN_LIKENESS and self.evidence > _CLEAN_STEP * max(len(self.run) - 1, 2)


class Trail(NamedTuple):
    """What the next window needs to know of a copy that has not ended. The run is in that window's pictures."""

    run: Run
    warp: Warp
    mask: Tensor | None
    evidence: float


def verify(pair: Pair, candidate: Candidate, around: float, pictures: range, thumbnails: range) -> Fit | None:
    """The best run near the picture `around`, or `None` if the videos do not even look alike there.

    The plain explanation is tried first; a mask or a moving warp is used only where it explains clearly more.
    """

    def settle(warp: Warp, mask: Tensor | None) -> Fit | None:
        return _settle(Comparison(pair, pictures, thumbnails, warp, mask), around, faint)

    faint = candidate.strength < _FAINT
    plain = Comparison(pair, pictures, thumbnails, Warp(candidate.warp[None]))
    fit = _settle(plain, around, faint)
    if not (fit and fit.likeness > _ALIKE):
        mask = uncovered(plain.warped, plain.stored)
        fit = _better(fit, settle(plain.warp, mask) if (mask * plain.visible).sum() < 0.9 * plain.area else None)
    if not (fit and fit.likeness > _ALIKE):
        focused = settle(plain.warp, near_points(candidate.points, candidate.weights, pair.shape))
        fit = _better(fit, focused and (_remasked(focused, around) or focused))
    # In a fast pan, points match the frames next to the true one and misplace the copy. Most copies fill the frame.
    if (not fit or fit.evidence < _PROMISING) and not faint and (whole := whole_frame_near(candidate.warp)) is not None:
        fit = _better(fit, settle(Warp(whole[None]), None))
    if not fit:
        return None
    # For the same reason, a copy that seems merely shifted may not be.
    if (whole := whole_frame_near(fit.comparison.warp.typical, most_scaling=0.04)) is not None:
        fit = _better(settle(Warp(whole[None]), None), fit) or fit
    if not fit.is_clean:
        fit = _better(fit, _remasked(fit, around)) or fit
    fixed = _extended(fit) if fit.evidence > _WORTH_FOLLOWING else fit
    if fixed.is_clean and not any(end.doubt for end in fixed.ends):
        return fixed
    moving = _tracked(fit) if fit.comparison.area > _LEAST_TRACKED_AREA and fit.likeness > 0.5 else None
    return moving if moving and moving.evidence > max(fit.evidence * 1.3 + 0.5, fixed.evidence) else fixed


def _better(first: Fit | None, second: Fit | None) -> Fit | None:
    if not first or not second:
        return first or second
    return second if second.run.total > first.run.total + 0.3 else first


def _settle(comparison: Comparison, around: float, faint: bool = False) -> Fit | None:
    """Find the line and refine the warp in turn. Most `faint` candidates are chance, so they must promise at once."""
    if comparison.area < _LEAST_AREA or comparison.likeness.max() < 0.3:
        return None
    run = search_lines(comparison, around)
    if faint:
        readings = run.read(comparison)
        if step_evidence(readings).sum() < 0.5 and (comparison.mask is not None or readings.likeness.mean() < 0.7):
            return None
    for _ in range(2):
        before = run.total
        warp, _, _ = register(comparison.pair, run, comparison.warp, comparison.mask, 3)
        if not is_plausible(warp.typical):
            return None
        comparison = Comparison(comparison.pair, comparison.pictures, comparison.thumbnails, warp, comparison.mask)
        run = search_lines(comparison, around)
        if run.total < 1.3 * before or run.total > 12:
            break
    fit = Fit(comparison, polish(comparison, run))
    return fit if comparison.area >= _LEAST_AREA and run.total > -1 and fit.likeness > 0.35 else None


def _remasked(fit: Fit, around: float) -> Fit | None:
    """The same search without the parts of the frame that disagree along the run, if there are any."""
    old = fit.comparison
    mask = copied_part(agreement(old, fit.run).correlation)
    if (mask * old.visible).sum() > 0.95 * old.visible.sum() and old.mask is None:
        return None
    return _settle(Comparison(old.pair, old.pictures, old.thumbnails, old.warp, mask), around)


def _tracked(fit: Fit) -> Fit | None:
    old, run = fit.comparison, fit.run
    # A moving picture can pass for a change of speed, so the usual speed gets its own try.
    middle = (run.first + run.last) // 2
    usual = Run(run.picture(middle) - UNIT_SLOPE * middle, UNIT_SLOPE, middle, middle)
    fits = [track_from(old, start) for start in ([usual] if abs(run.slope / UNIT_SLOPE - 1) < 0.1 else [usual, run])]
    return max(filter(None, fits), key=lambda fit: fit.evidence, default=None)


def track_from(start: Comparison, run: Run) -> Fit | None:
    if not (tracked := track(start, run)):
        return None
    comparison = Comparison(start.pair, start.pictures, start.thumbnails, tracked[0], start.mask)
    if comparison.area < _LEAST_AREA:
        return None
    return Fit(comparison, follow(comparison, polish(comparison, tracked[1]), 0))


def continued(fit: Fit, outward: int) -> Fit | None:
    """The next piece of a copy whose warp moves, beyond the first (-1) or the last (1) thumbnail of this one."""
    old, run = fit.comparison, fit.run
    edge = run.last - 1 if outward > 0 else run.first + 1
    ahead = run.over(*sorted((edge, edge + outward * _PIECE)))
    warp = Warp(old.warp.at(old.warp.matrices.new_tensor([run.picture(edge)])))
    piece = track_from(Comparison(old.pair, *_surroundings(old.pair, ahead, 2), warp, old.mask), run.over(edge, edge))
    if not piece:
        return None
    gained = piece.run.last - run.last if outward > 0 else run.first - piece.run.first
    return piece if gained > 0 else None


def resumed(pair: Pair, trail: Trail) -> Fit | None:
    low, high = sorted(trail.run.thumbnail(picture) for picture in (0, len(pair.pictures) - 1))
    run = trail.run.over(max(trail.run.first, math.ceil(low)), min(trail.run.last, math.floor(high)))
    if run.last < run.first:
        return None
    return _extended(Fit(Comparison(pair, *_surroundings(pair, run, len(pair.pictures)), trail.warp, trail.mask), run))


def _extended(fit: Fit) -> Fit:
    """The run followed beyond the stretches that were compared so far, and on to the cuts that end it."""
    comparison, run, pair = fit.comparison, fit.run, fit.comparison.pair
    run = polish(comparison, follow(comparison, run, 1))
    for _ in range(6):
        needed, held = _surroundings(pair, run, 3), (comparison.pictures, comparison.thumbnails)
        if all(has.start <= needs.start and needs.stop <= has.stop for has, needs in zip(held, needed, strict=True)):
            break
        warp, _, _ = register(pair, run, comparison.warp, comparison.mask, 1)
        comparison = Comparison(pair, *_surroundings(pair, run, max(4 * len(run), 16)), warp, comparison.mask)
        run = polish(comparison, follow(comparison, run, 2))
    return Fit(comparison, follow(comparison, run, 0))


def _surroundings(pair: Pair, run: Run, margin: int) -> tuple[range, range]:
    """The pictures and thumbnails of a run, and of `margin` thumbnails more at each end."""
    low, high = sorted((run.picture(run.first - margin), run.picture(run.last + margin)))
    pictures = within(low, high, len(pair.pictures))
    first, last = sorted((run.thumbnail(pictures.start), run.thumbnail(pictures.stop)))
    return pictures, within(min(first, run.first) - 1, max(last, run.last) + 1, len(pair.thumbnails))


def within(low: float, high: float, count: int) -> range:
    return range(min(max(0, math.floor(low)), count - 1), max(min(count, math.ceil(high) + 1), 1))
