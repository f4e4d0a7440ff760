"""Tells whether two videos show the same scene, at whatever moments.

Many of their points must agree on one map from frame to frame, which retrieval finds before any time is aligned. A
shared logo does that too, so the frames under that map must also be alike as a whole.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from vcd_torch.duplicates.alignment import shared_pixels, warped
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.retrieval import Candidate
from vcd_torch.methods.geometric.settings import THUMBNAIL_RATE
from vcd_torch.methods.geometric.thumbnails import Texture, stored_thumbnails
from vcd_torch.results import Segment

# Clips of different sources reached a correlation of 0.2 at this strength.
_LEAST_STRENGTH, _LEAST_CORRELATION = 2.5, 0.4
_LEAST_SHARE, _MOST_TRIES = 0.4, 4


def same_scenes(thumbnails: Tensor, library: Snapshot, candidates: Iterable[Candidate]) -> Found:
    """For a query's (T, h, w) thumbnails: a second of each reference that shows its scene, scored by correlation."""
    by_video = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.strength):
        if candidate.strength >= _LEAST_STRENGTH and not candidate.negative:
            by_video[candidate.video].append(candidate)
    found = []
    for video, own in by_video.items():
        tried = (_likest(thumbnails, stored_thumbnails(library, video), one) for one in own[:_MOST_TRIES])
        if segment := next(filter(None, tried), None):
            found.append((video, segment))
    return found


def _likest(ours: Tensor, theirs: Tensor, candidate: Candidate) -> Segment | None:
    matrix, at = torch.tensor(candidate.warp).float(), min(round(candidate.ref_time * THUMBNAIL_RATE), len(theirs) - 1)
    if (shown := shared_pixels(matrix, theirs.shape[1:], 0).float()).mean() < _LEAST_SHARE:
        return None
    texture, sides = Texture(shown), (warped(ours, matrix, shown.shape), theirs[at : at + 1].float())
    own, other = (texture(frames).flatten(1) for frames in sides)
    correlation, best = torch.cosine_similarity(own, other).max(0)
    if correlation < _LEAST_CORRELATION:
        return None
    time, ref_time = int(best) / THUMBNAIL_RATE, at / THUMBNAIL_RATE
    return Segment(
        score=float(correlation),
        query_start=time - 0.5,
        query_end=time + 0.5,
        ref_start=ref_time - 0.5,
        ref_end=ref_time + 0.5,
    )
