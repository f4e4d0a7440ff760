"""Decides, round by round, which tiles of one query window are worth verifying, and gathers their pairs in tracks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.geometric.alignment import FRAMES, THUMBNAILS
from vcd_torch.methods.geometric.freezes import Freeze
from vcd_torch.methods.geometric.retrieval import Candidate
from vcd_torch.methods.geometric.scoring import Scorer
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE, UNIT_SLOPE
from vcd_torch.methods.geometric.shots import Shots
from vcd_torch.methods.geometric.stills import Still
from vcd_torch.methods.geometric.thumbnails import SHAPE, Reference
from vcd_torch.methods.geometric.tracks import LEAST_CUT, LIKELY, PROMISING, SURE, Line, Track
from vcd_torch.methods.geometric.verification import PAIRS
from vcd_torch.methods.geometric.warps import TRANSPOSE, is_plausible, whole_frame_near
from vcd_torch.methods.geometric.windows import Box, Span, Window, box_of, lies_in, same_place
from vcd_torch.results import Segment

# For each round: how many frames lie at least between two seeds in one reference, and how many seeds may have been
# tried in a cell. The first round alone finds most copies, so the others start from what it leaves.
ROUNDS = ((180, 1), (60, 2), (45, 3), (30, 3), (20, 3), (20, 3))
_CELL = 2 * QUERY_RATE
# Each reference that is found in a cell earns this many further tries: a search takes as long as its answer needs.
_EARNED = 12
LEAST_LAG = 2
"""Seconds by which a video must have gone on before it can be said to repeat itself."""
# A shot resembles its own past. It is taken to last this many seconds at most, or since a cut that is this clear.
_LONGEST_SHOT, _SHOT_CUT = 30, 1.0
# A run of so many frames is also seen in a time lapse of this speed.
_LEAST_FOR_LAPSE, _LAPSE = 40, 3
# That leaves out so much that fewer pairs could be any shots of one scene which follow each other in both videos.
_LAPSE_PAIRS = 4
# Frames with less misfit than this lie on each other, whether or not they show the same moment.
_FITTING = -2.0
_NO_MASK, _WHOLE = np.full(SHAPE, 255, np.uint8), (0, 0, SHAPE[1], SHAPE[0])

Cell = tuple[int, bool]
"""Tries are counted for so many frames, and apart for insets: what lies around one may resemble many references."""


class Scope(NamedTuple):
    """Narrows the search for one query, where not every copy is wanted."""

    prefer: Callable[[NDArray], NDArray] = np.ones_like
    """By how much to multiply the votes for these references; 0 rules one out."""
    enough: float = np.inf
    """A moment that this many references show is not compared with more."""
    admits: Callable[[Candidate], bool] = lambda _: True
    """One that is ruled out takes the weaker ones of its reference and cell with it."""
    itself: int | None = None
    """The query's own number in the library. Only the videos before it count then, and its own earlier seconds."""


class Seed(NamedTuple):
    """A tile whose line is to be found."""

    reference: Reference
    frame: int
    thumbnail: int
    """The middles of what is compared."""
    warp: NDArray
    box: Box
    strength: float = 0.0
    mask: NDArray = _NO_MASK
    stride: int = 1
    """Both videos are seen as a time lapse of this speed."""


class Step(NamedTuple):
    """A tile on a known line."""

    reference: Reference
    line: Line
    first: int
    warps: NDArray
    """(K, 3, 3), or (3, 3) for all."""
    mask: NDArray
    moving: bool = False
    track: Track | None = None
    """The one that it extends."""
    earlier: Segment | None = None
    """The copy of the window before that it goes on with."""

    @property
    def stride(self) -> int:
        return 1


class Plan(NamedTuple):
    seeds: list[Seed]
    steps: list[Step]
    stills: list[Still]
    freezes: list[Freeze]


class Planner:
    def __init__(
        self, window: Window, snapshot: Snapshot, scorer: Scorer, scope: Scope, unfinished: list[Track]
    ) -> None:
        """`unfinished` are the tracks that reached the end of the window before."""
        self.window, self.scope, self._snapshot, self._scorer = window, scope, snapshot, scorer
        self.tracks: dict[Reference, list[Track]] = defaultdict(list)
        self.shots = Shots(window)
        self._references = {(one.reference.number, one.reference.tone): one.reference for one in unfinished}
        self._resumed = [self._resume(track) for track in unfinished]
        self._seeds: dict[Reference, list[Seed]] = defaultdict(list)
        self._waiting: list[Seed] = []
        self._tried: dict[Reference, list[Seed]] = defaultdict(list)
        self._tries: Counter[Cell] = Counter()
        self._done: set[tuple] = set()

    def propose(self, candidates: list[Candidate]) -> None:
        seeds = []
        for candidate in _admitted(candidates, self.scope):
            if (key := (candidate.video, candidate.tone)) not in self._references:
                self._references[key] = Reference(self._snapshot, *key)
            reference, warp = self._references[key], candidate.warp
            warp = TRANSPOSE @ warp if self.window.is_upright else warp
            warp = warp @ TRANSPOSE if reference.is_upright else warp
            if not is_plausible(warp):
                continue
            frame = min(round(candidate.time * QUERY_RATE), self.window.length - 1)
            thumbnail = round(candidate.ref_time * THUMBNAIL_RATE)
            if self._is_present(reference, frame, thumbnail):
                continue
            seed = Seed(reference, frame, thumbnail, warp, box_of(warp), candidate.strength)
            seeds.append(seed)
            self._seeds[reference].append(seed)
            # Most copies fill the frame, and in a fast pan points match the frames next to the true one.
            if (whole := whole_frame_near(warp)) is not None:
                share = 1.01 if abs(whole - warp)[:, :2].max() < 0.05 else 0.6
                seeds.append(Seed(reference, frame, thumbnail, whole, _WHOLE, share * seed.strength))
        preferences = self.scope.prefer(np.array([seed.reference.number for seed in seeds], int))
        merits = preferences * [seed.strength for seed in seeds]
        self._waiting = [seeds[at] for at in np.argsort(-merits, kind="stable")]

    def plan(self, spacing: int, tries: int) -> Plan:
        tracks = [track for own in self.tracks.values() for track in own if track.odds > PROMISING]
        plan, self._resumed = Plan([], self._resumed, [], []), []
        for track in tracks:
            plan.steps.extend(self._follow(track))
            plan.steps.extend(self._refit(track))
            plan.seeds.extend(self._realign(track))
            plan.stills.extend(self.shots.stills_along(track))
        self._sow(plan, spacing, tries)
        return plan

    def absorb(
        self, results: list[tuple[Seed | Step, Line, NDArray]], stills: list[Still], freezes: list[Freeze]
    ) -> None:
        """Each tile comes with the line that it was measured along, and its pairs."""
        self.shots.absorb(stills, freezes)
        grown: dict[Track, list[NDArray]] = defaultdict(list)
        fresh = []
        for tile, line, pairs in results:
            if isinstance(tile, Seed) and tile.reference.number == self.scope.itself and len(pairs):
                # From a seed in the recent past, the best line may be the one on which a video shows itself.
                best = pairs[pairs["gain"].argmax()]
                if self._is_present(tile.reference, round(best["frame"]), best["thumbnail"]):
                    continue
            if isinstance(tile, Step) and tile.track:
                grown[tile.track].append(pairs)
            elif (pairs["gain"] > 0).sum() >= (_LAPSE_PAIRS if tile.stride > 1 else 1):
                earlier = tile.earlier if isinstance(tile, Step) else None
                fresh.append(Track(self.window, tile.reference, self._scorer, pairs, line, earlier))
        for track, parts in grown.items():
            self.tracks[track.reference].remove(track)
            longer = track.extended(*parts)
            fresh.insert(0, longer if longer.has_run else track)
        for track in fresh:
            if track.has_run and is_plausible(track.best["warp"]):
                self._enter(track)

    def references_found(self) -> Counter[Cell]:
        """How many in each cell."""
        cells = {
            (one.reference, cell)
            for one in self.shots.verified
            if one.odds > 0
            for cell in _cells(one.shot.start, one.shot.stop, box_of(one.warp))
        }
        for reference, own in self.tracks.items():
            runs = ((one.run.start, one.run.end, one.box) for one in own if one.odds > 0)
            cells |= {(reference, cell) for run in runs for cell in _cells(*run)}
        return Counter(cell for _, cell in cells)

    def _sow(self, plan: Plan, spacing: int, tries: int) -> None:
        """Adds the strongest seeds that no track explains or is about to reach, as far as each cell has tries left."""
        busy: dict[int, list[Span]] = defaultdict(list)
        for step in plan.steps:
            if step.track and step.track.odds > LIKELY:
                low, high = sorted(map(step.line.frame, (step.first, step.first + PAIRS)))
                busy[step.reference.number].append((low, high, step.track.box))
        explained: dict[int, list[tuple[float, Span]]] = defaultdict(list)
        for reference, own in self.tracks.items():
            explained[reference.number] += self._explained(own)
        found, tries_before = self.references_found(), self._tries.copy()
        waiting, self._waiting = self._waiting, []
        for seed in waiting:
            cell, number = (seed.frame // _CELL, _is_inset(seed.box)), seed.reference.number
            if lies_in(seed.frame, seed.box, [span for most, span in explained[number] if seed.strength < most]):
                continue
            where = seed.reference, seed.thumbnail, seed.warp
            if frozen := self.shots.frozen_at(seed.frame, seed.box):
                plan.freezes.extend(self.shots.freezes_near(frozen, *where, seed.strength))
            room = min(tries + _EARNED * found[cell], tries_before[cell] + self.scope.enough - found[cell])
            if self._tries[cell] >= room or lies_in(seed.frame, seed.box, busy[number]):
                self._waiting.append(seed)
            elif not self._is_repeat(seed):
                shot = self.shots.still_at(seed.frame, seed.box) if len(seed.reference.still_spans) else frozen
                stills = self.shots.stills_near(shot, *where) if shot and len(seed.reference.still_spans) else []
                plan.stills.extend(stills)
                # Where nothing moves there is no line to find.
                tile = max(0, seed.frame - FRAMES // 2), min(self.window.length, seed.frame + FRAMES // 2) - 1
                is_still = all(frame in (shot or ()) for frame in tile)
                self._tries[cell] += bool(stills) or not is_still
                if not is_still:
                    plan.seeds.append(seed)
                    self._tried[seed.reference].append(seed)
                    busy[number].append((seed.frame - spacing, seed.frame + spacing, seed.box))

    def _is_present(self, reference: Reference, frame: int, thumbnail: float) -> bool:
        """Whether this is a thumbnail of the query itself, in the shot of this frame or later."""
        lag = self.window.start + frame / QUERY_RATE - thumbnail / THUMBNAIL_RATE
        if reference.number != self.scope.itself or lag > _LONGEST_SHOT:
            return False
        since = max(1, frame - round(lag * QUERY_RATE))
        cuts = self.window.cuts(_WHOLE)[:, since : max(since, frame + 1)].min(0)
        return lag < LEAST_LAG or not (cuts > _SHOT_CUT).any()

    def _enter(self, track: Track) -> None:
        own = self.tracks[track.reference]
        for other in list(own):
            if both := track.joined(other):
                own.remove(other)
                track = both
        own.append(track)

    def _resume(self, track: Track) -> Step:
        passed = (self.window.start - track.window.start) * QUERY_RATE
        line, pair = (
            Line(track.line.offset - passed, track.line.slope),
            track.run.pairs[-1 if track.line.slope > 0 else 0],
        )
        reach = PAIRS / 2 * abs(line.slope)
        first = round(line.thumbnail(max(track.run.end - passed - reach / 2, reach)) - PAIRS / 2)
        return Step(track.reference, line, first, pair["warp"], pair["mask"], bool(pair["moving"]), None, track.earlier)

    def _follow(self, track: Track) -> Iterator[Step]:
        """Tiles beyond each end of a run: with the warp that it has there, and where that fails with one that moves."""
        run, line, reference = track.run, track.line, track.reference
        measured = set(track.on_line["thumbnail"].tolist())

        def exists(thumbnail: int) -> bool:
            return 0 <= thumbnail < reference.length and -1 < line.frame(thumbnail) < self.window.length - 0.5

        for outward in (-1, 1):
            last = run.pairs[::-outward][:4]
            surest = 0 if last["moving"][0] else last["gain"].argmax()
            edge, pair = int(last["thumbnail"][0]), last[surest]
            is_open = not measured.issuperset((edge + outward, edge + 2 * outward))
            if not exists(edge + outward) or (not is_open and run.cuts[int(outward * line.slope > 0)] > 2 * LEAST_CUT):
                continue
            step = Step(reference, line, edge - (outward < 0) * (PAIRS - 1), pair["warp"], pair["mask"], False, track)
            if not pair["moving"] and self._is_new(track, edge, outward):
                # A sure run is followed further the longer it is, so that few rounds reach the ends of any.
                count = 1 + (2 * len(run.pairs) // PAIRS if is_open and track.odds > SURE else 0)
                ahead = (outward * number * (PAIRS - 1) for number in range(count))
                yield from (step._replace(first=step.first + by - outward) for by in ahead if exists(edge + by))
            elif self._is_new(track, edge, outward, "moving"):
                yield _moving_on(track, last, outward, pair["mask"])

    def _refit(self, track: Track) -> Iterator[Step]:
        """Within a doubtful run, tiles that may move from where the frames fit well into where they do not."""
        if track.odds > SURE:
            return
        for outward in (-1, 1):
            pairs, fitting = track.run.pairs[::outward], 0
            for at, misfit in enumerate(pairs["features"][:, 0].tolist()):
                if fitting and misfit >= _FITTING:
                    last = pairs[at - fitting : at][::-1][:4]
                    if self._is_new(track, int(last["thumbnail"][0]), outward, "moving"):
                        yield _moving_on(track, last, outward, last["mask"][0])
                fitting = fitting + 1 if misfit < _FITTING else 0

    def _is_new(self, track: Track, edge: int, *how: object) -> bool:
        """Whether a line has yet to be followed from this thumbnail in this way."""
        return self._once(track.reference, edge, round(track.line.frame(edge) / UNIT_SLOPE), *how)

    def _realign(self, track: Track) -> Iterator[Seed]:
        """A doubtful line is sought once more, now that the warp and the pixels that agree are known, and with
        the whole frame if the warp is close to that.

        One whose speed is vague is sought beyond its ends, where following it may miss. Either kind is also sought in a
        time lapse, where a quiet scene changes enough to tell its moments apart.
        """
        pair, frame = track.best, round(track.best["frame"])
        if track.odds > LIKELY and track.is_vague:
            for end, by in ((track.run.start, -QUERY_RATE), (track.run.end, QUERY_RATE)):
                beyond = round(end + by)
                if 0 <= beyond < self.window.length and self._once(track.reference, beyond // _CELL, "beyond"):
                    yield Seed(track.reference, beyond, round(track.line.thumbnail(beyond)), pair["warp"], track.box)
        middle = round((track.run.start + track.run.end) / 2)
        is_open = (track.odds < SURE or track.is_vague) and track.run.frames > _LEAST_FOR_LAPSE
        if is_open and self._once(track.reference, middle // FRAMES, "lapse"):
            thumbnail = round(track.line.thumbnail(middle))
            yield Seed(track.reference, middle, thumbnail, pair["warp"], track.box, mask=pair["mask"], stride=_LAPSE)
        if track.odds < SURE and self._once(track.reference, frame // _CELL, pair["thumbnail"] // PAIRS):
            yield Seed(track.reference, frame, int(pair["thumbnail"]), pair["warp"], track.box, mask=pair["mask"])
            if (whole := whole_frame_near(pair["warp"])) is not None and abs(whole - pair["warp"]).max() > 0.02:
                yield Seed(track.reference, frame, int(pair["thumbnail"]), whole, box_of(whole))

    def _explained(self, tracks: list[Track]) -> list[tuple[float, Span]]:
        """Where sure tracks lie, each with the strength from which a seed may yet show a better alignment."""
        spans = []
        for track in (track for track in tracks if track.odds > SURE):
            start, end = track.run.start - 2, track.run.end + 2
            near = [seed for seed in self._seeds[track.reference] if start < seed.frame < end]
            own = [seed.strength for seed in near if abs(track.line.thumbnail(seed.frame) - seed.thumbnail) < 8]
            spans.append((1.05 * max(own, default=0), (start, end, track.box)))
        return spans

    def _once(self, *what: object) -> bool:
        is_new = what not in self._done
        self._done.add(what)
        return is_new

    def _is_repeat(self, seed: Seed) -> bool:
        return any(
            abs(other.frame - seed.frame) < QUERY_RATE
            and abs(other.thumbnail - seed.thumbnail) < THUMBNAILS // 3
            and abs(other.warp - seed.warp).max() < 0.05
            for other in self._tried[seed.reference]
        )


def _moving_on(track: Track, last: NDArray, outward: int, mask: NDArray) -> Step:
    """A tile beyond the first of these pairs, whose warp keeps changing as it has since the last of them."""
    edge = int(last["thumbnail"][0])
    pace = (last["warp"][0] - last["warp"][-1]) / max(abs(edge - last["thumbnail"][-1]), 1)
    warps = last["warp"][0] + np.arange(-2, PAIRS - 2)[::outward, None, None] * pace * last["moving"].all()
    first = edge - (outward < 0) * (PAIRS - 1) - 2 * outward
    return Step(track.reference, track.line, first, warps, mask, True, track)


def _admitted(candidates: list[Candidate], scope: Scope) -> Iterator[Candidate]:
    """Without the copy that explains them, weak candidates for the same picture would pass for copies of their own."""
    closed = set()
    for candidate in sorted(candidates, key=lambda one: -one.strength):
        place = candidate.video, round(candidate.time * QUERY_RATE) // _CELL
        if not scope.admits(candidate):
            closed.add(place)
        elif place not in closed:
            yield candidate


def _cells(start: float, end: float, box: Box) -> list[Cell]:
    """Those that a stretch of frames more than touches."""
    is_inset = _is_inset(box)
    return [(at, is_inset) for at in range(int(start + UNIT_SLOPE) // _CELL, int(end - UNIT_SLOPE) // _CELL + 1)]


def _is_inset(box: Box) -> bool:
    return not same_place(box, _WHOLE)
