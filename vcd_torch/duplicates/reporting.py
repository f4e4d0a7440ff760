"""Turns what is known of the pairs into the findings of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vcd_torch.duplicates.grouping import keepers
from vcd_torch.duplicates.identical import is_link
from vcd_torch.duplicates.pairs import Couple, Pairs, with_query
from vcd_torch.duplicates.relations import relate, shared_parts
from vcd_torch.results import Duplicates, Group, Match, Problem
from vcd_torch.sources.inputs import Input


def add_relations(result: Duplicates, pairs: Pairs, groups: Sequence[Group], every_pair: bool) -> None:
    """Unless `every_pair`, one pair stands for all between two groups: that of their kept files where possible."""
    keeper, shared, seen = keepers(groups), [], set()
    # A pair that only an inspection has matched.
    inspected = {couple: verdict.matches for couple, verdict in pairs.verdicts.items() if verdict}
    matches, wanted = inspected | pairs.matches, inspected | pairs.wanted

    def order(couple: Couple) -> tuple[bool, int, list[str]]:
        return couple not in pairs.verdicts, len(couple & keeper.keys()), sorted(couple)

    for couple in sorted(matches, key=order):
        if len(ends := Couple(keeper.get(video, video) for video in couple)) < 2:
            continue
        if (related := relate(matches[couple], pairs.verdicts.get(couple))) is None:
            shared += wanted[couple]
        elif every_pair or ends not in seen:
            seen.add(ends)
            kind, relation = related
            getattr(result, kind).append(relation)
            result.matches += wanted[couple]
    result.shared = shared_parts(shared, result.videos)
    result.matches += shared


def add_groups(
    result: Duplicates, pairs: Pairs, groups: Sequence[Group], twins: Mapping[str, str], inputs: Mapping[str, Input]
) -> None:
    """`twins` were not compared: each takes after the file that has the same bytes."""
    reasons, keeper, evidence = {group.keep: dict(group.reasons) for group in groups}, keepers(groups), {}
    for copy, kept in keeper.items():
        verdict = pairs.verdicts[Couple((copy, kept))]
        assert verdict
        evidence[copy] = with_query(verdict.matches, copy)

    failures = {problem.path: problem.reason for problem in result.skipped}
    for twin, original in twins.items():
        if original not in result.videos:
            if original in failures and twin not in failures:
                result.skipped.append(Problem(twin, failures[original]))
            continue
        video = result.videos[twin] = result.videos[original]._replace(id=twin, location=inputs[twin].location)
        own = reasons.setdefault(keeper.get(original, original), {})
        own[twin] = own.get(original, "the same bytes")
        matches = evidence.get(original) or [Match.of_whole(video, result.videos[original])]
        evidence[twin] = [replace(match, query_id=twin) for match in matches]

    for kept, own in sorted(reasons.items()):
        # Whoever deletes the duplicates must not be left with a link to one of them, or to nothing.
        name = inputs[kept].location if is_link(inputs[kept]) else kept
        result.videos.setdefault(name, result.videos[kept]._replace(id=name))
        result.groups.append(Group(name, sorted(own), dict(sorted(own.items()))))
        result.matches += [replace(match, ref_id=name) for copy in own for match in evidence[copy]]
