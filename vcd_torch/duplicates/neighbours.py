"""Searches a collection with one of its own videos. All of dedup's calls of the search are here."""

from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vcd_torch.duplicates.pairs import Candidate
from vcd_torch.duplicates.scenes import same_scenes, stay_alike
from vcd_torch.duplicates.spool import Spool, query_form
from vcd_torch.engine.tasks import Item, Result, Task, Tools
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.filters import outside_of
from vcd_torch.jobs.searching import SearchTask, name_matches
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric import retrieval
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.methods.geometric.planning import Scope
from vcd_torch.methods.geometric.search import Search
from vcd_torch.methods.geometric.thumbnails import stored_thumbnails
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook
from vcd_torch.methods.sound.method import search_sound
from vcd_torch.results import Match, Segment, Video
from vcd_torch.sources.inputs import Input

# Within one collection, a moment that this many videos show is not compared with more.
_ENOUGH, _CROWD = 3, 6
# Each video looks first to those of a better rank, so that the links of a cluster all lead to its best.
_WORSE_RANK, _IGNORED = 0.3, 100.0
# A short clip with little motion gives thumbnails too little to go on. So a few videos of about the query's length are
# inspected if they merely look like much of it.
_LEAST_SCORE, _MOST_WEAK, _MOST_TRIMMED, _MUCH = 1e-4, 3, 0.2, 0.5


class Neighbours(NamedTuple):
    matches: list[Match]
    not_ignored: list[Match]
    weak: list[Match]
    scenes: Sequence[Match] = ()
    """Other moments of its scene, on the other side."""


class Member(NamedTuple):
    id: str
    """The one that results show."""
    side: int
    """Videos of the same side are not compared, unless it is 0."""
    joined: int
    """In which run it joined the collection. One with 0 is from an index, and is found but does not search."""


class FindNeighbours(SearchTask):
    """Within one collection, a few neighbours of each video are enough to connect its copies. Across two, all count."""

    value_type: ClassVar[Any] = Neighbours
    members: dict[str, Member] = msgspec.field(default_factory=dict)
    """By stored id. The library may hold other videos too."""
    spool: Spool | None = None
    same_scene: bool = False

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        """Queries in a row that search the same library share their tensor operations."""
        for side, own in groupby(items, lambda item: self.members[item.source.stored_id].side):
            self._search(own, side, tools)

    def _search(self, items: Iterator[Item], side: int, tools: Tools) -> None:
        library, numbers = self._without(side) if side else (self.both, range(len(self.both.videos)))
        read: deque[tuple[Item, int, list[retrieval.Candidate]]] = deque()

        def pieces(item: Item) -> Generator[Tensors, None, None]:
            try:
                yield from query_form(item.source, self.spool, tools)
            except UnreadableVideo as error:
                item.finish(Result.unreadable(error))

        def queries() -> Generator[tuple[Iterator[Tensors], Scope], None, None]:
            for item in items:
                read.append((item, number := self.snapshot.numbers[item.source.stored_id], []))
                scope = Scope() if side else self._scope(number)
                with closing(pieces(item)) as own:
                    yield own, _noting(scope, read[-1][2]) if self.same_scene else scope

        with closing(queries()) as batch:
            # All of the other side may have the bytes of a file on this one.
            for found in _searcher(library, tools)(batch) if library.videos else ([] for _ in batch):
                item, number, candidates = read.popleft()
                query = self.snapshot.videos[number]._replace(id=item.source.id)
                parts = _copies_and_weak(found, query, library, tools)
                copies, weak = ([(numbers[video], segment) for video, segment in part] for part in parts)
                thumbnails = partial(stored_thumbnails, self.both)
                weak = [(at, guess) for at, guess in weak if stay_alike(thumbnails(number), thumbnails(at), guess)]
                own = self._neighbours(copies, weak, query)
                if candidates:
                    candidates = [one._replace(video=numbers[one.video]) for one in candidates]
                    own = own._replace(scenes=self._named(self._scenes(number, side, candidates, copies), query))
                item.finish(Result(query, own))

    def _scenes(self, number: int, side: int, candidates: list[retrieval.Candidate], copies: Found) -> Found:
        """Those that are no copies, and do not lie where the query shows a copy or ignored material."""

        def is_across(video: int) -> bool:
            return bool(side) or not self.members[self.snapshot.videos[video].id].joined

        count, copied = len(self.snapshot.videos), {video for video, _ in copies}
        left = (one for one in candidates if one.video < count and one.video not in copied and is_across(one.video))
        scenes = same_scenes(stored_thumbnails(self.snapshot, number), self.snapshot, left)
        shown = [segment for video, segment in copies if video >= count or is_across(video)]
        return [(video, segment) for video, segment in scenes if outside_of(segment, shown)]

    def _neighbours(self, copies: Found, weak: Found, query: Video) -> Neighbours:
        named, count = partial(self._named, query=query), len(self.snapshot.videos)
        ignored = [segment for video, segment in copies if video >= count]
        return Neighbours(
            named([(video, segment) for video, segment in copies if video < count]),
            named(self.without_ignored(copies)),
            named([(video, segment) for video, segment in weak if video < count and outside_of(segment, ignored)]),
        )

    def _named(self, found: Found, query: Video) -> list[Match]:
        matches = name_matches(found, query, self.snapshot)
        return [replace(match, ref_id=self.members[match.ref_id].id) for match in matches]

    def _without(self, side: int) -> tuple[Snapshot, list[int]]:
        """The members of other sides and the ignored videos, and the numbers that they have among all."""

        def select() -> tuple[Snapshot, list[int]]:
            ids = {name for name, member in self.members.items() if not side or member.side != side}
            shards = [
                (shard, chosen)
                for shard, videos in self.snapshot.shards
                if (chosen := {slot: video for slot, video in videos.items() if video.id in ids})
            ]
            numbers = [number for number, video in enumerate(self.snapshot.videos) if video.id in ids]
            numbers += range(len(self.snapshot.videos), len(self.both.videos))
            return Snapshot([*shards, *(self.ignored.shards if self.ignored else ())]), numbers

        return self.both.cached((type(self), "without side", side), select)

    def _scope(self, number: int) -> Scope:
        (is_member, rank, durations), count = self._columns, len(self.snapshot.videos)

        def alike(videos: Any) -> NDArray:
            """In length."""
            theirs, own = durations[videos], durations[number]
            return np.minimum(theirs, own) / np.maximum(theirs, own)

        def prefer(videos: NDArray) -> NDArray:
            weights = (0.5 + 0.5 * alike(videos) ** 4) * np.where(rank[videos] < rank[number], 1, _WORSE_RANK)
            return np.where(videos < count, weights * (is_member[videos] & (videos != number)), _IGNORED)

        passed_over: set[int] = set()

        def admits(candidate: retrieval.Candidate) -> bool:
            """Of two videos that are alike in length and frame, either finds the other, so only the lesser looks.

            In a crowd, such as all who share an intro, none of the lesser ones may happen to find this one.
            """
            video = candidate.video
            is_mutual = (
                video < count and alike(video) > 1 - _MOST_TRIMMED and 0.8 < abs(np.linalg.det(candidate.warp)) < 1.25
            )
            if not is_mutual or rank[video] < rank[number]:
                return True
            if len(passed_over) < _CROWD:
                passed_over.add(video)
            return video not in passed_over

        return Scope(prefer, _ENOUGH + bool(self.ignored), admits)

    @cached_property
    def _columns(self) -> tuple[NDArray, NDArray, NDArray]:
        """(V,) whether each video is a member, its rank and its duration."""
        videos = self.both.videos
        joined = [member.joined if (member := self.members.get(video.id)) else -1 for video in videos]
        merits = [(when, -round(one.duration, 1), -one.size, one.id) for when, one in zip(joined, videos, strict=True)]
        order, is_member = sorted(range(len(videos)), key=merits.__getitem__), np.array(joined) >= 0
        return is_member, np.argsort(order), np.array([video.duration for video in videos])


class FindSound(FindNeighbours):
    """Decodes no pictures, so all of its matches are by sound alone."""

    run_batch = Task.run_batch

    def run(self, source: Input, tools: Tools) -> tuple[Video, Neighbours]:
        number, device = self.snapshot.numbers[source.stored_id], tools.method.device
        query = self.snapshot.videos[number]._replace(id=source.id)
        others, numbers = self._without(self.members[source.stored_id].side)
        with tools.reader.open(source, {}, listener := Extraction.query(device)) as reading:
            deque(reading, maxlen=0)
        if (sound := listener.finish()) is None or not others.videos:
            return query, Neighbours([], [], [])
        codebook = sound_codebook(tools.index_config.sound, device)
        (found,) = search_sound([sound], [[]], others, codebook, tools.method.least_probability)
        copies = self.without_ignored([(numbers[at], segment) for at, segment in found if numbers[at] != number])
        return query, Neighbours([], self._named(copies, query), [])


def compare_pair(source: Input, query: Video, snapshot: Snapshot, spool: Spool | None, tools: Tools) -> Candidate:
    """Searches a library of one video."""
    with closing(query_form(source, spool, tools)) as pieces:
        found = next(_searcher(snapshot, tools)([(pieces, Scope())]))
    return Candidate(*(name_matches(part, query, snapshot) for part in _copies_and_weak(found, query, snapshot, tools)))


def _noting(scope: Scope, candidates: list[retrieval.Candidate]) -> Scope:
    def admits(candidate: retrieval.Candidate) -> bool:
        candidates.append(candidate)
        return scope.admits(candidate)

    return scope._replace(admits=admits)


def _searcher(snapshot: Snapshot, tools: Tools) -> Search:
    method = tools.method
    assert isinstance(method, Geometric)
    return method.searcher(snapshot, min(_LEAST_SCORE, method.searching.min_score))


def _copies_and_weak(found: Found, query: Video, snapshot: Snapshot, tools: Tools) -> tuple[Found, Found]:
    weak: dict[int, Segment] = {}
    for video, _ in sorted(found, key=lambda entry: -entry[1].score):
        own = [other for number, other in found if number == video]
        if video not in weak and len(weak) < _MOST_WEAK and (whole := _whole(own, query, snapshot.videos[video])):
            weak[video] = whole
    return [entry for entry in found if entry[1].score >= tools.method.searching.min_score], list(weak.items())


def _whole(segments: Collection[Segment], query: Video, reference: Video) -> Segment | None:
    """The shorter video within the longer, as near to the longest of the segments as it fits."""
    surplus, shared = reference.duration - query.duration, min(reference.duration, query.duration)
    alike = sum(segment.query_end - segment.query_start for segment in segments)
    if abs(surplus) > _MOST_TRIMMED * (shared + abs(surplus)) or alike < _MUCH * shared:
        return None
    longest = max(segments, key=lambda segment: segment.query_end - segment.query_start)
    lead = min(max(longest.ref_start - longest.query_start, min(surplus, 0)), max(surplus, 0))
    query_start, ref_start = max(0.0, -lead), max(0.0, lead)
    plain = replace(longest, score=0.5, speed=1.0, reversed=False, timing_determined=True)
    return replace(
        plain, query_start=query_start, query_end=query_start + shared, ref_start=ref_start, ref_end=ref_start + shared
    )
