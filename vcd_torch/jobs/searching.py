"""Finds the copies that query videos hold, in an index or in other files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vcd_torch.index.library import Library
from vcd_torch.jobs.job import Job, nothing_readable
from vcd_torch.methods.base import Found
from vcd_torch.results import Match, Matches, Segment, Video
from vcd_torch.video.discovery import VideoFile
from vcd_torch.video.frames import Chunk


def search_files(job: Job, queries: Sequence[VideoFile], library: Library, result: Matches) -> Matches:
    def search(chunks: Iterator[Chunk]) -> Found:
        return job.method.search(job.method.describe_query(chunks), library)

    by_query = {}
    for query, found in job.map("Searching", search, queries, job.method.query_views, result):
        by_query[query.id] = name_matches(found, query, library)
        for video in (query, *(library.videos[number] for number, _ in found)):
            result.videos[video.id] = video._replace(location=os.path.realpath(video.id))
    if not by_query:
        raise nothing_readable(result)
    result.matches = [match for file in queries for match in by_query.get(str(file.path), [])]
    return result


def compare_files(job: Job, queries: Sequence[VideoFile], references: Sequence[VideoFile]) -> Matches:
    result = Matches()
    entries = job.map("Describing", job.method.describe, references, job.method.stored_views, result)
    library = Library.in_memory(sorted(entries, key=lambda entry: entry[0].id))
    if not library.videos:
        raise nothing_readable(result)
    return search_files(job, queries, library, result)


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
