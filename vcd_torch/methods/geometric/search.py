"""Searches many queries at once: extract, retrieve, verify tiles in a few rounds, and stitch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.devices import upload
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.extraction import POINT_COLUMNS, Clip, query_points
from vcd_torch.methods.geometric.planning import LEAST_LAG, ROUNDS, Planner, Scope
from vcd_torch.methods.geometric.retrieval import MOST_WINDOWS, find_candidates
from vcd_torch.methods.geometric.scoring import Scorer
from vcd_torch.methods.geometric.settings import POINT_RATE, QUERY_RATE, SearchSettings
from vcd_torch.methods.geometric.stitching import Stitcher
from vcd_torch.methods.geometric.tiles import FrameBuffer
from vcd_torch.methods.geometric.windows import Window, windows

# Seconds of query in a batch. A second takes 0.8 MB on the device.
_BATCH_SECONDS = {"cpu": 128, "cuda": 2048}
# Where this many references show one moment, more may have been crowded out, and all bounds grow by a factor.
_CROWD, _BROADER = 4, 8


@dataclass(frozen=True)
class Search:
    snapshot: Snapshot
    settings: SearchSettings
    codebook: Tensors
    scorer: Scorer
    device: torch.device
    planner_type: ClassVar[type[Planner]] = Planner

    def __call__(self, queries: Iterable[tuple[Iterable[Tensors], Scope]]) -> Iterator[Found]:
        """The copies in each query, which comes as the pieces of its fingerprint. Those may still lack their points."""
        batch: dict[Planner, Stitcher] = {}
        whole: list[Stitcher] = []
        for pieces, scope in queries:
            stitcher = Stitcher(self.settings.min_score)
            for window in windows(pieces):
                batch[self.planner_type(window, self.snapshot, self.scorer, scope, stitcher.unfinished)] = stitcher
                if not window.is_last:  # the next window goes on from this one's tracks
                    yield from self._answer(batch, whole)
            whole.append(stitcher)
            seconds = sum(planner.window.length for planner in batch) / QUERY_RATE
            if seconds >= _BATCH_SECONDS[self.device.type] or len(whole) == MOST_WINDOWS:
                yield from self._answer(batch, whole)
        yield from self._answer(batch, whole)

    def _answer(self, batch: dict[Planner, Stitcher], whole: list[Stitcher]) -> list[Found]:
        """Searches the batch, and gives the copies of the queries that have been read whole. This empties both."""
        planners, breadth = list(batch), 1
        while planners:
            self._search(planners, breadth)
            most = {planner: max(planner.references_found().values(), default=0) for planner in planners}
            planners = [one for one in planners if _CROWD * breadth <= most[one] and one.scope.enough == np.inf]
            breadth *= _BROADER
        for planner, stitcher in batch.items():
            stitcher.add(planner.window, (track for own in planner.tracks.values() for track in own), planner.shots)
        answers = [stitcher.found for stitcher in whole]
        batch.clear()
        whole.clear()
        return answers

    def _search(self, planners: list[Planner], breadth: int) -> None:
        def prefer(numbers: NDArray, videos: NDArray) -> NDArray:
            parts = np.split(videos, np.searchsorted(numbers, range(1, len(planners))))
            return np.concatenate([planner.scope.prefer(own) for planner, own in zip(planners, parts, strict=True)])

        batch = [planner.window for planner in planners]
        points, aspects = self._points(batch), [window.aspect for window in batch]
        if any(planner.scope.itself is not None for planner in planners):
            points["horizon"] = self._horizons(planners, points)
        found = find_candidates(points, aspects, self.snapshot, self.settings.postings, breadth, prefer)
        buffer = FrameBuffer(batch, self.scorer)
        for planner, candidates in zip(planners, found, strict=True):
            planner.propose(candidates)
        busy = planners
        for spacing, tries in ROUNDS:
            plans = {planner.window: planner.plan(spacing, tries) for planner in busy}
            for planner, results in zip(busy, buffer.measure(plans), strict=True):
                planner.absorb(*results)
            # One that has nothing to verify with all its tries will have nothing later.
            busy = [planner for planner in busy if tries < ROUNDS[-1][1] or any(plans[planner.window])]

    def _horizons(self, planners: list[Planner], points: Tensors) -> Tensor:
        """(P,) the first video and row, as one number, that each point may not vote for."""
        numbers = [len(self.snapshot.videos) if one.scope.itself is None else one.scope.itself for one in planners]
        starts = [planner.window.start for planner in planners]
        video, start = (upload(np.array(column), self.device)[points["window"]] for column in (numbers, starts))
        return video << 32 | ((start + points["time"] - LEAST_LAG) * POINT_RATE).clamp_min(0).long()

    def _points(self, batch: Sequence[Window]) -> Tensors:
        """One table for all windows, with a column that says whose each point is."""
        pieces = [(number, start, piece) for number, window in enumerate(batch) for start, piece in window.pieces]
        bare = [(start, piece) for _, start, piece in pieces if "large" in piece]
        clips = [Clip.taken_from(piece, start) for start, piece in bare]
        for (_, piece), points in zip(bare, query_points(clips, self.settings.points, self.codebook), strict=True):
            piece.update(points)
        # Fingerprints that were saved by releases before 0.5 have no close-ups.
        parts = [
            piece if "zoom" in piece else piece | {"zoom": torch.ones_like(piece["position"][:, 0])}
            for *_, piece in pieces
        ]
        table = {name: torch.cat([part[name] for part in parts]) for name in POINT_COLUMNS}
        window = np.repeat([number for number, _, _ in pieces], [len(part["time"]) for part in parts])
        starts = upload(np.array([one.start for one in batch])[window], self.device)
        return table | {"window": upload(window, self.device), "time": (table["time"] - starts).float()}
