"""Finds the copies that query videos hold, in an index or in other files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from vcd_torch.errors import VcdError
from vcd_torch.index.library import Library
from vcd_torch.jobs.controls import Controls, outside_of
from vcd_torch.jobs.forms import Describe, with_query_form
from vcd_torch.methods.base import Found
from vcd_torch.passes.job import Job, nothing_readable
from vcd_torch.passes.tasks import Task, Tools
from vcd_torch.results import Match, Matches, Outcome, Segment, Video
from vcd_torch.sources.inputs import Input


class Answer(NamedTuple):
    matches: list[Match]
    references: list[Video]


class Search(Task):
    value_type: ClassVar[Any] = Answer

    library: Library
    ignored: Library | None = None

    @cached_property
    def both(self) -> Library:
        """Ignored videos come last, so that one pass over the query serves for them too."""
        return Library([*self.library.shards, *self.ignored.shards]) if self.ignored else self.library

    def run(self, source: Input, tools: Tools) -> tuple[Video, Answer]:
        query, found = with_query_form(source, tools, lambda pieces: tools.method.search(pieces, self.both))
        found = self.without_ignored(found)
        references = [self.library.videos[number] for number in {number for number, _ in found}]
        return query, Answer(name_matches(found, query, self.library), references)

    def without_ignored(self, found: Found) -> Found:
        count = len(self.library.videos)
        ignored = [segment for number, segment in found if number >= count]
        return [(number, rest) for number, segment in found if number < count for rest in outside_of(segment, ignored)]


def search_files(
    job: Job, queries: Sequence[Input], library: Library, result: Matches, controls: Controls | None = None
) -> Matches:
    controls, by_query = controls or Controls(), {}
    for query, answer in job.run("Searching", Search(library, describe_ignored(job, controls)), queries, result):
        by_query[query.id] = controls.wanted(answer.matches)
        result.videos[query.id] = query
        result.references |= {video.id: video for video in answer.references}
    if not by_query:
        raise nothing_readable(result)
    result.videos = result.references | result.videos
    result.matches = [match for query in queries for match in by_query.get(query.id, [])]
    return result


def describe_library(job: Job, videos: Sequence[Input], outcome: Outcome) -> Library:
    """In memory."""
    entries = sorted(job.run("Describing", Describe(), videos, outcome), key=lambda entry: entry[0].id)
    if not entries:
        raise nothing_readable(outcome)
    return Library.in_memory(entries)


def describe_ignored(job: Job, controls: Controls) -> Library | None:
    if not controls.ignore:
        return None
    library = describe_library(job, controls.ignore, outcome := Outcome())
    for problem in outcome.skipped:
        raise VcdError(f"cannot read {problem.path}, which is to be ignored: {problem.reason}")
    return library


def name_matches(found: Found, query: Video, library: Library) -> list[Match]:
    """One query's segments as matches, in order of time."""
    matches = [_match(segment, query, library.videos[video]) for video, segment in found]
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
