"""Turns links from later stretches to earlier ones into groups of airings.

Each linked moment is traced back to its first showing. There, the ends of all that leads to it cut the footage into
parts, so that two adverts which once ran together come apart. Parts that belong together are then joined again.
All recordings lie on one time axis, in seconds.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

# Ends that lie this close are the same end.
_TOLERANCE = 0.5
_SHORTEST = 1.0
# A part up to this long that only ever adjoins a longer one is its head or tail, which some airings lack.
_LONGEST_TAIL = 4.0
# How many other parts may lie within one thing, between two of its own.
_MOST_WITHIN = 4

Span = tuple[float, float]
Group = list[Span]
"""In order of time."""


class Link(NamedTuple):
    start: float
    end: float
    first: float
    last: float
    """The earlier moments that its start and its end show."""

    def earlier(self, moment: float) -> float:
        return self.first + (self.last - self.first) * (moment - self.start) / (self.end - self.start)

    def later(self, moment: float) -> float:
        return self.start + (self.end - self.start) * (moment - self.first) / (self.last - self.first)


def group_airings(links: Iterable[Link]) -> list[Group]:
    groups = _parts(_traced(links))
    while len(joined := _with_neighbours(groups)) < len(groups):
        groups = joined
    return sorted(group for group in _around_excerpts(groups) if length_of(group) >= _SHORTEST)


def length_of(group: Group) -> float:
    return median(end - start for start, end in group)


def _traced(links: Iterable[Link]) -> list[Link]:
    """Links that do not overlap, each of which leads to a first showing."""
    traced: list[Link] = []
    for link in sorted(links, key=lambda link: (link.start, -link.end)):
        start = max(link.start, traced[-1].end if traced else -math.inf)
        while link.end - start > _TOLERANCE:
            # A loop shows itself, so it is traced one lap at a time.
            lap = link.later(start) if link.first < link.last else link.end
            end = lap if start + _TOLERANCE < lap < link.end - _TOLERANCE else link.end
            traced += list(_through(Link(start, end, link.earlier(start), link.earlier(end)), traced))
            start = end
    return traced


def _through(link: Link, traced: list[Link]) -> Iterator[Link]:
    """In pieces, for each of the earlier links that it leads into, and for what lies between those."""
    low, high = sorted(link[2:])
    met = traced[bisect_right(traced, low, key=lambda one: one.end) : bisect_left(traced, (high,))]
    cuts = [link.start]
    for cut in sorted(link.later(end) for one in met for end in one[:2]):
        if cuts[-1] + _TOLERANCE < cut < link.end - _TOLERANCE:
            cuts.append(cut)
    for start, end in pairwise([*cuts, link.end]):
        first, last = link.earlier(start), link.earlier(end)
        if onward := next((one for one in met if one.start <= (first + last) / 2 < one.end), None):
            first, last = onward.earlier(first), onward.earlier(last)
        yield Link(start, end, first, last)


def _parts(traced: list[Link]) -> list[Group]:
    clusters: list[list[float]] = []
    for end in sorted(end for link in traced for end in link[2:]):
        if not clusters or end - clusters[-1][len(clusters[-1]) // 2] > _TOLERANCE:
            clusters.append([])
        clusters[-1].append(end)
    cuts, lowest = [*map(median, clusters)], [cluster[0] for cluster in clusters]
    groups: dict[int, Group] = {}
    for link in traced:
        for at in range(*sorted(bisect_right(lowest, end) - 1 for end in link[2:])):
            ends = link.later(cuts[at]), link.later(cuts[at + 1])
            groups.setdefault(at, [(cuts[at], cuts[at + 1])]).append((min(ends), max(ends)))
    return list(groups.values())


def _in_order(groups: list[Group]) -> tuple[list[Span], list[int], dict[int, list[int]]]:
    """All airings, the group of each, and the places of each group's airings among all."""
    airings = sorted((span, number) for number, group in enumerate(groups) for span in group)
    places = defaultdict(list)
    for place, (_, number) in enumerate(airings):
        places[number].append(place)
    return [span for span, _ in airings], [number for _, number in airings], places


def _touch(spans: list[Span], one: int, other: int) -> bool:
    before, after = sorted((one, other))
    return before >= 0 and after < len(spans) and spans[after][0] - spans[before][1] < 2 * _TOLERANCE


def _with_neighbours(groups: list[Group]) -> list[Group]:
    """Joins a part to the one that it always adjoins. Each is joined to one at most."""
    spans, owners, places = _in_order(groups)
    lengths, changed, gone = [*map(length_of, groups)], set[int](), set[int]()
    for number in sorted(places, key=lengths.__getitem__):
        for side in (-1, 1):
            beside = {owners[at + side] if _touch(spans, at, at + side) else number for at in places[number]}
            if (other := beside.pop()) == number or beside or not changed.isdisjoint((number, other)):
                continue
            if len(groups[other]) == len(groups[number]) or lengths[number] < min(_LONGEST_TAIL, lengths[other] / 2):
                # A moment that few airings share is chance, such as the black before whatever came next.
                is_chance = lengths[number] < _SHORTEST and 2 * len(groups[number]) <= len(groups[other])
                for at in () if is_chance else places[number]:
                    spans[at + side] = _spanning([spans[at], spans[at + side]])
                changed |= {number, other}
                gone.add(number)
    return [[spans[at] for at in own] for number, own in places.items() if number not in gone]


def _around_excerpts(groups: list[Group]) -> Iterator[Group]:
    """Joins the parts of a thing across an excerpt that is also shown alone, or that was missed in some airing."""
    spans, owners, places = _in_order(groups)
    wholes, within = {number: [number] for number in places}, Counter[int]()
    for number, own in places.items():
        for other in owners[own[0] + 1 : own[0] + _MOST_WITHIN + 2]:
            if other == number or len(places[other]) != len(own) or wholes[other] != [other]:
                continue
            pairs = list(zip(own, places[other], strict=True))
            distances = [spans[last][1] - spans[first][0] for first, last in pairs]
            filled = [pair for pair in pairs if all(_touch(spans, at, at + 1) for at in range(*pair))]
            contents = {tuple(owners[first + 1 : last]) for first, last in filled}
            if max(distances) - min(distances) < _TOLERANCE and len(contents) == 1 and 2 * len(filled) > len(pairs):
                wholes[other] = wholes[number]
                wholes[number].append(other)
                within.update(owner for first, last in pairs for owner in owners[first + 1 : last])
                break
    for number, whole in wholes.items():
        if whole[0] == number and within[number] < len(places[number]):
            yield [_spanning(parts) for parts in zip(*(groups[part] for part in whole), strict=True)]


def _spanning(spans: Iterable[Span]) -> Span:
    starts, ends = zip(*spans, strict=True)
    return min(starts), max(ends)
