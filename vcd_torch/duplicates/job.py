"""The passes of deduplication: index, search, inspect, and sort the pairs into kinds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from vcd_torch.duplicates.grouping import Couple, form_groups, keepers, next_pairs
from vcd_torch.duplicates.identical import identical_sets, is_link
from vcd_torch.duplicates.inspecting import Inspect, InspectHere, Partner
from vcd_torch.duplicates.neighbours import FindNeighbours, Member
from vcd_torch.duplicates.relations import needs_inspecting, relate, shared_parts
from vcd_torch.duplicates.verdict import Side, Verdict, is_same_video, why_keep
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.library import Library
from vcd_torch.jobs.controls import Controls
from vcd_torch.jobs.indexing import index_files
from vcd_torch.jobs.searching import describe_ignored
from vcd_torch.passes.job import Job, nothing_readable
from vcd_torch.results import Duplicates, Group, Match, Problem, summarise
from vcd_torch.sources.inputs import Input

_BLANK = 8


class Deduplication:
    def __init__(self, job: Job, videos: Sequence[Input], against: Sequence[Input], controls: Controls) -> None:
        """With `against`, only pairs of one video from each side count, and the file to keep is always from there."""
        self._job, self._controls = job, controls
        self._inputs = {source.id: source for source in (*videos, *against)}
        self._against = {source.id for source in against}
        self._twins = self._find_twins()
        self._result = Duplicates()
        self._matches: dict[Couple, list[Match]] = {}
        self._not_ignored: dict[Couple, list[Match]] = {}
        self._leads: dict[Couple, list[Match]] = {}
        """The pairs that may be the same video, each with its matches or its hunch."""
        self._verdicts: dict[Couple, Verdict | None] = {}

    def run(self, store: FolderStore, index_all: bool) -> Duplicates:
        result = self._result
        groups = self._group(self._search(store, index_all))
        self._relate(groups)
        self._report_groups(groups)
        result.matches.sort(key=lambda match: (match.query_id, match.query_start, match.ref_id))
        return result

    def _find_twins(self) -> dict[str, str]:
        """Each file that is the same as another byte for byte, with the one that stands for it."""
        twins: dict[str, str] = {}
        for files in identical_sets(self._inputs.values()):
            ids = [source.id for source in files]
            if original := next((name for name in ids if name in self._against or not self._against), None):
                twins |= {name: original for name in ids if name != original and name not in self._against}
        return twins

    def _search(self, store: FolderStore, index_all: bool) -> Library:
        job, result = self._job, self._result
        ignored = describe_ignored(job, self._controls)
        distinct = [source for source in self._inputs.values() if source.id not in self._twins]
        shown = {source.stored_id: source.id for source in self._inputs.values()}
        additions = index_files(job, store, list(self._inputs.values()) if index_all else distinct)
        result.skipped = [
            Problem(shown.get(problem.path, problem.path), problem.reason) for problem in additions.skipped
        ]
        stored = {*additions.added, *additions.unchanged, *additions.moved}
        members = [source for source in distinct if source.stored_id in stored]
        sides = {
            source.id: Member(source.stored_id, 1 + (source.id in self._against) if self._against else 0)
            for source in members
        }
        if self._against and len({side for _, side in sides.values()} | ({1} if self._twins else set())) < 2:
            raise nothing_readable(result)

        library = store.library()
        entries = {video.id: video for video in library.videos}
        found = []
        for video, neighbours in job.run("Searching", FindNeighbours(library, ignored, sides), members, result):
            result.videos[video.id] = entries[sides[video.id].stored_id]._replace(id=video.id)
            found.append([[replace(match, ref_id=shown[match.ref_id]) for match in part] for part in neighbours])
        for matches, not_ignored in found:
            self._keep_best_direction(matches, self._controls.wanted(not_ignored))
        return library

    def _keep_best_direction(self, matches: list[Match], wanted: list[Match]) -> None:
        def merit(matches: list[Match]) -> tuple[float, float, str]:
            (pair,) = summarise(matches)
            area = max(matches[0].query_region.area, matches[0].ref_region.area)
            return round(pair.query_coverage + pair.ref_coverage, 1), round(area, 1), pair.query_id

        for reference in sorted({match.ref_id for match in wanted} & self._result.videos.keys()):
            couple = Couple((wanted[0].query_id, reference))
            own, kept = ([match for match in part if match.ref_id == reference] for part in (matches, wanted))
            if hunches := [match for match in own if not match.score]:
                self._leads[couple] = hunches
            own, kept = ([match for match in part if match.score] for part in (own, kept))
            if kept and (couple not in self._matches or merit(own) > merit(self._matches[couple])):
                self._matches[couple], self._not_ignored[couple] = own, kept

    def _group(self, library: Library) -> list[Group]:
        numbers = {video.id: number for number, video in enumerate(library.videos)}

        @cache
        def shown_seconds(video: str) -> float:
            darkest, brightest = library.tensor(numbers[self._inputs[video].stored_id], "thumbnails").aminmax(dim=1)
            return self._result.videos[video].duration * float((brightest - darkest > _BLANK).float().mean())

        for couple, matches in self._matches.items():
            if needs_inspecting(matches, shown_seconds):
                query = matches[0].query_id
                hunches = [one if one.query_id == query else one.swapped() for one in self._leads.get(couple, [])]
                self._leads[couple] = matches + hunches
        groups: list[Group] = []
        while pairs := next_pairs(self._leads, self._verdicts, [] if self._against else groups):
            while pairs:
                self._inspect(pairs)
                groups, pairs = form_groups(self._verdicts, self._why_keep)
        return groups

    def _inspect(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Each pair is a query and a reference, unless they have been matched the other way round."""
        videos, partners = self._result.videos, defaultdict(list)
        for query, reference in pairs:
            self._verdicts[couple := Couple((query, reference))] = None
            if self._against and len(couple & self._against) != 1:
                continue
            if matches := self._leads.get(couple, []):
                query, reference = matches[0].query_id, matches[0].ref_id
            partners[reference].append(Partner(self._inputs[query], videos[query], matches))
        if not partners:
            return
        in_memory = any(partner.source.held is not None for own in partners.values() for partner in own)
        task = (InspectHere if in_memory else Inspect)({name: (videos[name], own) for name, own in partners.items()})
        for video, verdicts in self._job.run(
            "Inspecting", task, [self._inputs[name] for name in partners], self._result
        ):
            for partner, verdict in zip(partners[video.id], verdicts, strict=True):
                self._verdicts[Couple((video.id, partner.video.id))] = verdict

    def _why_keep(self, kept: Side, other: Side) -> str | None:
        if not self._against:
            return why_keep(kept, other)
        is_covered = kept.video.id in self._against and is_same_video(kept, other)
        return (why_keep(kept, other) or "shows the same") if is_covered else None

    def _relate(self, groups: list[Group]) -> None:
        """Of the pairs between two groups, one is reported: that of their kept files where possible."""
        result, shared, seen = self._result, [], set()
        keeper = keepers(groups)

        def order(couple: Couple) -> tuple[bool, int, list[str]]:
            return couple not in self._verdicts, len(couple & keeper.keys()), sorted(couple)

        for couple, verdict in self._verdicts.items():
            if verdict and couple not in self._matches:
                self._matches[couple] = self._not_ignored[couple] = verdict.matches
        for couple in sorted(self._matches, key=order):
            if len(ends := Couple(keeper.get(video, video) for video in couple)) < 2:
                continue
            if (related := relate(self._matches[couple], self._verdicts.get(couple))) is None:
                shared += self._not_ignored[couple]
            elif ends not in seen or self._against:
                seen.add(ends)
                getattr(result, related[0]).append(related[1])
                result.matches += self._not_ignored[couple]
        result.shared = shared_parts(shared, result.videos)
        result.matches += shared

    def _report_groups(self, groups: list[Group]) -> None:
        result = self._result
        reasons = {group.keep: dict(group.reasons) for group in groups}
        keeper = keepers(groups)
        evidence = {}
        for copy, kept in keeper.items():
            verdict = self._verdicts[Couple((copy, kept))]
            assert verdict
            evidence[copy] = [match if match.query_id == copy else match.swapped() for match in verdict.matches]
        failures = {problem.path: problem.reason for problem in result.skipped}
        for twin, original in self._twins.items():
            if original not in result.videos:
                if original in failures and twin not in failures:
                    result.skipped.append(Problem(twin, failures[original]))
                continue
            video = result.videos[twin] = result.videos[original]._replace(
                id=twin, location=self._inputs[twin].location
            )
            kept = keeper.get(original, original)
            own = reasons.setdefault(kept, {})
            own[twin] = own.get(original, "the same bytes")
            evidence[twin] = [replace(match, query_id=twin) for match in evidence.get(original, [])] or [
                Match.of_whole(video, result.videos[original])
            ]
        for kept, own in sorted(reasons.items()):
            # Whoever deletes the duplicates must not be left with a link to one of them, or to nothing.
            name = self._inputs[kept].location if is_link(self._inputs[kept]) else kept
            result.videos.setdefault(name, result.videos[kept]._replace(id=name))
            result.groups.append(Group(name, sorted(own), dict(sorted(own.items()))))
            result.matches += [replace(match, ref_id=name) for copy in own for match in evidence[copy]]
