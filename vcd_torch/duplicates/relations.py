"""Names what two videos are to each other when neither is a mere copy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from statistics import median
from typing import Literal

from vcd_torch.duplicates.grouping import connected
from vcd_torch.duplicates.verdict import SAME_STILL_LENGTH, Verdict, advantage, covers, is_host
from vcd_torch.results import Appearance, Match, Relation, SharedPart, Video, summarise

Kind = Literal["contained", "derived"]

_WHOLE = 0.9
# In seconds from either end of a video.
_AT_THE_EDGE = 1.0


def needs_inspecting(matches: Sequence[Match], shown_seconds: Callable[[str], float]) -> bool:
    """Whether the two could be the same video, or one an inset in the other. Blank seconds do not count."""
    (pair,) = summarise(matches)
    spans = (pair.query_seconds, pair.query_id), (pair.ref_seconds, pair.ref_id)
    least, most = sorted(seconds / max(shown_seconds(video), 0.5) for seconds, video in spans)
    if len(matches) == 1 and not matches[0].timing_determined:
        # Songs share a cover picture. Only the same length as well makes them the same video.
        return (
            least > _WHOLE
            and abs(pair.query_seconds / pair.query_coverage - pair.ref_seconds / pair.ref_coverage) < SAME_STILL_LENGTH
        )
    smaller, larger = sorted((matches[0].query_region.area, matches[0].ref_region.area))
    return (least > 0.4 and most > 0.7) or (most > 0.3 and smaller < 0.7 * larger)


def relate(matches: Sequence[Match], verdict: Verdict | None) -> tuple[Kind, Relation] | None:
    """`None` for videos that only share a part."""
    (pair,) = summarise(matches)
    coverage = {pair.query_id: pair.query_coverage, pair.ref_id: pair.ref_coverage}
    clip = max(coverage, key=coverage.__getitem__)
    if verdict is None:
        if coverage[clip] < _WHOLE or not any(match.timing_determined for match in matches):
            return None
        if min(coverage.values()) > _WHOLE:
            return "derived", _relation(pair.query_id, matches, ", ".join(matches[0].edits()) or "edited")
        return "contained", _relation(clip, matches, _edits(clip, matches))

    sides = verdict.query, verdict.reference
    whole = max(min(coverage[side.video.id], 1 - side.extra_seconds / side.video.duration) for side in sides) > _WHOLE
    for side, other in (sides, sides[::-1]):
        if is_host(side, other):
            return "derived", _relation(side.video.id, matches, f"shows it in {side.area:.0%} of the frame")
    for side, other in (verdict.seen_from(clip), verdict.seen_from(clip)[::-1]):
        if covers(other, side):
            detail = advantage(side, other) or _edits(side.video.id, matches)
            return "contained", _relation(side.video.id, matches, detail)
    if not whole:
        return None
    if seconds := max(side.added_seconds for side in sides):
        # Captions and pasted pictures bring edges with them.
        altered = max(sides, key=lambda side: side.busyness).video.id
        return "derived", _relation(altered, matches, f"parts of the picture differ for {seconds:.1f} s")
    if min(coverage.values()) < _WHOLE:
        return "contained", _relation(clip, matches, _edits(clip, matches))
    framing = "shows another part of the frame" if any(side.extra_frame for side in sides) else "cut differently"
    return "derived", _relation(clip, matches, framing)


def _relation(video: str, matches: Sequence[Match], detail: str) -> Relation:
    if matches[0].query_id == video:
        source, spans = matches[0].ref_id, [(match.ref_start, match.ref_end) for match in matches]
    else:
        source, spans = matches[0].query_id, [(match.query_start, match.query_end) for match in matches]
    return Relation(video, source, min(start for start, _ in spans), max(end for _, end in spans), detail)


def _edits(clip: str, matches: Sequence[Match]) -> str:
    return ", ".join((matches[0] if matches[0].query_id == clip else matches[0].swapped()).edits()) or "none"


def shared_parts(matches: Iterable[Match], videos: Mapping[str, Video]) -> list[SharedPart]:
    """One cluster for each stretch that several videos show, the largest first."""
    links = [
        (
            Appearance(match.query_id, match.query_start, match.query_end),
            Appearance(match.ref_id, match.ref_start, match.ref_end),
        )
        for match in matches
    ]
    by_video = defaultdict(set)
    for link in links:
        for appearance in link:
            by_video[appearance.video].add(appearance)
    place = {seen: one for own in by_video.values() for seen, one in _merged(own).items()}
    parts = []
    for cluster in connected((place[one], place[other]) for one, other in links):
        at_start = sum(start < _AT_THE_EDGE for _, start, _ in cluster)
        at_end = sum(end > videos[video].duration - _AT_THE_EDGE for video, _, end in cluster)
        most = 0.75 * len(cluster)
        kind: Literal["intro", "outro", "excerpt"] = "excerpt"
        if (at_start > most) != (at_end > most):
            kind = "intro" if at_start > most else "outro"
        parts.append(SharedPart(kind, sorted(cluster)))
    return sorted(parts, key=lambda part: (-len(part.appearances), part.appearances))


def _merged(appearances: set[Appearance]) -> dict[Appearance, Appearance]:
    """One video's stretches, each with the one that stands for all that are nearly the same."""
    rounded = {seen: (round(2 * seen.start), round(2 * seen.end)) for seen in appearances}
    spans = sorted(set(rounded.values()))
    alike = [(a, b) for a, b in combinations(spans, 2) if min(a[1], b[1]) - b[0] > 0.5 * (max(a[1], b[1]) - a[0])]
    merged: dict[Appearance, Appearance] = {}
    for cluster in map(set, connected([*zip(spans, spans, strict=True), *alike])):
        own = [seen for seen in appearances if rounded[seen] in cluster]
        one = Appearance(own[0].video, median(seen.start for seen in own), median(seen.end for seen in own))
        merged |= dict.fromkeys(own, one)
    return merged
