"""Hoad and Zobel's colour-shift and centroid signature with approximate string matching: the baseline of `minhash`."""

from collections.abc import Iterable
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor

from vcd_torch.config import Settings
from vcd_torch.features.centroids import centroid_distances, centroids
from vcd_torch.index.shard import Tensors
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found, Method, concatenate
from vcd_torch.results import Segment
from vcd_torch.video.frames import Chunk, View, Views

RATE = 2
BINS = 16
_AREA = 160 * 90
# Shifts well below this are coding noise, which a logarithm would blow up.
_NOISE = 0.01
# Added to the cost that a match must explain, so that a short or still query proves nothing.
_DOUBT = 4.0


class DescribeSettings(Settings, frozen=True):
    pass


class SearchSettings(Settings, frozen=True):
    gap_cost: Annotated[float, Meta(gt=0, le=10)] = 0.8
    """Of skipping a frame on either side; replacing one costs at most 1."""
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.33
    """At 0, every reference yields its best alignment."""


def colour_histograms(frames: Tensor) -> Tensor:
    """(N, 3, 16) the share of pixels in each bin of each plane of (N, 3, H, W) uint8 frames."""
    bins = (frames.flatten(2) // (256 // BINS)).long()
    counts = torch.zeros(*bins.shape[:2], BINS, device=frames.device)
    return counts.scatter_add_(2, bins, counts.new_ones(1).expand_as(bins)) / bins.shape[2]


def colour_shifts(histograms: Tensor) -> Tensor:
    """(N,) the Manhattan distance from each of (N, 3, 16) histograms to the one before, from 0 to 1; 0 at first."""
    return histograms.diff(dim=0, prepend=histograms[:1]).abs().sum(2).mean(1) / 2


def symbols_of(signature: Tensor) -> Tensor:
    """(2, N) logarithms of an (N, 2) signature, so that shifts compare by ratio and no cut outweighs the rest."""
    return (signature + _NOISE).log().T.contiguous()


def replacement_costs(symbol: Tensor, symbols: Tensor) -> Tensor:
    """(M,) from 0 to 1, of putting one (2,) symbol for each of (2, M)."""
    return (symbols - symbol[:, None]).abs_().mean(0).clamp_max_(1)


def edit_distances(query: Tensor, target: Tensor, videos: Tensor, gap_cost: float) -> tuple[Tensor, Tensor]:
    """Sellers' algorithm, a row at a time: the least cost (M,) of turning all (2, N) query symbols into a stretch
    that ends at each of (2, M) target symbols, and (M,) where that stretch starts. It stays within one of (M,) videos.
    """
    positions = torch.arange(target.shape[1], device=target.device)
    opens = videos.diff(prepend=videos[:1] - 1) > 0
    # Skipping target symbols is a running minimum along this ramp, whose steps between videos no alignment can pay.
    ramp = gap_cost * positions.double() + query.shape[1] * (1 + gap_cost) * videos.double()
    costs, starts = torch.zeros_like(ramp), positions + 1
    for row, symbol in enumerate(query.T):
        replaced = costs.roll(1).masked_fill_(opens, row * gap_cost) + replacement_costs(symbol, target)
        skipped = costs + gap_cost
        starts = torch.where(replaced <= skipped, torch.where(opens, positions, starts.roll(1)), starts)
        costs, source = (torch.minimum(replaced, skipped) - ramp).cummin(0)
        costs, starts = costs + ramp, starts[source]
    return costs, torch.minimum(starts, positions)


class HoadZobel(Method[DescribeSettings, SearchSettings]):
    describe_settings_type = DescribeSettings
    search_settings_type = SearchSettings

    @property
    def stored_views(self) -> Views:
        return {"colour": View(RATE, _AREA, colour=True)}

    def extract(self, chunks: Iterable[Chunk]) -> Tensors:
        """`signature` (N, 2): each frame's colour shift and centroid distance."""
        histograms, places = [], []
        for chunk in chunks:
            frames = self.frames(chunk, "colour")
            histograms.append(colour_histograms(frames))
            places.append(centroids(frames[:, 0]))
        shifts = colour_shifts(torch.cat(histograms)), centroid_distances(torch.cat(places))
        return {"signature": torch.stack(shifts, dim=1).cpu()}

    def search(self, pieces: Iterable[Tensors], snapshot: Snapshot) -> Found:
        """The best alignment in each reference, best first."""
        # The first frame has no frame before it, and so no signature to match.
        query = symbols_of(concatenate(pieces)["signature"][1:].to(self.device))
        if not query.shape[1]:
            return []
        signature, offsets = snapshot.joined("signature", self.device)
        videos = torch.repeat_interleave(offsets.diff())
        costs, starts = edit_distances(query, symbols_of(signature), videos, self.searching.gap_cost)

        least = costs.new_full((len(snapshot.videos),), torch.inf).scatter_reduce_(0, videos, costs, "amin")
        tied = (costs == least[videos]).nonzero()[:, 0]
        ends = offsets[1:].scatter_reduce(0, videos[tied], tied, "amin")
        # The score is the share of the query's ups and downs that the alignment explains.
        flat_cost = replacement_costs(query.median(1).values, query).sum()
        scores = ((flat_cost - least) / (flat_cost + _DOUBT)).clamp_min_(0)
        order = least.argsort(stable=True)
        order = order[scores[order] >= self.searching.min_score]
        spans = torch.stack([starts[ends] - 1, ends + 1], dim=1) - offsets[:-1, None]
        columns = order.tolist(), scores[order].tolist(), spans[order].tolist()
        return [
            (video, _segment(score, query.shape[1] + 1, *span)) for video, score, span in zip(*columns, strict=True)
        ]


def _segment(score: float, query_frames: int, first: int, end: int) -> Segment:
    """The whole query shows the frames of a reference from `first`, which may be -1, up to `end`."""
    seconds = query_frames / RATE
    return Segment(
        score=score,
        query_start=0.0,
        query_end=seconds,
        ref_start=max(0, first) / RATE,
        ref_end=end / RATE,
        speed=(end - first) / RATE / seconds,
    )
