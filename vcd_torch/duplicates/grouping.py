"""Forms the groups, and says which pairs to inspect for that. Being a copy is never inferred through a third file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from vcd_torch.duplicates.choices import DROPPED, Choices
from vcd_torch.duplicates.pairs import Pair
from vcd_torch.duplicates.ranking import best, why_go
from vcd_torch.duplicates.verdict import SAME_LENGTH, Verdict, advantages, is_same_video, why_stay
from vcd_torch.results import Video

Verdicts = Mapping[Pair, Verdict | None]
"""`None` where the two could not be played side by side."""

# Among hundreds of dubs of one video, a file stays once it has proved unlike this many.
_MOST_KEEPERS = 8


@dataclass
class Decisions:
    removable: dict[str, tuple[str, str]] = field(default_factory=dict)
    versions: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Both give, for a video, the kept file and the reason."""
    missing: list[tuple[str, str]] = field(default_factory=list)
    """Each a video and its likely keeper. The decisions are final once no inspection is missing."""

    def head(self, video: str) -> str:
        """The one kept file that stands for all versions of the video and their duplicates."""
        while entry := self.removable.get(video) or self.versions.get(video):
            video = entry[0]
        return video

    def judge(self, video: str, keeper: str, verdict: Verdict, choices: Choices, may_lose: Collection[str]) -> None:
        side, kept = verdict.seen_from(video)
        if choices.drops(video, keeper):
            self._remove(video, keeper, why_go(verdict, video, may_lose, DROPPED))
        elif not is_same_video(kept, side):
            return
        elif not (reason := why_stay(verdict, video, may_lose) or choices.why_stay(video, keeper)):
            self._remove(video, keeper, why_go(verdict, video, may_lose, choices.why_go(video, keeper)))
        # A shorter file that is better in some way is a contained clip.
        elif not (kept.extra_seconds > SAME_LENGTH and advantages(side, kept, may_lose)):
            self.versions.setdefault(video, (keeper, reason))

    def _remove(self, video: str, keeper: str, reason: str) -> None:
        self.removable[video] = keeper, reason
        self.versions.pop(video, None)


class Grouping:
    """Compares each set of copies with the one that looks the best, and again only if another proves better."""

    def __init__(
        self,
        videos: Mapping[str, Video],
        candidates: Iterable[Pair],
        in_bin: Callable[[str], bool],
        choices: Choices,
        may_lose: Collection[str],
    ) -> None:
        self._neighbours: dict[str, set[str]] = defaultdict(set)
        for pair in candidates:
            for video in pair:
                self._neighbours[video] |= pair - {video}
        self._binned, self._may_lose = set(filter(in_bin, self._neighbours)), may_lose
        self._videos, self._choices = videos, choices
        self._anchors = sorted(
            self._neighbours.keys() - self._binned, key=lambda video: (choices.standing(video), self._looks(video))
        )

    def decide(self, verdicts: Verdicts) -> Decisions:
        self._verdicts, self._decisions, self._open = verdicts, Decisions(), set(self._neighbours)
        self._peers: dict[str, set[str]] = {}
        self._edits: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._tried: Counter[str] = Counter()
        for anchor in self._anchors:
            while anchor in self._open:
                self._settle(anchor)
        return self._decisions

    def _settle(self, anchor: str) -> None:
        """Chooses a keeper among the anchor's copies, and decides on all that it covers."""
        if (copies := self._copies(anchor, ())) is None:
            return
        eligible = self._rivals(anchor, copies)
        if (keeper := best(anchor, copies, eligible, self._may_lose)) != anchor:
            # A poor anchor tells little of how its betters differ, so they are measured against one of their own.
            better = [one for one in eligible if best(anchor, copies, (anchor, one), self._may_lose) != anchor]
            second = min([keeper, *better], key=self._looks)
            if (copies := self._copies(second, {anchor, *copies})) is None:
                return
            keeper = best(second, copies, self._rivals(second, copies), self._may_lose)
            if keeper != second and (copies := self._copies(keeper, {second, *copies})) is None:
                return
        self._open.remove(keeper)
        peers: set[str] = set()
        for video, verdict in copies.items():
            self._decisions.judge(video, keeper, verdict, self._choices, self._may_lose)
            self._tried[video] += 1
            if video in self._decisions.removable or self._tried[video] >= _MOST_KEEPERS:
                self._open.remove(video)
            else:
                # Those that stay may yet be copies of each other, unless they were edited in different ways.
                peers.add(video)
                self._peers[video] = peers
                self._edits[video] = keeper, () if "edits" in self._may_lose else verdict.edits

    def _rivals(self, anchor: str, copies: Iterable[str]) -> set[str]:
        """Those that may be kept in its place, and itself."""
        standing = self._choices.standing
        return {video for video in (anchor, *copies) if standing(video) <= standing(anchor)} - self._binned

    def _copies(self, centre: str, known: Collection[str]) -> dict[str, Verdict] | None:
        """All that are the same video as `centre`, found through each other; `None` while inspections are missing."""
        copies: dict[str, Verdict] = {}
        seen, waiting, missing = {centre}, {centre, *known}, []
        while reached := sorted({other for video in waiting for other in (video, *self._near(video))} - seen):
            seen.update(reached)
            waiting = set()
            for video in reached:
                if video not in self._open or self._are_edited_differently(video, centre):
                    continue
                if (pair := Pair((video, centre))) not in self._verdicts:
                    missing.append(video)
                elif (verdict := self._verdicts[pair]) and _are_same_video(verdict):
                    copies[video] = verdict
                    waiting.add(video)
        if not missing:
            return copies
        self._decisions.missing += [(video, centre) for video in missing]
        # What is decided for these and their neighbours hangs on the answers, as it does for the next beyond them.
        waiting = seen.union(*map(self._near, missing))
        self._open -= waiting.union(*map(self._near, waiting - seen))
        return None

    def _looks(self, name: str) -> tuple[int, int, str]:
        """Without an inspection, the best guess for the keeper comes first."""
        video = self._videos[name]
        return -round(video.duration), -video.size * video.width * video.height, name

    def _near(self, video: str) -> set[str]:
        return self._neighbours[video] | self._peers.get(video, set())

    def _are_edited_differently(self, video: str, other: str) -> bool:
        one, two = self._edits.get(video), self._edits.get(other)
        return one is not None and two is not None and one[0] == two[0] and one[1] != two[1]


def decide_against(
    verdicts: Verdicts,
    against: Collection[str],
    in_bin: Callable[[str], bool],
    choices: Choices,
    may_lose: Collection[str],
) -> Decisions:
    """The kept file is always one of `against`."""
    decisions = Decisions()
    for pair in sorted(
        verdicts, key=lambda pair: (min(choices.standing(v) for v in pair if v in against), sorted(pair))
    ):
        video, keeper = sorted(pair, key=lambda video: video in against)
        if (verdict := verdicts[pair]) and video not in decisions.removable and not in_bin(keeper):
            decisions.judge(video, keeper, verdict, choices, may_lose)
    return decisions


def _are_same_video(verdict: Verdict) -> bool:
    return is_same_video(verdict.query, verdict.reference) or is_same_video(verdict.reference, verdict.query)
