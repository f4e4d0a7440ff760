"""Bounds a search in a collection where hundreds of videos may show the same stretch.

Linking each of them to a few others finds the same clusters as verifying every pair.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.candidates import Candidate
from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.lines import UNIT_SLOPE, Run
from vcd_torch.methods.geometric.thumbnails import stored_thumbnails
from vcd_torch.methods.geometric.votes import LEAST_STRENGTH
from vcd_torch.methods.geometric.warps import Warp, placement
from vcd_torch.methods.geometric.window import Window
from vcd_torch.results import Segment

ENOUGH_REFERENCES = 3
"""A stretch of the query that this many references explain is not verified against more."""
ENOUGH_FAILURES = 2
MOST_POSTINGS = 2048
_CELL_SECONDS = 2
_BEHIND = 0.3
_STRONGEST, _BEST_RANKED = 8, 2
_HUNCHES, _HUNCH_STRENGTH, _HUNCH_LIKENESS = 2, 12.0, 0.6


@dataclass(frozen=True)
class Shortlist:
    """Tensors are (V,), on the CPU, for the videos of the library."""

    allowed: Tensor
    rank: Tensor
    """The same for all queries, so that the videos of one cluster meet at its best-ranked ones."""
    durations: Tensor
    query_duration: float
    query_rank: int
    always: range
    """References that are verified whatever else explains the query, and that explain nothing themselves."""

    def worth_verifying(self, candidates: list[Candidate]) -> list[Candidate]:
        """Of candidates in order of strength, all but some that lay frame on frame.

        There either video finds the other as well, so only the lower-ranked one looks. And a plain copy gets most of
        the votes: one that is far behind another video shows a different moment of the scene.
        """
        strongest: dict[int, Candidate] = {}
        kept = []
        for candidate in candidates:
            best = strongest.setdefault(int(candidate.times[0] / _CELL_SECONDS), candidate)
            is_plain = 0.8 < abs(float(candidate.warp.det())) < 1.25 and candidate.video not in self.always
            is_behind = best.video != candidate.video and candidate.strength < _BEHIND * best.strength
            if not (is_plain and (is_behind or int(self.rank[candidate.video]) > self.query_rank)):
                kept.append(candidate)
        return kept

    def hunches(self, candidates: list[Candidate], window: Window, library: Library) -> Found:
        """Whole videos that look like the query and last as long, as matches with a score of 0.

        A short clip with little motion gives thumbnails too little to go on.
        """
        found: dict[int, Segment] = {}
        tried = set(self.always)
        for candidate in sorted(candidates, key=lambda candidate: -candidate.strength):
            reference, duration = library.videos[candidate.video], self.query_duration
            if len(found) == _HUNCHES or candidate.strength < _HUNCH_STRENGTH:
                break
            if abs(reference.duration - duration) < 0.15 and candidate.video not in tried:
                tried.add(candidate.video)
                if not _alike_throughout(candidate, window, library):
                    continue
                box = candidate.warp.new_tensor([[-1, -1], [1, 1]])
                found[candidate.video] = Segment(
                    score=0.0,
                    query_start=0.0,
                    query_end=duration,
                    ref_start=0.0,
                    ref_end=duration,
                    **placement(Warp(candidate.warp[None]), box, reference.aspect, window.aspect),
                )
        return list(found.items())

    def choose(self, votes: Tensors, known: Collection[int]) -> tuple[Tensors, list[int]]:
        """The votes for the chosen references, and those references in the order in which to verify them."""
        videos, voter = votes["video"].unique(return_inverse=True)
        cell = (votes["query_time"] / _CELL_SECONDS).long()
        weights = votes["weight"].new_zeros(len(videos), int(cell.max()) + 1)
        weights.index_put_((voter, cell), votes["weight"], accumulate=True)
        videos, weights = videos.cpu(), weights.cpu()
        forced = torch.isin(videos, torch.tensor([*known, *self.always], dtype=torch.long))
        weights *= (self.allowed[videos] & (videos < self.always.start))[:, None]

        durations = self.durations[videos]
        alike_in_length = durations.clamp_max(self.query_duration) / durations.clamp_min(self.query_duration)
        strong = weights > (0.3 * weights.amax(0)).clamp_min(2 * LEAST_STRENGTH)
        merits = weights * alike_in_length[:, None] ** 4, strong / (1 + self.rank[videos])[:, None], weights
        chosen = forced.clone()
        for merit, count in zip(merits, (_BEST_RANKED, _BEST_RANKED, _STRONGEST), strict=True):
            best = merit.topk(min(count, len(videos)), dim=0)
            chosen[best.indices[best.values > 0]] = True

        totals = merits[0].sum(1), merits[1].amax(1), merits[2].sum(1)
        orders = [videos[chosen][total[chosen].argsort(descending=True, stable=True)].tolist() for total in totals]
        kept = chosen.to(voter.device)[voter]
        order = list(dict.fromkeys(chain(known, *zip(*orders, strict=True))))
        return {name: column[kept] for name, column in votes.items()}, order


def _alike_throughout(candidate: Candidate, window: Window, library: Library) -> bool:
    pair = Pair(window.pictures, stored_thumbnails(library, candidate.video))
    count = min(len(pair.thumbnails), math.ceil(len(pair.pictures) / UNIT_SLOPE))
    comparison = Comparison(pair, range(len(pair.pictures)), range(count), Warp(candidate.warp[None]))
    return bool(Run(0, UNIT_SLOPE, 0, count - 1).read(comparison).likeness.min() > _HUNCH_LIKENESS)
