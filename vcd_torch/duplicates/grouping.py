"""Chooses the file to keep in each set of copies. Being a copy is never inferred through a third file."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from vcd_torch.duplicates.pairs import Couple, Lead
from vcd_torch.duplicates.verdict import Side, Verdict, can_replace
from vcd_torch.results import Group

Node = TypeVar("Node", bound=Hashable)
Verdicts = Mapping[Couple, Verdict | None]
Reason = Callable[[Side, Side], str | None]


def next_pairs(leads: Mapping[Couple, Lead], verdicts: Verdicts, groups: list[Group]) -> list[tuple[str, str]]:
    """The queries and references to inspect next. Few at a time, since each verdict may make others needless."""
    keeper, pairs, taken = keepers(groups), {}, set()
    for couple in sorted(
        leads, key=lambda couple: (not leads[couple].matches, len(couple & keeper.keys()), sorted(couple))
    ):
        query, reference = leads[couple].ids
        ends = keeper.get(query, query), keeper.get(reference, reference)
        if ends[0] == ends[1] or Couple(ends) in verdicts or Couple(ends) in taken:
            continue
        if couple in verdicts:
            if verdicts[couple] is None:
                continue
            query, reference = ends  # two lesser copies may each lack something that the kept files have
        if query not in pairs:
            pairs[query] = reference
            taken.add(Couple(ends))
    return list(pairs.items())


def keepers(groups: Iterable[Group]) -> dict[str, str]:
    return {copy: group.keep for group in groups for copy in group.duplicates}


def form_groups(verdicts: Verdicts, why_keep: Reason) -> tuple[list[Group], list[tuple[str, str]]]:
    """The groups, and the pairs of a likely keeper and a copy that must be inspected before they are final."""
    better: dict[str, dict[str, tuple[float, str]]] = defaultdict(dict)
    for verdict in filter(None, verdicts.values()):
        for kept, other in ((verdict.reference, verdict.query), (verdict.query, verdict.reference)):
            if reason := why_keep(kept, other):
                better[other.video.id][kept.video.id] = kept.detail.steepness / other.detail.steepness, reason

    groups, missing = [], []
    for component in connected((copy, kept) for copy in better for kept in better[copy]):
        remaining = set(component)
        while len(remaining) > 1:
            keeper = _best(remaining, better)
            remaining.remove(keeper)
            if unknown := [(keeper, other) for other in sorted(remaining) if Couple((keeper, other)) not in verdicts]:
                missing += unknown
                break
            reasons = {}
            for copy in sorted(remaining):
                if keeper in better.get(copy, ()):
                    reasons[copy] = better[copy][keeper][1]
                # Slight preferences can run in a circle, which must not split a group.
                elif (direct := verdicts[Couple((keeper, copy))]) and _are_alike(direct, keeper, why_keep):
                    reasons[copy] = "the same quality"
            remaining -= reasons.keys()
            if reasons:
                groups.append(Group(keeper, list(reasons), reasons))
    return groups, missing


def _are_alike(verdict: Verdict, keeper: str, why_keep: Reason) -> bool:
    kept, other = verdict.seen_from(keeper)
    return why_keep(other, kept) is not None and can_replace(kept, other)


def _best(videos: set[str], better: Mapping[str, Mapping[str, tuple[float, str]]]) -> str:
    path = [min(videos)]
    while steps := {
        video: gain for video, gain in better.get(path[-1], {}).items() if video in videos and video not in path
    }:
        path.append(max(sorted(steps), key=steps.__getitem__))
    return path[-1]


def connected(links: Iterable[tuple[Node, Node]]) -> list[list[Node]]:
    """The sets of nodes that links join."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    components = []
    while neighbours:
        component, waiting = [], [next(iter(neighbours))]
        while waiting:
            if (node := waiting.pop()) in neighbours:
                component.append(node)
                waiting += neighbours.pop(node)
        components.append(component)
    return components
