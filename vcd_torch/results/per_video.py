"""The findings of dedup as one row for each video, to join on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from vcd_torch.results.duplicates import Duplicates

_UNIQUE = "unique", "", ""


class VideoRow(NamedTuple):
    video: str
    removable: bool
    relation: str
    other: str
    detail: str
    leak: bool


def per_video(result: "Duplicates") -> list[VideoRow]:
    leaks, given, best = set(result.leaks), set(result.inputs), dict[str, tuple[str, str, str]]()
    for video, relation, other, detail in _findings(result):
        # What says most about a leak is a finding with the other side.
        tells_more = video in leaks and video in best and best[video][0] != "duplicate" and best[video][1] in given
        if video not in best or (tells_more and other and other not in given):
            best[video] = relation, other, detail
    damage = {problem.path: f"damaged: {problem.reason}" for problem in result.damaged}
    rows = []
    for video in result.inputs:
        relation, other, detail = best.get(video, ("listed", "", "it is on both sides") if video in leaks else _UNIQUE)
        detail = "; ".join(filter(None, (detail, damage.get(video))))
        rows.append(VideoRow(video, relation == "duplicate", relation, other, detail, video in leaks))
    return rows


def _findings(result: "Duplicates") -> Iterator[tuple[str, str, str, str]]:
    """The weightiest first."""
    groups = result.groups
    yield from ((video, "duplicate", group.keep, why) for group in groups for video, why in group.reasons.items())
    yield from ((problem.path, "unreadable", "", problem.reason) for problem in result.skipped)
    yield from ((video, "version", group.keep, why) for group in groups for video, why in group.versions.items())
    relations = {("contained", "contains"): result.contained, ("derived", "source"): result.derived}
    for (kind, _), own in relations.items():
        yield from ((one.video, kind, one.source, one.detail) for one in own)
    yield from ((group.keep, "kept", [*group.duplicates, *group.versions][0], "") for group in groups)
    for (_, kind), own in relations.items():
        yield from ((one.source, kind, one.video, one.detail) for one in own)
    given = set(result.inputs)
    for kind in ("shared", "sound"):
        for number, part in enumerate(getattr(result, kind), 1):
            others = sorted(dict.fromkeys(seen.video for seen in part.appearances), key=given.__contains__)[:2]
            for video, start, end in part.appearances:
                other = others[-1] if others[0] == video else others[0]
                yield video, kind, other, f"{part.kind} {number}, from {start:.1f} to {end:.1f} s"
    yield from ((one.video, "scene", one.source, one.detail) for one in result.scenes)
