"""Finds the copies that query videos hold, in an index or in other files."""

from collections import deque
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.engine.tasks import Item, Result, Task, Tools
from vcd_torch.errors import UnreadableVideo, VcdError
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.checkpoint import Checkpoint
from vcd_torch.jobs.filters import MatchFilter, outside_of
from vcd_torch.jobs.fingerprints import Extract, lasting, query_pieces, required, unpack_sound
from vcd_torch.methods.base import Found, Method
from vcd_torch.methods.sound.extraction import Extraction, sound_codebook
from vcd_torch.results import Match, Matches, Outcome, Problem, Segment, Video
from vcd_torch.sources.held import is_fingerprint
from vcd_torch.sources.inputs import Input
from vcd_torch.video.frames import Chunk

# In one batch of the search by sound.
_MOST_QUERIES = 64

# A query of so many pieces is worth a batch of its own, and too large to wait for a shared one.
_MANY_PIECES = 9


class Answer(NamedTuple):
    matches: list[Match]
    references: list[Video]


class Query(NamedTuple):
    """One that has been read."""

    video: Video
    sound: Tensors | None
    """Its query form."""


class SearchTask(Task):
    """Any task that searches one snapshot of an index."""

    snapshot: Snapshot
    ignored: Snapshot | None = None

    @cached_property
    def both(self) -> Snapshot:
        """Ignored videos come last, so that one reading of the query serves for them too."""
        return Snapshot([*self.snapshot.shards, *self.ignored.shards]) if self.ignored else self.snapshot

    def without_ignored(self, found: Found) -> Found:
        count = len(self.snapshot.videos)
        ignored = [segment for number, segment in found if number >= count]
        return [(number, rest) for number, segment in found if number < count for rest in outside_of(segment, ignored)]


class Search(SearchTask):
    sound: bool = False
    value_type: ClassVar[Any] = Answer

    @classmethod
    def of(cls, engine: Engine, snapshot: Snapshot, match_filter: MatchFilter) -> "Search":
        if not (engine.uses_sound or any(video.has_pictures for video in snapshot.videos)):
            raise VcdError("the index holds only audio files, so it cannot be searched without sound")
        return cls(snapshot, extract_ignored(engine, match_filter), engine.uses_sound)

    def run_batch(self, items: Iterator[Item], tools: Tools) -> None:
        for first in items:
            self._search(chain([first], items), tools)

    def _search(self, items: Iterator[Item], tools: Tools) -> None:
        """The method draws as many queries as make a batch. One that cannot be read ends early, and is skipped."""
        method = tools.method
        read: deque[tuple[Item, Query | None]] = deque()

        def pieces(item: Item) -> Generator[Tensors, None, None]:
            # What a method would leave to the batch is better done meanwhile, where a core has nothing else to do.
            is_early = tools.reader.has_spare_core and method.device.type == "cpu"
            extract = method.extract_query if is_early else method.prepare_query
            try:
                query = yield from self._read(item.source, tools, extract)
                read.append((item, query))
            except UnreadableVideo as error:
                item.finish(Result.unreadable(error))
                read.append((item, None))

        def queries() -> Generator[Iterable[Tensors], None, None]:
            for item in items:
                if item.prepared:
                    (query, whole), item.prepared = item.prepared, None
                    read.append((item, query))
                    yield whole
                    continue
                with closing(pieces(item)) as own:
                    if item.alone or not tools.gather:
                        yield own
                    elif len(first := list(islice(own, _MANY_PIECES))) == _MANY_PIECES:
                        yield chain(first, own)
                        return  # or its answer would wait while this thread reads for others
                    elif query := read.pop()[1]:
                        item.prepared = query, first
                        tools.gather(item)

        with closing(queries()) as batch:
            seen = ((*read.popleft(), found) for found in self._by_pictures(batch, method))
            readable = ((item, query, found) for item, query, found in seen if query)
            for item, query, found in self._by_sound(readable, tools) if self.sound else readable:
                item.finish(Result(query.video, self._answer(self.without_ignored(found), query.video)))

    def _read(
        self, source: Input, tools: Tools, extract: Callable[[Iterable[Chunk]], Iterator[Tensors]]
    ) -> Generator[Tensors, None, Query]:
        """Yields the pieces of its pictures' query form, unless the library has no pictures."""
        device, has_pictures = tools.method.device, bool(self.both.pictures()[0].videos)
        listener = Extraction.query(device) if self.sound and not is_fingerprint(source.held) else None
        video = yield from query_pieces(source, tools, extract if has_pictures else None, listener)
        if self.sound and not listener:
            return Query(video, required(unpack_sound(source, tools.index_config, "query", device), video))
        sound = required(listener.finish() if listener else None, video)
        return Query(lasting(video, sound), sound)

    def _by_pictures(self, queries: Iterable[Iterable[Tensors]], method: Method) -> Iterator[Found]:
        snapshot, numbers = self.both.pictures()
        if not snapshot.videos:
            return ([] for _ in map(list, queries))  # which reads them
        return ([(numbers[at], one) for at, one in found] for found in method.search_many(queries, snapshot))

    def _by_sound(
        self, queries: Iterator[tuple[Item, Query, Found]], tools: Tools
    ) -> Iterator[tuple[Item, Query, Found]]:
        """Adds to what the pictures have shown, for batches of queries."""
        from vcd_torch.methods.sound.method import BATCH_COLUMNS, search_sound

        method, batch, columns = tools.method, [], 0
        codebook = sound_codebook(tools.index_config.sound, method.device)
        for entry in chain(queries, [None]):
            if entry and entry[1].sound is None:
                yield entry
            elif entry and (sound := entry[1].sound):
                batch.append((*entry, sound))
                columns += len(sound["levels"])
            if batch and (entry is None or columns >= BATCH_COLUMNS[method.device.type] or len(batch) == _MOST_QUERIES):
                items, read, seen, sounds = zip(*batch, strict=True)
                found = search_sound(sounds, seen, self.both, codebook, method.least_probability)
                yield from zip(items, read, found, strict=True)
                batch, columns = [], 0

    def _answer(self, found: Found, query: Video) -> Answer:
        references = [self.snapshot.videos[number] for number in {number for number, _ in found}]
        return Answer(name_matches(found, query, self.snapshot), references)


def search_files(
    engine: Engine,
    queries: Iterable[Input],
    snapshot: Snapshot,
    result: Matches,
    match_filter: MatchFilter | None = None,
    checkpoint: Path | None = None,
) -> Matches:
    """Adds the matches of all queries to `result`, in the order of the queries."""
    by_query: dict[str, list[Match]] = {}
    noted = {*result.skipped, *result.damaged}  # a query may have been read as a reference
    match_filter, result.sound = match_filter or MatchFilter(), engine.uses_sound
    queries, result.review = match_filter.excluded.leave_lazily(queries), match_filter.review
    if isinstance(queries, list):
        by_query |= {source.id: [] for source in queries}
    else:
        queries = (source for source in queries if not by_query.setdefault(source.id, []))
    has_read_any = False
    with closing(search_each(engine, queries, snapshot, match_filter, checkpoint, noted)) as searches:
        for source, own in searches:
            result.skipped += own.skipped
            result.damaged += own.damaged
            if own.videos:
                by_query[source.id], result.videos[source.id], has_read_any = own.matches, own.videos[source.id], True
                result.references |= own.references
    if not has_read_any:
        raise nothing_readable(result)
    result.videos = result.references | result.videos
    result.matches = [match for own in by_query.values() for match in own]
    return result


def search_each(
    engine: Engine,
    queries: Iterable[Input],
    snapshot: Snapshot,
    match_filter: MatchFilter,
    checkpoint: Path | None = None,
    noted: Container[Problem] = (),
) -> Generator[tuple[Input, Matches], None, None]:
    """Each query with its own matches, as it is finished."""
    task = Search.of(engine, snapshot, match_filter)

    def as_matches(
        results: Generator[tuple[Input, Result], None, None],
    ) -> Generator[tuple[Input, Matches], None, None]:
        with closing(results):
            for source, result in results:
                own = Matches(review=match_filter.review, sound=engine.uses_sound)
                if (problem := result.problem(source)) and problem not in noted:
                    engine.note(problem, result, own)
                if result.video is not None:
                    own.matches = match_filter.wanted_of(result.video, *result.value)
                    own.references = {video.id: video for video in result.value.references}
                    own.videos = own.references | {source.id: result.video}
                if problem or result.video:
                    yield source, own

    if checkpoint is None:
        return as_matches(engine.results("Searching", task, queries))
    return as_matches(
        _resumed(engine, task, queries, Checkpoint(checkpoint, snapshot, engine.config, match_filter.ignore))
    )


def _resumed(
    engine: Engine, task: Search, queries: Iterable[Input], checkpoint: Checkpoint
) -> Generator[tuple[Input, Result], None, None]:
    kept: list[tuple[Input, Result]] = []

    def is_left(source: Input) -> bool:
        if result := checkpoint.kept(source, Answer):
            kept.append((replace(source, copy=""), result))
        return not result

    left = list(filter(is_left, queries)) if isinstance(queries, list) else filter(is_left, queries)
    with closing(checkpoint), closing(engine.results("Searching", task, left)) as results:
        for source, result in results:
            checkpoint.keep(source, result)
            yield source, result
    yield from kept


def extract_snapshot(engine: Engine, videos: Sequence[Input], outcome: Outcome) -> Snapshot:
    """In memory."""
    entries = sorted(
        engine.run("Describing", Extract(sound=engine.uses_sound), videos, outcome), key=lambda entry: entry[0].id
    )
    if not entries:
        raise nothing_readable(outcome)
    return Snapshot.in_memory(entries)


def extract_ignored(engine: Engine, match_filter: MatchFilter) -> Snapshot | None:
    if not match_filter.ignore:
        return None
    snapshot = extract_snapshot(engine, match_filter.ignore, outcome := Outcome())
    for problem in outcome.skipped:
        raise VcdError(f"cannot read {problem.path}, which is to be ignored: {problem.reason}")
    return snapshot


def name_matches(found: Found, query: Video, snapshot: Snapshot) -> list[Match]:
    """One query's segments as matches, in order of time."""
    matches = [_match(segment, query, snapshot.videos[video]) for video, segment in found]
    return sorted(matches, key=lambda match: (match.query_start, match.ref_id, match.ref_start))


def _match(segment: Segment, query: Video, reference: Video) -> Match:
    # Methods work on a grid of ticks, whose last cell may reach past the end of a video.
    segment = replace(
        segment,
        query_start=max(0.0, segment.query_start),
        query_end=min(query.duration, segment.query_end),
        ref_start=max(0.0, segment.ref_start),
        ref_end=min(reference.duration, segment.ref_end),
    )
    return Match(
        **vars(segment),
        query_id=query.id,
        ref_id=reference.id,
        query_coverage=(segment.query_end - segment.query_start) / query.duration,
        ref_coverage=(segment.ref_end - segment.ref_start) / reference.duration,
    )
