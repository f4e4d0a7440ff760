"""The passes of deduplication: index, search, and inspect."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from vcd_torch.duplicates.grouping import form_groups, next_pairs
from vcd_torch.duplicates.identical import find_twins
from vcd_torch.duplicates.inspecting import Inspect, InspectHere, Partner
from vcd_torch.duplicates.neighbours import FindNeighbours, Member
from vcd_torch.duplicates.pairs import Couple, Lead, Pairs
from vcd_torch.duplicates.relations import needs_inspecting
from vcd_torch.duplicates.reporting import add_groups, add_relations
from vcd_torch.duplicates.spool import DescribeAndSpool, Spool
from vcd_torch.duplicates.verdict import Side, is_same_video, why_keep
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.library import Library
from vcd_torch.jobs.controls import Controls
from vcd_torch.jobs.forms import Describe
from vcd_torch.jobs.indexing import index_files
from vcd_torch.jobs.searching import describe_ignored
from vcd_torch.passes.job import Job, nothing_readable
from vcd_torch.results import Duplicates, Group, Problem
from vcd_torch.sources.inputs import Input

_BLANK = 8


class Deduplication:
    def __init__(
        self, job: Job, videos: Sequence[Input], against: Sequence[Input], controls: Controls, scratch: Path
    ) -> None:
        """With `against`, only pairs of one video from each side count, and the file to keep is always from there."""
        self._job, self._controls = job, controls
        self._inputs = {source.id: source for source in (*videos, *against)}
        self._against = {source.id for source in against}
        self._twins = find_twins(self._inputs.values(), self._against)
        self._spool = None if job.runtime.ray else Spool.in_folder(scratch / "spool")
        self._result, self._pairs = Duplicates(), Pairs()

    def run(self, store: FolderStore, index_all: bool) -> Duplicates:
        """Unless `index_all`, files with the same bytes are indexed once."""
        result, ignored = self._result, describe_ignored(self._job, self._controls)
        members = self._index(store, index_all)
        self._search(library := store.library(), ignored, members)
        groups = self._group(library)
        add_relations(result, self._pairs, groups, every_pair=bool(self._against))
        add_groups(result, self._pairs, groups, self._twins, self._inputs)
        if self._against:
            matched = {name for match in result.matches for name in (match.query_id, match.ref_id)}
            result.leaks = sorted(matched & (self._inputs.keys() - self._against))
        result.matches.sort(key=lambda match: (match.query_id, match.query_start, match.ref_id))
        return result

    def _index(self, store: FolderStore, index_all: bool) -> dict[str, Member]:
        """The distinct videos that could be read, by their stored ids."""
        everything = list(self._inputs.values())
        distinct = [source for source in everything if source.id not in self._twins]
        describe = DescribeAndSpool(self._spool) if self._spool else Describe()
        additions = index_files(self._job, store, everything if index_all else distinct, describe)
        shown = {source.stored_id: source.id for source in everything}
        self._result.skipped, self._result.damaged = (
            [Problem(shown.get(one.path, one.path), one.reason) for one in problems]
            for problems in (additions.skipped, additions.damaged)
        )

        stored = {*additions.added, *additions.unchanged, *additions.moved}
        members = {
            source.stored_id: Member(source.id, 1 + (source.id in self._against) if self._against else 0)
            for source in distinct
            if source.stored_id in stored
        }
        if self._against and len({side for _, side in members.values()} | ({1} if self._twins else set())) < 2:
            raise nothing_readable(self._result)
        return members

    def _search(self, library: Library, ignored: Library | None, members: dict[str, Member]) -> None:
        result, wanted = self._result, self._controls.wanted
        task = FindNeighbours(library, ignored, members, self._spool)
        done = self._job.run("Searching", task, [self._inputs[member.id] for member in members.values()], result)
        found = sorted(done, key=lambda entry: entry[0].id)
        result.videos = {video.id: video for video, _ in found}
        for _, neighbours in found:
            matches, not_ignored, hunches = ([m for m in part if m.ref_id in result.videos] for part in neighbours)
            self._pairs.add(matches, wanted(not_ignored), wanted(hunches))

    def _group(self, library: Library) -> list[Group]:
        @cache
        def shown_seconds(video: str) -> float:
            thumbnails = library.tensor(library.numbers[self._inputs[video].stored_id], "thumbnails")
            darkest, brightest = thumbnails.aminmax(dim=1)
            return self._result.videos[video].duration * float((brightest - darkest > _BLANK).float().mean())

        matched, verdicts = self._pairs.matches, self._pairs.verdicts
        leads = self._pairs.leads(couple for couple in matched if needs_inspecting(matched[couple], shown_seconds))
        groups: list[Group] = []
        while pairs := next_pairs(leads, verdicts, [] if self._against else groups):
            while pairs:
                self._inspect(pairs, leads, library)
                groups, pairs = form_groups(verdicts, self._why_keep)
        return groups

    def _inspect(self, pairs: Iterable[tuple[str, str]], leads: Mapping[Couple, Lead], library: Library) -> None:
        """Each pair is a query and a reference, unless a lead has them the other way round."""
        videos, verdicts, partners = self._result.videos, self._pairs.verdicts, defaultdict(list)
        for pair in pairs:
            verdicts[couple := Couple(pair)] = None
            if not self._against or len(couple & self._against) == 1:
                query, reference = leads[couple].ids if couple in leads else pair
                partners[reference].append(Partner(self._inputs[query], videos[query], leads.get(couple)))
        in_memory = any(partner.source.held is not None for own in partners.values() for partner in own)
        plan = {name: (videos[name], own) for name, own in partners.items()}
        task = (InspectHere if in_memory else Inspect)(plan, library, self._spool)
        for video, own in self._job.run("Inspecting", task, [self._inputs[name] for name in plan], self._result):
            for partner, verdict in zip(partners[video.id], own, strict=True):
                verdicts[Couple((video.id, partner.video.id))] = verdict

    def _why_keep(self, kept: Side, other: Side) -> str | None:
        if not self._against:
            return why_keep(kept, other)
        is_covered = kept.video.id in self._against and is_same_video(kept, other)
        return (why_keep(kept, other) or "the other side shows all of it") if is_covered else None
