"""Guesses that two videos are the same, on likeness alone. Only a closer look can bear that out."""

import math

import torch

from vcd_torch.index.library import Library
from vcd_torch.methods.geometric.candidates import Candidate
from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.lines import UNIT_SLOPE
from vcd_torch.methods.geometric.settings import QUERY_RATE
from vcd_torch.methods.geometric.thumbnails import stored_thumbnails
from vcd_torch.methods.geometric.warps import Warp, placement
from vcd_torch.methods.geometric.window import Window
from vcd_torch.results import Segment

_EVEN_ODDS = 0.5
_LEAST_LIKENESS = 0.6
_MOST_TRIMMED = 0.2


def hunch(candidate: Candidate, window: Window, library: Library, duration: float) -> Segment | None:
    """The shorter video within the longer, judged on the first window of a query that lasts `duration`."""
    reference, device = library.videos[candidate.video], window.pictures.device
    surplus = reference.duration - duration
    if abs(surplus) > min(_MOST_TRIMMED * max(reference.duration, duration), window.duration / 2):
        return None
    pair, warp = Pair(window.pictures, stored_thumbnails(library, candidate.video)), Warp(candidate.warp[None])
    count = min(len(pair.thumbnails), math.ceil(2 * len(pair.pictures) / UNIT_SLOPE))
    leads = torch.linspace(0, surplus, round(abs(surplus) * QUERY_RATE) + 1, device=device)
    thumbnails = torch.arange(count, device=device).expand(len(leads), -1)
    comparison = Comparison(pair, range(len(pair.pictures)), range(count), warp)
    readings = comparison.read(thumbnails * UNIT_SLOPE - leads[:, None] * QUERY_RATE, thumbnails, exact=True)
    best = int(((readings.likeness * readings.inside).sum(1) / readings.inside.sum(1).clamp_min(1)).argmax())
    if readings.likeness[best].where(readings.inside[best], 1).min() < _LEAST_LIKENESS:
        return None
    query_start, ref_start = max(0.0, -float(leads[best])), max(0.0, float(leads[best]))
    shared = min(reference.duration, duration)
    return Segment(
        score=_EVEN_ODDS,
        query_start=query_start,
        query_end=query_start + shared,
        ref_start=ref_start,
        ref_end=ref_start + shared,
        **placement(warp, candidate.warp.new_tensor([[-1, -1], [1, 1]]), reference.aspect, window.aspect),
    )
