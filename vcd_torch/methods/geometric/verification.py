"""The fine stage: tests a candidate on pixels, and follows it as far as the copy goes."""

import math
from dataclasses import dataclass

import torch

from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.ends import find_ends
from vcd_torch.methods.geometric.evidence import step_evidence, change_correlation
from vcd_torch.methods.geometric.lines import Run, follow, polish, search_lines
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.settings import QUERY_RATE
from vcd_torch.methods.geometric.warps import Warp, is_plausible

_REACH = 4 * QUERY_RATE


@dataclass(frozen=True)
class Copy:
    run: Run
    warp: Warp
    start: float
    end: float
    """In pictures of the window."""
    evidence: float
    likeness: float
    debug: object = None


def verify(pair: Pair, warp: Warp, around: float, thumbnails: range) -> Copy | None:
    pictures = _within(around - _REACH, around + _REACH, len(pair.pictures))
    comparison = Comparison(pair, pictures, thumbnails, warp)
    if comparison.area < 20 or comparison.likeness.max() < 0.3:
        return None
    run = search_lines(comparison, around)
    for _ in range(2):
        before = run.total
        warp = register(pair, run, warp, None, 3)
        if not is_plausible(warp.typical):
            return None
        comparison = Comparison(pair, pictures, thumbnails, warp)
        run = search_lines(comparison, around)
        if run.total < 1.3 * before or run.total > 12:
            break
    if run.total < 0.5:
        return None
    run = polish(comparison, run)

    while (wider := _widened(comparison, run)) is not None:
        comparison = Comparison(pair, *wider, register(pair, run, comparison.warp, None, 1))
        run = polish(comparison, follow(comparison, run, 2))
    readings = run.read(comparison)
    return Copy(
        run,
        comparison.warp,
        *find_ends(comparison, run),
        float(step_evidence(readings).sum()),
        float(readings.likeness.mean()),
        (readings, change_correlation(readings), float(comparison.area)),
    )


def _widened(comparison: Comparison, run: Run) -> tuple[range, range] | None:
    """Larger stretches to compare, if the run comes close to an edge of these."""
    pair = comparison.pair

    def around(margin: float) -> tuple[range, range]:
        first, last = run.first - margin, run.last + margin
        low, high = sorted((run.picture(first), run.picture(last)))
        pictures = _within(low - 2, high + 2, len(pair.pictures))
        first, last = sorted((run.thumbnail(pictures.start), run.thumbnail(pictures.stop)))
        return pictures, _within(
            max(first, run.first - margin) - 1, min(last, run.last + margin) + 1, len(pair.thumbnails)
        )

    held = comparison.pictures, comparison.thumbnails
    if all(has.start <= needs.start and needs.stop <= has.stop for has, needs in zip(held, around(2), strict=True)):
        return None
    return around(max(4 * len(run), 16))


def _within(low: float, high: float, count: int) -> range:
    return range(max(0, math.floor(low)), min(count, math.ceil(high) + 1))
