"""The stages of deduplication: index, search, and inspect."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.earlier import Earlier, identity
from vcd_torch.duplicates.files import Files
from vcd_torch.duplicates.findings import conclude
from vcd_torch.duplicates.grouping import Decisions, Grouping, decide_against
from vcd_torch.duplicates.indexed import OUT_OF_REACH, Indexed
from vcd_torch.duplicates.inspection import Inspect, InspectHere, Partner
from vcd_torch.duplicates.neighbours import FindNeighbours, FindSound, Member, Neighbours
from vcd_torch.duplicates.pairs import Candidate, Pair, Pairs, is_whole_copy
from vcd_torch.duplicates.spool import ExtractAndSpool, Spool
from vcd_torch.duplicates.verdict import Side, Verdict
from vcd_torch.engine.engine import Engine, nothing_readable
from vcd_torch.index.folder import FolderStore
from vcd_torch.index.joining import Joined
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.jobs.filters import MatchFilter
from vcd_torch.jobs.fingerprints import Extract
from vcd_torch.jobs.indexing import index_files
from vcd_torch.jobs.journal import Journal
from vcd_torch.jobs.searching import extract_ignored
from vcd_torch.results import Duplicates, Problem, Video

_BLANK = 8


class Rules(NamedTuple):
    match_filter: MatchFilter
    may_lose: Collection[str]
    min_overlap: float
    same_scene: bool


class Deduplication:
    def __init__(
        self, engine: Engine, files: Files, choices: Choices, rules: Rules, scratch: Path, indexes: Joined | None
    ) -> None:
        """With `files.against` or `indexes`, the kept file is from there, and only pairs across the two sides count.

        Where the videos are added to one of those `indexes`, the pairs among them count too.
        """
        self._engine, self._rules, self._match_filter = engine, rules, rules.match_filter
        self._files, self._choices, self._inputs, self._indexes = files, choices, files.inputs, indexes
        self._spool = None if engine.runtime.ray else Spool.in_folder(scratch / "spool")
        self._result, self._pairs = Duplicates(by_sound=engine.uses_sound), Pairs()
        self._reach: dict[str, tuple[int, int]] = {}

    def run(self, store: FolderStore, index_all: bool, journal: Path | None) -> Duplicates:
        """Unless `index_all`, files with the same bytes are indexed once."""
        files, indexes, result = self._files, self._indexes, self._result
        grows = indexes is not None and store in indexes.stores
        self._within = grows or not (files.against or indexes)
        self._twins = files.twins(self._choices.standing, self._engine.progress) if grows or not indexes else {}
        ignored, new = extract_ignored(self._engine, self._match_filter), self._index(store, index_all)
        theirs = indexes.snapshot() if indexes else None
        stored = {source.stored_id for source in self._inputs.values()}
        self._old = Indexed(theirs, theirs if theirs and grows else store.snapshot(), stored, self._inputs)
        snapshot = self._old.snapshot
        self._videos = {name: snapshot.videos[snapshot.numbers[stored]] for stored, name in new.items()}
        with closing(kept := self._journal(journal, ignored)):
            self._earlier = Earlier(kept, self._videos)
            members = {name: Member(name, 0 if grows else 2, 0) for name in self._old.videos} | {
                stored: Member(name, 0 if self._within else 1 + (name in files.against), self._earlier.joined[name])
                for stored, name in new.items()
            }
            pictures, _ = snapshot.pictures()
            seen = {name: member for name, member in members.items() if name in pictures.numbers}
            self._search(pictures, ignored and ignored.pictures()[0], seen)
            decisions = self._decide(pictures)
            refuted = self._pairs.drop_other_moments(decisions.head)
            if self._engine.uses_sound:
                # A file that can go has the sound of its keeper. Across two sides, all pairs count.
                staying = {name: one for name, one in members.items() if one.side or one.id not in decisions.removable}
                self._listen(snapshot, ignored, staying)
        if self._rules.same_scene:
            self._pairs.add_scenes(own[0] for own in refuted)
        conclude(result, self._pairs, decisions, self._twins, files, self._choices, self._rules.may_lose, self._within)
        stored_ids = {name: self._old.stored_ids[name] for name in files.against if name in self._old.videos}
        if indexes and (labels := indexes.labels(stored_ids.values())) is not None:
            result.labels = {name: labels[stored] for name, stored in stored_ids.items() if stored in labels}
            result.labelled = True
        return result

    def _index(self, store: FolderStore, index_all: bool) -> dict[str, str]:
        """The ids of the distinct videos that could be read, by their stored ids."""
        distinct = [source for source in self._inputs.values() if source.id not in self._twins]
        # A link on one side to a file on the other has the same stored id.
        everything = {source.stored_id: source for source in (*self._inputs.values(), *distinct)}
        sound, against = self._engine.uses_sound, self._files.against
        extract = ExtractAndSpool(self._spool, sound=sound) if self._spool else Extract(sound=sound)
        additions = index_files(self._engine, store, list(everything.values()) if index_all else distinct, extract)
        self._result.skipped, self._result.damaged = (
            [Problem(everything[one.path].id if one.path in everything else one.path, one.reason) for one in problems]
            for problems in (additions.skipped, additions.damaged)
        )

        stored = {*additions.added, *additions.unchanged, *additions.moved}
        readable = {source.stored_id: source.id for source in distinct if source.stored_id in stored}
        if against and len({name in against for name in readable.values()} | ({False} if self._twins else set())) < 2:
            raise nothing_readable(self._result)
        return readable

    def _journal(self, path: Path | None, ignored: Snapshot | None) -> Journal:
        """Between two sets of files each looks for the other, so there a result holds only for the same sets."""
        fixed = self._old.videos | (self._videos if self._files.against else {})
        others = sorted((name, identity(video)) for name, video in fixed.items()) if path else []
        conditions = self._engine.config, self._rules[2:], self._within, sorted(self._files.against), others
        ignoring = [shard.tensors for shard, _ in ignored.shards] if ignored else []
        return Journal(path, "dedup", *conditions, ignoring)

    def _search(self, snapshot: Snapshot, ignored: Snapshot | None, members: dict[str, Member]) -> None:
        result, wanted = self._result, self._match_filter.wanted_of
        found = self._neighbours(
            "Searching", FindNeighbours(snapshot, ignored, members, self._spool, self._rules.same_scene)
        )
        result.videos = {video.id: video for video, _ in found}
        whole = self._old.alike_in_bytes(result.videos.values())
        self._meet(match.ref_id for match in (*whole, *(one for _, own in found for part in own for one in part)))
        for video, neighbours in found:
            matches, not_ignored, weak, scenes = ([m for m in part if m.ref_id in result.videos] for part in neighbours)
            others = [result.videos[match.ref_id] for match in (*matches, *weak)]
            self._pairs.add(matches, wanted(video, not_ignored, others), wanted(video, weak, others))
            self._pairs.add_scenes(m for m in scenes if not self._match_filter.excluded.fit(result.videos[m.ref_id]))
        for match in whole:
            if Pair((match.query_id, match.ref_id)) not in self._pairs.matches:
                self._pairs.add(
                    [match], wanted(result.videos[match.query_id], [match], [result.videos[match.ref_id]]), []
                )

    def _listen(self, snapshot: Snapshot, ignored: Snapshot | None, members: dict[str, Member]) -> None:
        # Unlike pictures, sound is not sought again for a video that joins later.
        company = sorted((one.id, self._earlier.joined.get(one.id)) for one in members.values())
        key = hashlib.sha256(ascii(company).encode()).hexdigest()
        videos, found = self._result.videos, self._neighbours("Listening", FindSound(snapshot, ignored, members), key)
        videos |= {video.id: video for video, _ in found if not video.has_pictures}
        self._meet(match.ref_id for _, neighbours in found for match in neighbours.not_ignored)
        for video, neighbours in found:
            matches = [match for match in neighbours.not_ignored if {video.id, match.ref_id} <= videos.keys()]
            self._pairs.add_heard(self._match_filter.wanted_of(video, matches, [videos[m.ref_id] for m in matches]))

    def _neighbours(self, stage: str, task: FindNeighbours, key: str = "") -> list[tuple[Video, Neighbours]]:
        """Of each of the task's members that was given as a video, in order of id."""
        names = [member.id for member in task.members.values() if member.joined]
        found = {name: self._earlier.recall(Neighbours, stage, name, key) for name in names}
        left = [self._inputs[name] for name in names if found[name] is None]
        for video, own in self._engine.run(stage, task, left, self._result):
            self._earlier.note(own, [video.id, *(match.ref_id for part in own for match in part)], stage, video.id, key)
            found[video.id] = own
        return [(self._videos[name]._replace(id=name), own) for name, own in sorted(found.items()) if own is not None]

    def _meet(self, names: Iterable[str]) -> None:
        """Those of them that are in the indexes take part from here on."""
        met = sorted({name for name in names if name in self._old.videos} - self._inputs.keys())
        self._reach |= self._old.within_reach(met)
        self._files.add_against([self._old.input(name) for name in met], self._reach)
        self._result.videos |= {name: self._old.videos[name] for name in met}

    def _decide(self, snapshot: Snapshot) -> Decisions:
        @cache
        def shown_seconds(video: str) -> float:
            thumbnails = snapshot.tensor(snapshot.numbers[self._inputs[video].stored_id], "thumbnails")
            darkest, brightest = thumbnails.aminmax(dim=1)
            return self._result.videos[video].duration * float((brightest - darkest > _BLANK).float().mean())

        files, verdicts, may_lose = self._files, self._pairs.verdicts, self._rules.may_lose
        candidates = self._pairs.candidates(shown_seconds, self._rules.min_overlap)
        across = [(min(pair - files.against), min(pair & files.against)) for pair in candidates if pair & files.against]
        self._inspect(across, candidates, snapshot)
        decisions = decide_against(verdicts, files.against, files.in_bin, self._choices, may_lose)
        self._judge_by_the_index(sorted(pair for pair in across if pair[1] in self._old.videos), candidates, decisions)
        among = [pair for pair in candidates if not (pair & files.against or pair & decisions.removable.keys())]
        grouping = Grouping(self._result.videos, among, files.in_bin, self._choices, may_lose)
        while (own := grouping.decide(verdicts)).missing:
            self._inspect(own.missing, candidates, snapshot)
        versions = {name: entry for name, entry in decisions.versions.items() if name not in own.removable}
        return Decisions(decisions.removable | own.removable, own.versions | versions)

    def _judge_by_the_index(
        self, pairs: Iterable[tuple[str, str]], candidates: Mapping[Pair, Candidate], decisions: Decisions
    ) -> None:
        """A copy stays if the indexed video could not be inspected, or is the same file by another way."""
        videos, verdicts = self._result.videos, self._pairs.verdicts
        for video, old in pairs:
            matches = candidates[pair := Pair((video, old))].matches
            if verdicts[pair] and self._files.is_same_file(video, old):
                decisions.removable.pop(video, None)
                decisions.versions[video] = old, "the same file, or a link to it"
            elif not verdicts[pair] and video not in decisions.removable and is_whole_copy(matches):
                verdicts[pair] = Verdict(Side(videos[old]), Side(videos[video]), matches, settled=False)
                decisions.versions.setdefault(video, (old, OUT_OF_REACH))

    def _inspect(
        self, pairs: Iterable[tuple[str, str]], candidates: Mapping[Pair, Candidate], snapshot: Snapshot
    ) -> None:
        """The work is spread by the first video of each pair."""
        videos, verdicts, partners = self._result.videos, self._pairs.verdicts, defaultdict(list)
        for video, other in pairs:
            verdicts[pair := Pair((video, other))] = None
            is_gone = other in self._old.videos and other not in self._reach
            if is_gone or self._match_filter.review.rejected.between(videos[video], videos[other]):
                continue
            if verdict := self._earlier.recall(Verdict, video, other, self._reach.get(other)):
                self._enter(verdict)
            else:
                partners[video].append(Partner(self._inputs[other], videos[other], candidates.get(pair)))
        in_memory = any(partner.source.held is not None for own in partners.values() for partner in own)
        plan = {name: (videos[name], own) for name, own in partners.items()}
        task = (InspectHere if in_memory else Inspect)(plan, snapshot, self._spool, self._rules.min_overlap)
        for inspected, own in self._engine.run("Inspecting", task, [self._inputs[name] for name in plan], self._result):
            for partner, verdict in zip(partners[inspected.id], own, strict=True):
                if verdict:
                    both = inspected.id, partner.video.id
                    self._earlier.note(verdict, both, *both, self._reach.get(both[1]))
                    self._enter(verdict)

    def _enter(self, verdict: Verdict) -> None:
        one, two = verdict.reference, verdict.query
        completed = verdict._replace(reference=self._completed(one, two), query=self._completed(two, one))
        self._pairs.verdicts[Pair((one.video.id, two.video.id))] = completed

    def _completed(self, side: Side, other: Side) -> Side:
        """With its sidecars. Damage to its sound, which only an inspection meets, is reported."""
        name, damage, known = side.video.id, side.video.damage, self._result.videos[side.video.id]
        if damage and all(problem.path != name for problem in self._result.damaged):
            self._result.damaged.append(problem := Problem(name, damage))
            self._result.videos[name] = known._replace(damage=damage)
            self._engine.progress.damaged(problem)
        return side._replace(extras=(*side.extras, *self._files.sidecars(name, other.video.id)))
