"""Turns what is known of the pairs into the findings of a result."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from statistics import median
from typing import Literal

from vcd_torch.duplicates.choices import DROPPED, Choices
from vcd_torch.duplicates.files import Files
from vcd_torch.duplicates.grouping import Decisions
from vcd_torch.duplicates.pairs import WHOLE, Pair, Pairs, with_query
from vcd_torch.duplicates.ranking import shortfall
from vcd_torch.duplicates.verdict import (
    Side,
    Verdict,
    advantages,
    covers,
    is_doubtful,
    is_host,
    is_sure,
    listed,
    why_stay,
)
from vcd_torch.results import Appearance, Duplicates, Group, Match, Problem, Relation, SharedPart, Video, summarise
from vcd_torch.results.duplicates import Holdings
from vcd_torch.results.review import File
from vcd_torch.sources.parts import Part

Kind = Literal["contained", "derived"]

# In seconds from either end of a video.
_AT_THE_EDGE = 1.0
_MOSTLY, _MOST_CITED = 0.6, 2
_FAR_FROM_USUAL = 1.3  # times the speed
# One that fills less of the frame may have lost the fine detail of its source.
_SMALL_INSET = 0.5


def conclude(
    result: Duplicates,
    pairs: Pairs,
    decisions: Decisions,
    twins: Mapping[str, str],
    files: Files,
    choices: Choices,
    may_lose: Collection[str],
    within: bool,
) -> Duplicates:
    """`within` says that pairs on one side count too."""
    rejected = {Pair(twins.get(video, video) for video in pair) for pair in choices.rejected}
    _add_relations(result, pairs, decisions, rejected, every_pair=not within)
    _add_twins(result, pairs, decisions, twins, files, choices, may_lose)
    _add_sound(result, pairs, decisions)
    _keep_shared_files(decisions, files)
    _add_groups(result, pairs, decisions, twins, files)
    if files.against:
        _add_leaks(result, pairs, decisions, files)
    result.matches.sort(key=lambda match: (match.query_id, match.query_start, match.ref_id))
    return result


def _add_leaks(result: Duplicates, pairs: Pairs, decisions: Decisions, files: Files) -> None:
    """One file of a group may stand for all in the matches."""
    own = files.inputs.keys() - files.against
    scenes = [
        with_query([match], min(pair & own))[0]
        for pair, match in sorted(pairs.scenes.items(), key=lambda entry: sorted(entry[0]))
        if len(pair & own) == 1 and pair not in pairs.matches and len(set(map(decisions.head, pair))) == 2
    ]
    result.scenes = [_relation(match.query_id, [match], "another moment of the same scene") for match in scenes]
    heads = {
        decisions.head(name)
        for match in (*result.matches, *scenes)
        for name, other in permutations((match.query_id, match.ref_id))
        if name in own and other not in own
    }
    result.leaks = sorted(name for name in own if decisions.head(name) in heads)


def _add_relations(
    result: Duplicates, pairs: Pairs, decisions: Decisions, rejected: Collection[Pair], every_pair: bool
) -> None:
    """Unless `every_pair`, one pair stands for all between two groups: that of their kept files where possible."""
    shared, seen = [], set()
    # What was rejected must not come back through a copy of one of the two.
    apart = set() if every_pair else {Pair(map(decisions.head, pair)) for pair in rejected}
    # Nor may copies that were not inspected claim more than an inspection of their like has borne out.
    doubted = {Pair(map(decisions.head, pair)) for pair in pairs.doubted}
    # A pair that only an inspection has matched.
    inspected = {pair: verdict.matches for pair, verdict in pairs.verdicts.items() if verdict}
    matches, wanted = inspected | pairs.matches, inspected | pairs.wanted

    def order(pair: Pair) -> tuple[bool, int, list[str]]:
        return not pairs.verdicts.get(pair), sum(decisions.head(video) != video for video in pair), sorted(pair)

    for pair in sorted(matches, key=order):
        if len(ends := Pair(map(decisions.head, pair))) < 2 or (ends in apart and pair not in rejected):
            continue
        verdict = pairs.verdicts.get(pair)
        if (related := _relate(matches[pair], verdict) if verdict or ends not in doubted else None) is None:
            shared += wanted[pair]
            if verdict:
                doubted.add(ends)
        elif every_pair or ends not in seen:
            seen.add(ends)
            kind, relation = related
            getattr(result, kind).append(relation)
            # A match names what was done to its reference, so the source must be that.
            result.matches += with_query(wanted[pair], relation.video)
    result.shared = _shared_parts(shared, result.videos)
    result.matches += shared


def _add_twins(
    result: Duplicates,
    pairs: Pairs,
    decisions: Decisions,
    twins: Mapping[str, str],
    files: Files,
    choices: Choices,
    may_lose: Collection[str],
) -> None:
    """Twins were not compared: each takes after the file that has its bytes."""
    failures = {problem.path: problem.reason for problem in result.skipped}
    for twin, original in twins.items():
        if original not in result.videos:
            if original in failures and twin not in failures:
                result.skipped.append(Problem(twin, failures[original]))
            continue
        on_disk = files.video(twin)
        video = result.videos[original]._replace(id=twin, location=on_disk.location, modified_ns=on_disk.modified_ns)
        result.videos[twin] = video
        if choices.rejected & {(twin, original), (original, twin)}:
            continue
        if not (video.has_pictures or result.exact):
            pairs.add_heard([replace(Match.of_whole(video, result.videos[original]), signal="sound")])
            continue
        keeper, reason = decisions.removable.get(original, (original, "the same bytes"))
        verdict = pairs.verdicts.get(Pair((original, keeper)))
        matches = with_query(verdict.matches, original) if verdict else [Match.of_whole(video, result.videos[keeper])]
        sides = Side(result.videos[keeper]._replace(damage=None)), Side(video, extras=(*files.sidecars(twin, keeper),))
        pairs.verdicts[Pair((twin, keeper))] = own = Verdict(*sides, [replace(m, query_id=twin) for m in matches])

        if (is_link := files.is_same_file(twin, keeper)) or files.in_bin(keeper):
            if keeper in files.against or files.is_alias(twin, keeper):  # a mere link is worth a word only as a leak
                decisions.versions[twin] = keeper, "a link to the same file" if is_link else "the other is in a bin"
        elif choices.drops(twin, keeper):
            decisions.removable[twin] = keeper, DROPPED
        elif stays := why_stay(own, twin, may_lose) or choices.why_stay(twin, keeper):
            decisions.versions[twin] = keeper, stays
        else:
            decisions.removable[twin] = keeper, reason


def _add_sound(result: Duplicates, pairs: Pairs, decisions: Decisions) -> None:
    """The sound that videos share where their pictures do not. The matches so far are of relations and shared parts."""
    links = [(decisions.head(match.query_id), decisions.head(match.ref_id)) for match in result.matches]
    family = {video: number for number, videos in enumerate(_connected(links)) for video in videos}
    shown = defaultdict(list)
    for appearance in (one for match in result.matches for one in _appearances(match)):
        shown[decisions.head(appearance.video)].append(appearance)

    def is_shown(heard: Appearance) -> bool:
        overlaps = (
            min(heard.end, end) - max(heard.start, start) for _, start, end in shown[decisions.head(heard.video)]
        )
        return max(overlaps) > _MOSTLY * (heard.end - heard.start)

    alone = []
    for pair, matches in pairs.heard.items():
        if len(heads := set(map(decisions.head, pair))) == 2:
            # Not all pairs of a cluster were compared by their pictures.
            are_related = heads <= family.keys() and len({family[head] for head in heads}) == 1
            alone += [match for match in matches if not (are_related and all(map(is_shown, _appearances(match))))]
    result.sound = [replace(part, kind="sound") for part in _shared_parts(alone, result.videos)]
    # All who share a song match each other, and a few of those matches are evidence enough.
    cited: Counter[tuple[str, int]] = Counter()
    for match in sorted(alone, key=lambda match: (-match.score, match.query_id, match.ref_id)):
        places = [(video, round(start)) for video, start, _ in _appearances(match)]
        if min(cited[place] for place in places) < _MOST_CITED:
            cited.update(places)
            result.matches.append(match)


def _appearances(match: Match) -> tuple[Appearance, Appearance]:
    return (
        Appearance(match.query_id, match.query_start, match.query_end),
        Appearance(match.ref_id, match.ref_start, match.ref_end),
    )


def _keep_shared_files(decisions: Decisions, files: Files) -> None:
    """One path or URL may have several ids, or clips. Deleting it for one of them would take it from the others."""
    staying = {source.location: name for name, source in files.inputs.items() if name not in decisions.removable}
    staying = {part.file: name for place, name in staying.items() if (part := Part.at(place))} | staying
    for video in list(decisions.removable):
        if (place := files.inputs[video].location) and place in staying and not files.is_link(video):
            decisions.versions[video] = decisions.removable.pop(video)[0], f"the same file as {staying[place]}"


def _add_groups(result: Duplicates, pairs: Pairs, decisions: Decisions, twins: Mapping[str, str], files: Files) -> None:
    members: dict[str, tuple[dict[str, str], dict[str, str]]] = defaultdict(lambda: ({}, {}))
    for kind, decided in enumerate((decisions.removable, decisions.versions)):
        for video, (keeper, reason) in sorted(decided.items()):
            members[keeper][kind][video] = reason

    verdicts = [verdict for verdict in pairs.verdicts.values() if verdict]
    tracks = {side.video.id: side.tracks for verdict in verdicts for side in verdict[:2] if side.tracks}
    ids = Counter(source.location for source in files.inputs.values())
    ids.update({part.file for place in ids if (part := Part.at(place))})

    def holdings(video: str, name: str, lacking: Iterable[str] = ()) -> Holdings:
        is_shared = video not in decisions.removable and ids[files.inputs[video].location] > 1
        return Holdings(
            replace(File.of(result.videos[name]), sha256=files.checksum(video)),
            tracks=list(tracks.get(twins.get(video, video), ())),
            beside=files.names_beside(video),
            lacks=list(dict.fromkeys(lacking)),
            must_stay=video in files.against or (is_shared and files.inputs[video].is_file),
        )

    for keeper, (duplicates, versions) in sorted(members.items()):
        # Whoever deletes the duplicates must not be left with a link to one of them, or to nothing.
        name = files.inputs[keeper].location if files.is_link(keeper) else keeper
        result.videos.setdefault(name, result.videos[keeper]._replace(id=name))
        freed = files.freed(duplicates, lambda video: result.videos[video].size)
        result.groups.append(Group(name, list(duplicates), duplicates, versions, freed))
        result.holdings.setdefault(name, holdings(keeper, name))
        for video in duplicates | versions:
            verdict = pairs.verdicts[Pair((video, keeper))]
            assert verdict
            result.matches += [replace(match, ref_id=name) for match in with_query(verdict.matches, video)]
            compared = pairs.verdicts.get(Pair((original := twins.get(video, video), keeper)))
            lacking = shortfall(compared, original) if compared else []
            lacking += [extra.words for extra in files.sidecars(keeper, video)]
            result.holdings[video] = holdings(video, video, lacking + ["a place outside the bin"] * files.in_bin(video))


def _relate(matches: Sequence[Match], verdict: Verdict | None) -> tuple[Kind, Relation] | None:
    """`None` for videos that only share a part, or of which no more can be said for sure."""
    (pair,) = summarise(matches)
    coverage = {pair.query_id: pair.query_coverage, pair.ref_id: pair.ref_coverage}
    clip = max(coverage, key=coverage.__getitem__)
    if verdict is None:
        if coverage[clip] < WHOLE or not any(match.timing_determined for match in matches):
            return None
        if min(coverage.values()) > WHOLE:
            return "derived", _relation(pair.query_id, matches, ", ".join(matches[0].edits()) or "edited")
        # A few seconds of one scene fit another of its moments at some speed.
        if not (is_sure(matches) or 1 / _FAR_FROM_USUAL < matches[0].speed < _FAR_FROM_USUAL):
            return None
        return "contained", _relation(clip, matches, _edits(clip, matches))

    sides = verdict.query, verdict.reference
    whole = max(min(coverage[side.video.id], 1 - side.extra_seconds / side.video.duration) for side in sides) > WHOLE
    # A second or two of one scene fit another of its moments in some framing.
    is_borne_out = not is_doubtful(verdict) if whole else all(is_sure([one]) for one in matches)
    for side, other in (sides, sides[::-1]):
        if is_host(side, other) and (is_borne_out or (whole and side.area < _SMALL_INSET)):
            return "derived", _relation(side.video.id, matches, f"shows it in {side.area:.0%} of the frame")
    for side, other in (verdict.seen_from(clip), verdict.seen_from(clip)[::-1]):
        if covers(other, side):
            own = advantages(side, other)
            detail = f"only the clip has {listed(own)}" if own else _edits(side.video.id, matches)
            return "contained", _relation(side.video.id, matches, detail)
    if not whole or is_doubtful(verdict):
        return None
    if seconds := max(side.added_seconds for side in sides):
        # Captions and pasted frames bring edges with them.
        altered = max(sides, key=lambda side: side.busyness).video.id
        return "derived", _relation(altered, matches, f"parts of the picture differ for {seconds:.1f} s")
    if min(coverage.values()) < WHOLE:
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


def _shared_parts(matches: Iterable[Match], videos: Mapping[str, Video]) -> list[SharedPart]:
    """One cluster for each stretch that several videos show, the largest first."""
    links = [*map(_appearances, matches)]
    by_video = defaultdict(set)
    for link in links:
        for appearance in link:
            by_video[appearance.video].add(appearance)
    place = {seen: one for own in by_video.values() for seen, one in _merged(own).items()}
    parts = []
    for cluster in _connected((place[one], place[other]) for one, other in links):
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
    for cluster in map(set, _connected([*zip(spans, spans, strict=True), *alike])):
        own = [seen for seen in appearances if rounded[seen] in cluster]
        one = Appearance(own[0].video, median(seen.start for seen in own), median(seen.end for seen in own))
        merged |= dict.fromkeys(own, one)
    return merged


def _connected[Node: Hashable](links: Iterable[tuple[Node, Node]]) -> list[list[Node]]:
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
