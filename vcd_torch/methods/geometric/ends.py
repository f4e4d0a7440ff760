"""Places the ends of a copy between thumbnails, on the query's own cuts."""

import math

from vcd_torch.methods.geometric.comparison import Comparison, likeness
from vcd_torch.methods.geometric.lines import Run


def find_ends(comparison: Comparison, run: Run) -> tuple[float, float]:
    """Where the copy begins and ends, in pictures of the query."""
    neighbours = comparison.query_products.diagonal(1), comparison.query_energy[1:], comparison.query_energy[:-1]
    jumps = (1 - likeness(*neighbours)).tolist()
    early, late = sorted((_end(comparison, run, run.first, -1, jumps), _end(comparison, run, run.last, 1, jumps)))
    return early, late


def _end(comparison: Comparison, run: Run, thumbnail: int, outward: int, jumps: list[float]) -> float:
    """The end that lies beyond `thumbnail`. `jumps[i]` is how much picture i + 1 differs from picture i."""
    base, count = comparison.pictures.start, len(comparison.pictures)
    direction = outward if run.slope > 0 else -outward
    inner = run.picture(thumbnail) - base
    outer = run.picture(thumbnail + outward) - base
    near = min(max(round(inner), 0), count - 1)

    # How well each picture resembles the last thumbnail that matched, or the next one.
    columns = [t - comparison.thumbnails.start for t in (thumbnail, thumbnail + outward) if t in comparison.thumbnails]
    own, *beyond = comparison.likeness[:, columns].T.tolist()

    def is_cut(gap: int) -> float:
        around = sorted(jumps[max(0, gap - 3) : gap] + jumps[gap + 1 : gap + 4]) or [0.0]
        return jumps[gap] - 2 * around[min(len(around) - 1, 3)] - 0.02

    best: tuple[float, float] | None = None
    for picture in range(near - direction, round(outer) + 2 * direction, direction):
        following = picture + direction
        if not 0 <= picture < count or not 0 <= following < count:
            continue
        gap = min(picture, following)
        if (strength := is_cut(gap)) <= 0:
            continue
        if own[following] > own[picture]:
            continue  # the cut leads into the copy, not out of it
        if beyond and beyond[0][following] > max(0.6 * own[near], beyond[0][picture] + 0.1):
            continue  # the reference has this cut too
        if best is None or strength > 2 * best[0]:
            best = strength, gap + 0.5
    if best:
        return base + best[1]

    # With no cut, the copy lasts until either video ends, or else fades somewhere on the way.
    if thumbnail + outward < 0:
        return base + inner
    if thumbnail + outward >= len(comparison.pair.thumbnails):
        return base + outer
    if not 0 <= base + round(outer) < len(comparison.pair.pictures):
        return math.copysign(len(comparison.pair.pictures) + 1, direction) if direction > 0 else 0.0
    return base + (inner + outer) / 2
