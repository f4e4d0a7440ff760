"""Finds what recurs in recordings: each is searched in an index of all, but only in what came before each moment.

One earlier showing is enough to link an airing to its group, so the work does not grow with the number of pairs.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.tasks import Tools
from vcd_torch.errors import VcdError
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.airings import Link, group_airings, length_of
from vcd_torch.jobs.filters import MatchFilter, between, outside_of
from vcd_torch.jobs.fingerprints import Extract, with_query_form
from vcd_torch.jobs.searching import SearchTask, extract_ignored, name_matches
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.methods.geometric.planning import Scope
from vcd_torch.results import Appearance, Match, Repeats, Video
from vcd_torch.sources.inputs import Input

# Seconds between two recordings on the common time axis, so that no airing spans both.
_APART = 60.0


class SearchEarlier(SearchTask):
    value_type: ClassVar[Any] = list[Match]

    @cached_property
    def both(self) -> Snapshot:
        """Ignored videos come first here, as only what is earlier counts."""
        return Snapshot([*self.ignored.shards, *self.snapshot.shards]) if self.ignored else self.snapshot

    def run(self, source: Input, tools: Tools) -> tuple[Video, list[Match]]:
        method, number = tools.method, self.snapshot.numbers[source.id]
        assert isinstance(method, Geometric)
        first = len(self.both.videos) - len(self.snapshot.videos)
        search = method.searcher(self.both, method.searching.min_score)
        scope = Scope(enough=1 + bool(first), itself=first + number)
        _, found = with_query_form(source, tools, lambda pieces: next(search([(pieces, scope)])))
        ignored = [segment for video, segment in found if video < first]
        moving = [(video - first, one) for video, one in found if video >= first and one.timing_determined]
        left = [(video, rest) for video, segment in moving for rest in outside_of(segment, ignored)]
        return (query := self.snapshot.videos[number]), name_matches(left, query, self.snapshot)


def find_repeats(engine: Engine, inputs: Sequence[Input], match_filter: MatchFilter) -> Repeats:
    """The inputs count as shown in their order."""
    if not isinstance(engine.method, Geometric):
        raise VcdError(f"only the method geometric finds repeats, not {engine.index_config.method}")
    result, inputs = Repeats(review=match_filter.review), match_filter.excluded.leave([*inputs])
    ignored = extract_ignored(engine, match_filter)
    stored = {video.id: (video, form) for video, form in engine.run("Describing", Extract(), inputs, result)}
    if not (inputs := [source for source in inputs if source.id in stored]):
        raise nothing_readable(result)
    snapshot = Snapshot.in_memory(stored.pop(source.id) for source in inputs)
    result.videos = result.references = {video.id: video for video in snapshot.videos}
    matches: list[Match] = []
    # A short link may be a piece of a long airing, so lengths are judged only of groups.
    any_length = replace(match_filter, min_duration=0.0)
    for video, own in engine.run("Searching", SearchEarlier(snapshot, ignored), inputs, result):
        matches += any_length.wanted_of(video, own, {result.videos[match.ref_id] for match in own})
    _group(result, matches, match_filter.min_duration)
    return result


def _group(result: Repeats, matches: list[Match], min_duration: float) -> None:
    videos = list(result.videos.values())
    starts = [0.0, *accumulate(video.duration + _APART for video in videos)]
    offsets = dict(zip(result.videos, starts, strict=False))

    def link(match: Match) -> Link:
        ends, query, ref = (match.query_start, match.query_end), offsets[match.query_id], offsets[match.ref_id]
        return Link(*(query + end for end in ends), *(ref + match.ref_time(end) for end in ends))

    def airing(start: float, end: float) -> Appearance:
        video = videos[at := bisect_right(starts, (start + end) / 2) - 1]
        return Appearance(video.id, max(0.0, start - starts[at]), min(video.duration, end - starts[at]))

    matches = sorted((match for match in matches if match.ref_start < match.ref_end), key=link)
    links = [*map(link, matches)]
    groups = [group for group in group_airings(links) if length_of(group) >= min_duration]
    result.groups = [[airing(*span) for span in group] for group in groups]

    reached = [*accumulate((one.end for one in links), max)]
    for start, end in (span for group in groups for span in group[1:]):
        near = range(bisect_right(reached, start), bisect_left(links, (end,)))
        best = max(near, key=lambda at: min(end, links[at].end) - max(start, links[at].start))
        result.matches.append(_during(matches[best], airing(start, end), result.videos))


def _during(match: Match, airing: Appearance, videos: dict[str, Video]) -> Match:
    part = between(match, max(match.query_start, airing.start), min(match.query_end, airing.end))
    return replace(
        part,
        query_coverage=(part.query_end - part.query_start) / videos[match.query_id].duration,
        ref_coverage=(part.ref_end - part.ref_start) / videos[match.ref_id].duration,
    )
