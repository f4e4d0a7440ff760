"""The baseline of Wu et al.: the ordinal measure of each frame, aligned by time warping."""

from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor

from vcd_torch.config import Settings
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.methods.totals import least_total, score_of
from vcd_torch.results import Segment
from vcd_torch.video.frames import Chunk, View, Views

_AREA = 64 * 36
# Grey levels. Blocks that lie closer together than this are ranked by noise alone.
_FLAT = 2.0
# What a step at half or double speed costs, where a perfect pair of frames gains 1.
_WARP_COST = 0.5
# The total, in seconds of perfect pairs, that scores 0.5.
_EVEN_SECONDS = 4.0
_PATHS_PER_PIECE = 256
# The share of the best reference's total that another must reach at the same moment of the query.
_RIVAL_ODDS = 0.9


class DescribeSettings(Settings, frozen=True):
    rate: Annotated[int, Meta(ge=1, le=30)] = 5
    grid: Annotated[int, Meta(ge=2, le=8)] = 3


class SearchSettings(Settings, frozen=True):
    max_distance: Annotated[float, Meta(gt=0, le=1)] = 0.45
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.5


class WarpPath(NamedTuple):
    """An alignment between frames, both ends included. References are numbered through the whole library."""

    total: float
    query_first: int
    ref_first: int
    query_last: int
    ref_last: int


def ordinal_measure(frames: Tensor, grid: int) -> Tensor:
    """(N, grid ** 2) the rank of each block of (N, H, W) frames, darkest first; all 0 for a flat frame."""
    means = F.adaptive_avg_pool2d(frames.float(), grid).flatten(1)
    ranks = means.argsort(dim=1, stable=True).argsort(dim=1)
    return (ranks * (means.amax(1) - means.amin(1) >= _FLAT)[:, None]).byte()


def rank_distances(query: Tensor, references: Tensor) -> Tensor:
    """(Q, R) L1 distances between (Q, B) and (R, B) ranks, where reversed ranks are at 1, and so is a flat frame."""
    distances = torch.cdist(query.float(), references.float(), p=1) / (query.shape[1] ** 2 // 2)
    return distances.where(query.bool().any(1)[:, None] & references.bool().any(1), 1)


def warp_paths(pieces: Iterable[Tensor], position: Tensor, least: float) -> list[WarpPath]:
    """Local time warping over (Q, R) pieces of a matrix of gains: the best path from each start that exceeds `least`.

    A path steps by one frame in both videos, or by two in one of them. `position` (R,) numbers the frames within
    each reference, so that no path runs on into the next one. All references advance together, a row at a time.
    """
    width = len(position)
    columns = torch.arange(width, device=position.device)
    # Each of the last two rows holds the best total that ends in a cell, and the cell where that path began.
    last = older = (torch.zeros(width, device=position.device), columns)
    last_gain, row = last[0], 0
    paths: dict[int, WarpPath] = {}
    for gains in pieces:
        best, best_origin, best_row = torch.zeros_like(last_gain), columns, columns
        for gain in gains:
            total, origin = torch.zeros_like(gain), row * width + columns
            for (totals, origins), back, extra in (
                (last, 1, 0),
                (last, 2, -_WARP_COST),
                (older, 1, last_gain - _WARP_COST),
            ):
                before = totals.roll(back)
                better = (before + extra > total) & (before > 0) & (position >= back)
                total, origin = (before + extra).where(better, total), origins.roll(back).where(better, origin)
            older, last, last_gain = last, (total + gain, origin), gain
            better = last[0] > best
            best, best_origin = last[0].where(better, best), origin.where(better, best_origin)
            best_row = best_row.masked_fill(better, row)
            row += 1
        ends = _best_ends(best, best_origin, least)
        for value, start, *end in zip(
            *(part[ends].tolist() for part in (best, best_origin, best_row, columns)), strict=True
        ):
            path = WarpPath(value, *divmod(start, width), *end)
            paths[start] = max(path, paths.get(start, path))
    return list(paths.values())


def _best_ends(totals: Tensor, origins: Tensor, least: float) -> Tensor:
    """The columns in which the best few paths reach their highest totals, from each column's (R,) total and origin."""
    ends = (totals > least).nonzero()[:, 0]
    starts, path = origins[ends].unique(return_inverse=True)
    highest = totals.new_zeros(len(starts)).scatter_reduce_(0, path, totals[ends], "amax")
    ends = ends[totals[ends] == highest[path]]
    return ends[totals[ends].argsort(descending=True, stable=True)[:_PATHS_PER_PIECE]]


class Ordinal(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings

    @property
    def stored_views(self) -> Views:
        return {"grey": View(self.describing.rate, _AREA)}

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        return concatenate(self.extract_query(chunks))

    def extract_query(self, chunks: Iterable[Chunk]) -> Iterator[Tensors]:
        """`ranks` (N, grid ** 2) for each chunk."""
        for chunk in chunks:
            yield {"ranks": ordinal_measure(self.frames(chunk, "grey"), self.describing.grid)}

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        ranks, offsets = snapshot.joined("ranks", self.device)
        videos = torch.repeat_interleave(offsets.diff())
        position = torch.arange(len(ranks), device=self.device) - offsets[videos]
        gains = (1 - rank_distances(piece["ranks"], ranks) / self.searching.max_distance for piece in pieces)
        least = least_total(self.searching.min_score, _EVEN_SECONDS * self.describing.rate)
        paths = sorted(warp_paths(gains, position, least), reverse=True)

        found: Found = []
        firsts = [path.ref_first for path in paths]
        for path, video, first in zip(paths, videos[firsts].tolist(), position[firsts].tolist(), strict=True):
            segment = _segment(path, first, self.describing.rate)
            if not any(_hides(stronger, segment, other == video) for other, stronger in found):
                found.append((video, segment))
        return found


def _segment(path: WarpPath, ref_first: int, rate: int) -> Segment:
    """`ref_first` is the path's first frame, counted within its own reference."""
    query_length, ref_length = path.query_last + 1 - path.query_first, path.ref_last + 1 - path.ref_first
    return Segment(
        score=score_of(path.total, _EVEN_SECONDS * rate),
        query_start=path.query_first / rate,
        query_end=(path.query_last + 1) / rate,
        ref_start=ref_first / rate,
        ref_end=(ref_first + ref_length) / rate,
        speed=ref_length / query_length,
    )


def _hides(stronger: Segment, segment: Segment, same_video: bool) -> bool:
    """Many scenes share a layout, so another reference is reported only where it fits nearly as well."""
    shared = min(stronger.query_end, segment.query_end) - max(stronger.query_start, segment.query_start)
    odds = segment.score / (1 - segment.score) * (1 - stronger.score) / stronger.score
    return 2 * shared > segment.query_end - segment.query_start and (same_video or odds < _RIVAL_ODDS)
