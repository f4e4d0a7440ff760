"""Verifies the candidates that one window of the query has in one reference."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.methods.geometric.candidates import Candidate
from vcd_torch.methods.geometric.comparison import Pair
from vcd_torch.methods.geometric.copies import Copy
from vcd_torch.methods.geometric.judging import still_evidence
from vcd_torch.methods.geometric.masks import agreement, copied_box
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE
from vcd_torch.methods.geometric.stillness import still_shape
from vcd_torch.methods.geometric.stills import match_still, still_shot
from vcd_torch.methods.geometric.thumbnails import stored_thumbnails
from vcd_torch.methods.geometric.verification import Fit, Trail, continued, resumed, verify, within
from vcd_torch.methods.geometric.votes import LEAST_STRENGTH
from vcd_torch.methods.geometric.warps import Warp, is_plausible, placement
from vcd_torch.methods.geometric.window import OVERLAP_SECONDS, Window

# In seconds: how much of the query, and of the reference beyond its candidates, one verification looks at.
_QUERY_REACH, _REF_REACH, _MOST_REF_REACH = 4, 10, 300
_TRIES = 2
SURE, _PIECE = 4.0, 0.7


class ReferenceSearch:
    """One window against one reference."""

    def __init__(self, window: Window, library: Library, video: int, negative: bool) -> None:
        self._window, self._library, self._video = window, library, video
        self._reference = library.videos[video]
        thumbnails = stored_thumbnails(library, video)
        self._pair = Pair(255 - window.pictures if negative else window.pictures, thumbnails)
        self._tried: list[tuple[float, Candidate]] = []
        self.copies: list[Copy] = []
        self.unfinished: list[Trail] = []
        """The sure copies that last to the end of the window."""

    def resume(self, trail: Trail) -> None:
        """Go on with a copy from the window before. It needs no new proof, so it lasts through quiet stretches."""
        if fit := resumed(self._pair, trail):
            self._keep(fit, max(fit.evidence, trail.evidence))

    def verify(self, candidates: list[Candidate]) -> None:
        tried = self._tried
        for candidate in candidates:
            known = self.explained(candidate)
            time = unexplained_time(candidate, known)
            if time is None:
                continue
            nearby = [other for at, other in tried if abs(at - time) < 1.2 and _is_beside(other, candidate)]
            if len(nearby) >= _TRIES or not is_plausible(candidate.warp):
                continue
            tried.append((time, candidate))
            # Stay clear of what is explained, or the search would only find it again.
            low = max([time - _QUERY_REACH, *(end for _, end in known if end <= time)])
            high = min([time + _QUERY_REACH, *(start for start, _ in known if start >= time)])
            pictures = within(low * QUERY_RATE, high * QUERY_RATE - 1, len(self._pair.pictures))
            fit = verify(self._pair, candidate, time * QUERY_RATE, pictures, self._stretch(candidate, candidates))
            for piece in _with_continuations(fit) if fit and fit.evidence > _PIECE else []:
                self._keep(piece, piece.evidence)
            if not (fit and fit.evidence > SURE) and (copy := self._still_copy(candidate, time)):
                self.copies.append(copy)

    def failed_with_more_than(self, candidate: Candidate, time: float) -> bool:
        """To be asked once this search is over."""
        return any(
            abs(at - time) < _QUERY_REACH and other.strength > 0.9 * candidate.strength and _is_beside(other, candidate)
            for at, other in self._failures
        )

    @cached_property
    def _failures(self) -> list[tuple[float, Candidate]]:
        return [(at, other) for at, other in self._tried if unexplained_time(other, self.explained(other)) == at]

    def explained(self, candidate: Candidate) -> list[tuple[float, float]]:
        """The stretches of the window in which the candidate's place in the frame is known to show a copy."""
        x, y = ((side + 1) / 2 for side in candidate.centre)
        return [
            (copy.start - self._window.start, copy.end - self._window.start)
            for copy in self.copies
            if copy.score > 0.6 or copy.still
            if copy.query_region.left - 0.1 < x < copy.query_region.right + 0.1
            if copy.query_region.top - 0.1 < y < copy.query_region.bottom + 0.1
        ]

    def _stretch(self, candidate: Candidate, candidates: list[Candidate]) -> range:
        """The thumbnails to look in. A fixed camera has candidates all over its shot, and the true one is unknown."""
        times = [
            other.ref_time
            for other in candidates
            if abs(other.times[0] - candidate.times[0]) < _QUERY_REACH
            if abs(other.ref_time - candidate.ref_time) < _MOST_REF_REACH and other.strength > 0.4 * candidate.strength
        ]
        low, high = min(times) - _REF_REACH, max(times) + _REF_REACH
        return within(low * THUMBNAIL_RATE, high * THUMBNAIL_RATE, len(self._pair.thumbnails))

    def _keep(self, fit: Fit, evidence: float) -> None:
        comparison, run, window = fit.comparison, fit.run, self._window
        early, late = fit.ends
        low, high = sorted(run.picture(time * THUMBNAIL_RATE) for time in (0, self._reference.duration))
        start, end = max(early.picture, low, 0), min(late.picture, high, window.duration * QUERY_RATE)
        if end <= start:
            return
        if evidence > SURE and end > len(window.pictures) - QUERY_RATE and not comparison.warp.moves:
            ahead = len(window.pictures) - OVERLAP_SECONDS * QUERY_RATE
            self.unfinished.append(
                Trail(replace(run, offset=run.offset - ahead), comparison.warp, comparison.mask, evidence)
            )
        copy = Copy(
            start=window.start + start / QUERY_RATE,
            end=window.start + end / QUERY_RATE,
            ref_at_start=run.thumbnail(start) / THUMBNAIL_RATE,
            ref_at_end=run.thumbnail(end) / THUMBNAIL_RATE,
            cut_at_start=early.on_cut,
            cut_at_end=late.on_cut,
            doubt_at_start=early.doubt,
            doubt_at_end=late.doubt,
            evidence=evidence,
            **self._placement(comparison.warp, copied_box(agreement(comparison, run).correlation, comparison.visible)),
        )
        self.copies.append(copy)

    def _still_copy(self, candidate: Candidate, time: float) -> Copy | None:
        shape, pictures, window = still_shape(self._reference.aspect), self._pair.pictures, self._window
        spans = self._library.tensor(self._video, "still_spans") / THUMBNAIL_RATE
        near = ((spans[:, 0] - 60 < candidate.ref_time) & (candidate.ref_time < spans[:, 1] + 60)).nonzero()[:, 0]
        warp = Warp(candidate.warp[None])
        if not len(near) or not (
            shot := still_shot(pictures, min(round(time * QUERY_RATE), len(pictures) - 1), warp, shape)
        ):
            return None
        stills = self._library.tensor(self._video, "stills")[near].view(-1, *shape)
        if not (fit := match_still(pictures[shot.start : shot.stop], stills, warp, len(shot) == len(pictures))):
            return None
        ref_start, ref_end = spans[near[fit.still]].tolist()
        return Copy(
            start=window.start + shot.start / QUERY_RATE,
            end=window.start + shot.stop / QUERY_RATE,
            ref_at_start=ref_start,
            ref_at_end=ref_end,
            cut_at_start=True,
            cut_at_end=True,
            evidence=still_evidence(fit.agreeing),
            still=True,
            **self._placement(fit.warp, candidate.warp.new_tensor([[-1, -1], [1, 1]])),
        )

    def _placement(self, warp: Warp, box: Tensor) -> dict[str, Any]:
        return placement(warp, box, self._reference.aspect, self._window.aspect)


def _with_continuations(fit: Fit) -> list[Fit]:
    pieces = [fit]
    for outward in (-1, 1) if fit.comparison.warp.moves and fit.evidence > SURE else ():
        piece: Fit | None = fit
        while piece and piece.ends[outward * piece.run.slope > 0].doubt:
            if (piece := continued(piece, outward)) and piece.evidence > _PIECE:
                pieces.append(piece)
            else:
                break
    return pieces


def unexplained_time(candidate: Candidate, known: list[tuple[float, float]]) -> float | None:
    """The time with the most votes that no copy explains, if there are enough of them."""
    weights: dict[float, float] = defaultdict(float)
    for time, weight in zip(candidate.times, candidate.weights, strict=True):
        if not any(start - 0.1 < time < end + 0.1 for start, end in known):
            weights[time] += weight
    return max(weights, key=weights.__getitem__) if sum(weights.values()) >= LEAST_STRENGTH else None


def _is_beside(one: Candidate, other: Candidate) -> bool:
    return all(abs(a - b) < 0.6 for a, b in zip(one.centre, other.centre, strict=True))
