"""The stage that inspects pairs of videos: their frames first, and then all else that the files hold."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from vcd_torch.duplicates.alignment import in_step, time_maps
from vcd_torch.duplicates.extras import find_extras, time_taken, tracks_of
from vcd_torch.duplicates.neighbours import compare_pair
from vcd_torch.duplicates.pairs import Candidate, with_query
from vcd_torch.duplicates.playback import Playback
from vcd_torch.duplicates.spool import Spool
from vcd_torch.duplicates.verdict import SAME_LENGTH, SAME_STILL_LENGTH, Side, Verdict, covers, within_overlap
from vcd_torch.engine.tasks import Task, Tools
from vcd_torch.errors import UnreadableVideo
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.results import Match, Video
from vcd_torch.sources.inputs import Input
from vcd_torch.video.contents import Contents

BROKEN_SOUND = "some of its sound could not be decoded"


class Partner(NamedTuple):
    source: Input
    video: Video
    candidate: Candidate | None
    """`None` if the two have not been searched for each other yet."""


class _Opened(NamedTuple):
    source: Input
    video: Video
    contents: Contents


class Inspect(Task):
    """Gives a verdict for each partner of the input, or `None` where the two cannot be played side by side."""

    value_type: ClassVar[Any] = list[Verdict | None]
    plan: dict[str, tuple[Video, list[Partner]]]
    snapshot: Snapshot
    spool: Spool | None
    min_overlap: float

    def run(self, source: Input, tools: Tools) -> tuple[Video, list[Verdict | None]]:
        video, partners = self.plan[source.id]
        with tools.reader.open_contents(source) as (local, contents):
            return video, [self._inspect(source, _Opened(local, video, contents), one, tools) for one in partners]

    def _inspect(self, source: Input, own: _Opened, partner: Partner, tools: Tools) -> Verdict | None:
        try:
            if not any(candidate := partner.candidate or Candidate([], [])):
                alone = self.snapshot.only(self.snapshot.numbers[source.stored_id], own.video)
                if not any(candidate := compare_pair(partner.source, partner.video, alone, self.spool, tools)):
                    return None
            with tools.reader.open_contents(partner.source) as (local, contents):
                return _judge(own, _Opened(local, partner.video, contents), candidate, self.min_overlap, tools)
        except UnreadableVideo:  # it was readable a moment ago; without a verdict, neither is called removable
            return None


class InspectHere(Inspect):
    """For partners in memory, which cannot travel."""

    value_type: ClassVar[Any] = None


def _judge(
    reference: _Opened, query: _Opened, candidate: Candidate, min_overlap: float, tools: Tools
) -> Verdict | None:
    """Along the matches and, unless one video then covers the other, along a weak candidate."""
    first = (candidate.matches or candidate.weak)[0]
    if first.query_id != query.video.id:
        reference, query = query, reference
    # Each frame of the reference is sought in the query, which must not be the one that dropped frames.
    if query.contents.frame_rate < 0.9 * reference.contents.frame_rate * (query.contents.frame_rate > 0):
        reference, query, candidate = query, reference, candidate.with_query(reference.video.id)

    verdict = _play(reference, query, in_step(candidate.matches), tools)
    verdict = verdict and within_overlap(verdict, min_overlap)
    if not _one_covers(verdict) and (guess := _play(reference, query, candidate.weak, tools)) and _one_covers(guess):
        # Songs share a cover frame: where nothing moves, only the same length makes them the same video.
        is_as_long = abs(reference.video.duration - query.video.duration) < SAME_STILL_LENGTH
        if is_as_long if guess.same_moment is None else guess.same_moment:
            verdict = guess
    return verdict and verdict._replace(
        reference=_with_contents(verdict.reference, reference, query, verdict),
        query=_with_contents(verdict.query, query, reference, verdict),
    )


def _one_covers(verdict: Verdict | None) -> bool:
    return verdict is not None and (
        covers(verdict.query, verdict.reference) or covers(verdict.reference, verdict.query)
    )


def _play(reference: _Opened, query: _Opened, matches: Sequence[Match], tools: Tools) -> Verdict | None:
    if not matches:
        return None
    playback = Playback(
        reference.video, query.video, matches, (reference.contents.frame_rate, query.contents.frame_rate)
    )
    with (
        tools.reader.open(reference.source, playback.reference.views) as reference_chunks,
        tools.reader.open(query.source, playback.query.views) as query_chunks,
    ):
        return playback.play(reference_chunks, query_chunks, tools.method.device)


def _with_contents(side: Side, own: _Opened, other: _Opened, verdict: Verdict) -> Side:
    contents, video = own.contents, side.video
    if any(track.damaged for track in contents.sound):
        video = video._replace(damage=video.damage or BROKEN_SOUND)
    maps = time_maps(with_query(verdict.matches, other.video.id), retimed := "re-timed" in verdict.edits)
    spans = [(match.ref_start, match.ref_end) for match in with_query(verdict.matches, other.video.id)]
    heard = (spans[0][0], spans[-1][1]) if verdict.overlap < 1 and side.extra_seconds <= SAME_LENGTH else None
    return side._replace(
        video=video,
        extras=tuple(find_extras(contents, other.contents, maps, retimed, heard)) if _one_covers(verdict) else (),
        is_hdr=contents.is_hdr,
        channels=max((track.channels for track in contents.sound), default=0),
        sound_bit_rate=max([1.0, *(track.bit_rate for track in contents.sound)]),
        taken=time_taken(contents.tags),
        bit_rate=max(1.0, 8 * contents.video_bytes / video.duration),
        tracks=tracks_of(contents),
    )
