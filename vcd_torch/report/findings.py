"""What `dedup` found, as the page's data: each file of a finding leads to the matches that bear it out."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from vcd_torch.report.text import shown
from vcd_torch.results import Duplicates, Group, Match, Relation, SharedPart

_MOST_EVIDENCE = 6


def describe_findings(result: Duplicates, numbers: Mapping[str, int]) -> dict[str, Any]:
    """Videos are given by their `numbers`, and matches by their place in the result."""
    involving: dict[str, list[tuple[int, str, float, float]]] = defaultdict(list)
    for number, match in sorted(enumerate(result.matches), key=lambda entry: -_seconds(entry[1])):
        involving[match.query_id].append((number, match.ref_id, match.query_start, match.query_end))
        involving[match.ref_id].append((number, match.query_id, match.ref_start, match.ref_end))

    def evidence(video: str, others: Collection[str], start: float = 0.0, end: float = float("inf")) -> list[int]:
        """The matches between this stretch of the video and the others, longest first."""
        found = (n for n, other, low, high in involving[video] if other in others and low < end and high > start)
        return list(dict.fromkeys(found))[:_MOST_EVIDENCE]

    # A file may have been matched through a duplicate of the one that a finding names.
    groups = [{group.keep, *group.duplicates, *group.versions} for group in result.groups]
    twins = {name: names for names in groups for name in names}

    def between(video: str, other: str) -> list[int]:
        return evidence(video, [other]) or evidence(video, twins.get(other, ()))

    def describe_group(group: Group) -> dict[str, Any]:
        def files(reasons: Mapping[str, str]) -> list[dict[str, Any]]:
            return [
                {"video": numbers[name], "reason": shown(reason), "evidence": between(name, group.keep)}
                for name, reason in reasons.items()
            ]

        return {
            "keep": numbers[group.keep],
            "duplicates": files({name: group.reasons.get(name, "") for name in group.duplicates}),
            "versions": files(group.versions),
            "freed": group.freed,
        }

    def describe_relation(relation: Relation) -> dict[str, Any]:
        return vars(relation) | {
            "video": numbers[relation.video],
            "source": numbers[relation.source],
            "detail": shown(relation.detail),
            "evidence": between(relation.video, relation.source),
        }

    def describe_part(part: SharedPart) -> dict[str, Any]:
        members = {twin for name, _, _ in part.appearances for twin in twins.get(name, [name])}
        appearances = [
            {"video": numbers[name], "start": start, "end": end, "evidence": evidence(name, members, start, end)[:1]}
            for name, start, end in part.appearances
        ]
        return {"kind": part.kind, "appearances": appearances}

    return {
        "groups": [*map(describe_group, result.groups)],
        "contained": [*map(describe_relation, result.contained)],
        "derived": [*map(describe_relation, result.derived)],
        "shared": [*map(describe_part, result.shared)],
        "leaks": len(result.leaks),
        "leaksThatStay": len(result.leaks_that_stay),
    }


def _seconds(match: Match) -> float:
    return match.query_end - match.query_start
