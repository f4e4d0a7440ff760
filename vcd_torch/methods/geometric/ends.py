"""Places the ends of a copy between thumbnails, on the query's own cuts."""

from typing import NamedTuple

from vcd_torch.methods.geometric.comparison import Comparison
from vcd_torch.methods.geometric.lines import Run

# A cut falls somewhere in the time between two pictures, or on the later one.
_CUT_LEAD = 0.3
_CLEAR_CUT, _SURE_CUT = 0.25, 0.6
_DOUBT_WITHOUT_CUT, _DOUBT_AT_END_OF_REFERENCE = 1.2, 0.8


class End(NamedTuple):
    picture: float
    on_cut: bool
    doubt: float = 0.0
    """The evidence that this end costs. Copies end at cuts; two takes of a scene just drift apart."""


def find_ends(comparison: Comparison, run: Run) -> list[End]:
    """Where the copy begins and ends in the query."""
    return sorted([_end(comparison, run, run.first, -1), _end(comparison, run, run.last, 1)])


def _end(comparison: Comparison, run: Run, thumbnail: int, outward: int) -> End:
    """The end that lies between `thumbnail` and the next one outward."""
    base, count = comparison.pictures.start, len(comparison.pictures)
    direction = outward if run.slope > 0 else -outward
    cuts = comparison.cuts[int(direction < 0)].tolist()
    inner, outer = run.picture(thumbnail) - base, run.picture(thumbnail + outward) - base
    near = min(max(round(inner), 0), count - 1)
    # How well each picture resembles the last thumbnail that matched, and the next one.
    columns = [t - comparison.thumbnails.start for t in (thumbnail, thumbnail + outward) if t in comparison.thumbnails]
    own, *beyond = comparison.likeness[:, columns].T.tolist()

    best_strength, best = 0.0, None
    for picture in range(near - direction, round(outer) + 2 * direction, direction):
        following = picture + direction
        if not 0 <= picture < count or not (cut := cuts[max(picture, following)]):
            continue
        if not 0 <= following < count:
            return best if best and best_strength > _SURE_CUT else End(base + max(picture, following), on_cut=False)
        strength = cut + max(0, own[picture] - own[following])
        leads_into_the_copy = own[following] > max(own[picture] + 0.1, 0.5)
        further = (following, *range(following, min(max(round(outer) + direction, -1), count), direction))
        goes_on = beyond and max(beyond[0][at] for at in further) > max(0.6 * own[near], beyond[0][picture] + 0.1)
        if strength > 1.3 * best_strength and not (leads_into_the_copy or goes_on):
            doubt = _DOUBT_WITHOUT_CUT * max(0, 1 - cut / _CLEAR_CUT)
            best_strength, best = strength, End(base + max(picture, following) - _CUT_LEAD, True, doubt)
    if best:
        return best
    # With no cut, the copy lasts until the reference ends, or else fades somewhere on the way.
    if 0 <= thumbnail + outward < len(comparison.pair.thumbnails):
        return End(base + (inner + outer) / 2, False, _DOUBT_WITHOUT_CUT)
    return End(base + outer, False, _DOUBT_AT_END_OF_REFERENCE)
