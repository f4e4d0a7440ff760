"""The stages of deduplication: index, search, and inspect."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.files import Files
from vcd_torch.duplicates.findings import conclude
from vcd_torch.duplicates.grouping import Decisions, Grouping, decide_against
from vcd_torch.duplicates.inspection import Inspect, InspectHere, Partner
from vcd_torch.duplicates.neighbours import FindNeighbours, FindSound, Member
from vcd_torch.duplicates.pairs import Candidate, Pair, Pairs
from vcd_torch.duplicates.spool import ExtractAndSpool, Spool
from vcd_torch.duplicates.verdict import Side
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.jobs.fingerprints import Extract
from vcd_torch.jobs.indexing import index_files
from vcd_torch.jobs.searching import extract_ignored
from vcd_torch.results import Duplicates, Problem

_BLANK = 8


class Deduplication:
    def __init__(
        self,
        engine: Engine,
        files: Files,
        choices: Choices,
        match_filter: MatchFilter,
        may_lose: Collection[str],
        scratch: Path,
    ) -> None:
        """With `files.against`, only pairs of one video from each side count, and the kept file is from there."""
        self._engine, self._match_filter, self._may_lose = engine, match_filter, may_lose
        self._files, self._choices, self._inputs, self._against = files, choices, files.inputs, files.against
        self._twins = files.twins(choices.standing, engine.progress)
        self._spool = None if engine.runtime.ray else Spool.in_folder(scratch / "spool")
        self._result, self._pairs = Duplicates(by_sound=engine.uses_sound), Pairs()

    def run(self, store: FolderStore, index_all: bool) -> Duplicates:
        """Unless `index_all`, files with the same bytes are indexed once."""
        result, ignored = self._result, extract_ignored(self._engine, self._match_filter)
        members = self._index(store, index_all)
        pictures, _ = (snapshot := store.snapshot()).pictures()
        seen = {name: member for name, member in members.items() if name in pictures.numbers}
        self._search(pictures, ignored and ignored.pictures()[0], seen)
        decisions = self._decide(pictures)
        if self._engine.uses_sound:
            # A file that can go has the sound of its keeper. Across two sides, all pairs count.
            staying = {name: one for name, one in members.items() if one.side or one.id not in decisions.removable}
            self._listen(snapshot, ignored, staying)
        return conclude(result, self._pairs, decisions, self._twins, self._files, self._choices, self._may_lose)

    def _index(self, store: FolderStore, index_all: bool) -> dict[str, Member]:
        """The distinct videos that could be read, by their stored ids."""
        distinct = [source for source in self._inputs.values() if source.id not in self._twins]
        # A link on one side to a file on the other has the same stored id.
        everything = {source.stored_id: source for source in (*self._inputs.values(), *distinct)}
        sound = self._engine.uses_sound
        extract = ExtractAndSpool(self._spool, sound=sound) if self._spool else Extract(sound=sound)
        additions = index_files(self._engine, store, list(everything.values()) if index_all else distinct, extract)
        self._result.skipped, self._result.damaged = (
            [Problem(everything[one.path].id if one.path in everything else one.path, one.reason) for one in problems]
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

    def _search(self, snapshot: Snapshot, ignored: Snapshot | None, members: dict[str, Member]) -> None:
        result, wanted = self._result, self._match_filter.wanted_of
        task = FindNeighbours(snapshot, ignored, members, self._spool)
        done = self._engine.run("Searching", task, [self._inputs[member.id] for member in members.values()], result)
        found = sorted(done, key=lambda entry: entry[0].id)
        result.videos = {video.id: video for video, _ in found}
        for video, neighbours in found:
            matches, not_ignored, weak = ([m for m in part if m.ref_id in result.videos] for part in neighbours)
            others = [result.videos[match.ref_id] for match in (*matches, *weak)]
            self._pairs.add(matches, wanted(video, not_ignored, others), wanted(video, weak, others))

    def _listen(self, snapshot: Snapshot, ignored: Snapshot | None, members: dict[str, Member]) -> None:
        videos, task = self._result.videos, FindSound(snapshot, ignored, members)
        done = self._engine.run("Listening", task, [self._inputs[one.id] for one in members.values()], self._result)
        found = sorted(done, key=lambda entry: entry[0].id)
        videos |= {video.id: video for video, _ in found if not video.has_pictures}
        for video, neighbours in found:
            matches = [match for match in neighbours.not_ignored if {video.id, match.ref_id} <= videos.keys()]
            self._pairs.add_heard(self._match_filter.wanted_of(video, matches, [videos[m.ref_id] for m in matches]))

    def _decide(self, snapshot: Snapshot) -> Decisions:
        @cache
        def shown_seconds(video: str) -> float:
            thumbnails = snapshot.tensor(snapshot.numbers[self._inputs[video].stored_id], "thumbnails")
            darkest, brightest = thumbnails.aminmax(dim=1)
            return self._result.videos[video].duration * float((brightest - darkest > _BLANK).float().mean())

        candidates, verdicts = self._pairs.candidates(shown_seconds), self._pairs.verdicts
        if self._against:
            self._inspect(
                [(min(pair - self._against), min(pair & self._against)) for pair in candidates], candidates, snapshot
            )
            return decide_against(verdicts, self._against, self._files.in_bin, self._choices, self._may_lose)
        grouping = Grouping(self._result.videos, candidates, self._files.in_bin, self._choices, self._may_lose)
        while (decisions := grouping.decide(verdicts)).missing:
            self._inspect(decisions.missing, candidates, snapshot)
        return decisions

    def _inspect(
        self, pairs: Iterable[tuple[str, str]], candidates: Mapping[Pair, Candidate], snapshot: Snapshot
    ) -> None:
        """The work is spread by the first video of each pair."""
        videos, verdicts, partners = self._result.videos, self._pairs.verdicts, defaultdict(list)
        for video, other in pairs:
            verdicts[pair := Pair((video, other))] = None
            if not self._match_filter.review.rejected.between(videos[video], videos[other]):
                partners[video].append(Partner(self._inputs[other], videos[other], candidates.get(pair)))
        in_memory = any(partner.source.held is not None for own in partners.values() for partner in own)
        plan = {name: (videos[name], own) for name, own in partners.items()}
        task = (InspectHere if in_memory else Inspect)(plan, snapshot, self._spool)
        for _, own in self._engine.run("Inspecting", task, [self._inputs[name] for name in plan], self._result):
            for verdict in filter(None, own):
                one, two = verdict.reference, verdict.query
                sides = {"reference": self._completed(one, two), "query": self._completed(two, one)}
                verdicts[Pair((one.video.id, two.video.id))] = verdict._replace(**sides)

    def _completed(self, side: Side, other: Side) -> Side:
        """With its sidecars. Damage to its sound, which only an inspection meets, is reported."""
        name, damage, known = side.video.id, side.video.damage, self._result.videos[side.video.id]
        if damage and all(problem.path != name for problem in self._result.damaged):
            self._result.damaged.append(problem := Problem(name, damage))
            self._result.videos[name] = known._replace(damage=damage)
            self._engine.progress.damaged(problem)
        return side._replace(extras=(*side.extras, *self._files.sidecars(name, other.video.id)))
