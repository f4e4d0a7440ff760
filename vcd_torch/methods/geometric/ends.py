"""Places the ends of a copy between thumbnails, on the query's own cuts."""

from typing import NamedTuple

from vcd_torch.methods.geometric.comparison import Comparison
from vcd_torch.methods.geometric.lines import Run

# A cut falls somewhere in the time between two pictures, or on the later one.
_CUT_LEAD = 0.3
_CLEAR_CUT = 0.25
_DOUBT_WITHOUT_CUT, _DOUBT_AT_END_OF_REFERENCE = 1.2, 0.8


class End(NamedTuple):
    picture: float
    on_cut: bool
    doubt: float = 0.0
    """The evidence that this end costs. Copies end at cuts; two takes of a scene just drift apart."""


def find_ends(comparison: Comparison, run: Run) -> list[End]:
    """Where the copy begins and ends in the query."""
    cuts = comparison.cuts.tolist()
    return sorted([_end(comparison, run, run.first, -1, cuts), _end(comparison, run, run.last, 1, cuts)])


def _end(comparison: Comparison, run: Run, thumbnail: int, outward: int, cuts: list[float]) -> End:
    """The end that lies between `thumbnail` and the next one outward."""
    base, count = comparison.pictures.start, len(comparison.pictures)
    direction = outward if run.slope > 0 else -outward
    inner, outer = run.picture(thumbnail) - base, run.picture(thumbnail + outward) - base
    near = min(max(round(inner), 0), count - 1)
    # How well each picture resembles the last thumbnail that matched, and the next one.
    columns = [t - comparison.thumbnails.start for t in (thumbnail, thumbnail + outward) if t in comparison.thumbnails]
    own, *beyond = comparison.likeness[:, columns].T.tolist()

    best_strength, best = 0.0, None
    for picture in range(near - direction, round(outer) + 2 * direction, direction):
        following = picture + direction
        if not 0 <= picture < count or (strength := cuts[max(picture, following)]) <= 2 * best_strength:
            continue
        if not 0 <= following < count:
            if best_strength < 0.1:
                return End(max(picture, following) + base, on_cut=False)
            break
        leads_into_the_copy = own[following] > max(own[picture] + 0.1, 0.5)
        reference_cuts_too = beyond and beyond[0][following] > max(0.6 * own[near], beyond[0][picture] + 0.1)
        if not (leads_into_the_copy or reference_cuts_too):
            best_strength, best = (
                strength,
                End(
                    max(picture, following) + base - _CUT_LEAD,
                    True,
                    _DOUBT_WITHOUT_CUT * max(0, 1 - strength / _CLEAR_CUT),
                ),
            )
    if best:
        return best
    # With no cut, the copy lasts until the reference ends, or else fades somewhere on the way.
    if 0 <= thumbnail + outward < len(comparison.pair.thumbnails):
        return End(base + (inner + outer) / 2, False, _DOUBT_WITHOUT_CUT)
    return End(base + outer, False, _DOUBT_AT_END_OF_REFERENCE)
