"""Bounds a search in a collection where hundreds of videos may show the same stretch.

Linking each of them to a few others finds the same clusters as verifying every pair.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor

from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.candidates import Candidate
from vcd_torch.methods.geometric.hunches import hunch
from vcd_torch.methods.geometric.votes import LEAST_STRENGTH
from vcd_torch.methods.geometric.window import Window

ENOUGH_REFERENCES = 3
"""A stretch of the query that this many references explain is not verified against more."""
ENOUGH_FAILURES = 2
MOST_POSTINGS = 2048
_CELL_SECONDS = 2
_BEHIND = 0.3
_STRONGEST, _BEST_RANKED = 8, 2
_PLACES = 3
_HUNCHES = 3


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
        """Videos of about the query's length that look like it throughout.

        A short clip with little motion gives thumbnails too little to go on.
        """
        strongest: dict[int, Candidate] = {}
        for candidate in sorted(candidates, key=lambda candidate: -candidate.strength):
            if candidate.video not in self.always:
                strongest.setdefault(candidate.video, candidate)
        guesses = ((video, hunch(one, window, library, self.query_duration)) for video, one in strongest.items())
        return [(video, guess) for video, guess in islice(guesses, _HUNCHES) if guess]

    def choose(self, votes: Tensors, known: Collection[int]) -> tuple[Tensors, list[int]]:
        """The votes for the chosen references, and those references in the order in which to verify them."""
        videos, voter = votes["video"].unique(return_inverse=True)
        cell = (votes["query_time"] / _CELL_SECONDS).long()
        x, y = ((votes["query_position"] + 1) * (_PLACES / 2)).long().clamp(0, _PLACES - 1).unbind(1)
        by_place = votes["weight"].new_zeros(len(videos), int(cell.max()) + 1, _PLACES**2)
        by_place.index_put_((voter, cell, y * _PLACES + x), votes["weight"], accumulate=True)
        videos, by_place = videos.cpu(), by_place.cpu()
        forced = torch.isin(videos, torch.tensor([*known, *self.always], dtype=torch.long))
        by_place *= (self.allowed[videos] & (videos < self.always.start))[:, None, None]
        weights = by_place.sum(2)

        durations = self.durations[videos]
        alike_in_length = durations.clamp_max(self.query_duration) / durations.clamp_min(self.query_duration)
        strong = weights > (0.3 * weights.amax(0)).clamp_min(2 * LEAST_STRENGTH)
        merits = weights * alike_in_length[:, None] ** 4, strong / (1 + self.rank[videos])[:, None], weights
        chosen = forced.clone()
        for merit, count in zip(merits, (_BEST_RANKED, _BEST_RANKED, _STRONGEST), strict=True):
            best = merit.topk(min(count, len(videos)), dim=0)
            chosen[best.indices[best.values > 0]] = True

        # An inset has fewer votes than the many videos that show its surroundings, except where it lies.
        leading = by_place.flatten(1).max(0)
        chosen[leading.indices[leading.values > 2 * LEAST_STRENGTH]] = True
        totals = merits[0].sum(1), merits[1].amax(1), merits[2].sum(1)
        orders = [videos[chosen][total[chosen].argsort(descending=True, stable=True)].tolist() for total in totals]
        kept = chosen.to(voter.device)[voter]
        order = list(dict.fromkeys(chain(known, *zip(*orders, strict=True))))
        return {name: column[kept] for name, column in votes.items()}, order
