"""Tells by their thumbnails whether two videos show the same scene at whatever moments, or may be the same video.

For a scene, many of their points must agree on one map from frame to frame, which retrieval finds before any
time is aligned. A shared logo does that too, so the frames under that map must also be alike as a whole.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.duplicates.alignment import shared_pixels, warped
from vcd_torch.index.snapshot import Snapshot
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.retrieval import Candidate
from vcd_torch.methods.geometric.settings import THUMBNAIL_RATE
from vcd_torch.methods.geometric.thumbnails import Texture, correlation, stored_thumbnails
from vcd_torch.methods.geometric.warps import whole_frame_near
from vcd_torch.results import Segment

# Clips of different sources reached a correlation of 0.2 at this strength.
_LEAST_STRENGTH, _LEAST_CORRELATION = 2.5, 0.4
_LEAST_SHARE, _MOST_TRIES = 0.4, 4
# Copies in which little moves reach 0.93, and most other moments of a scene stay below this.
_SAME_VIDEO, _MOST_MOMENTS = 0.8, 16


def same_scenes(thumbnails: Tensor, library: Snapshot, candidates: Iterable[Candidate]) -> Found:
    """For a query's (T, h, w) thumbnails: a second of each reference that shows its scene, scored by correlation."""
    by_video = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.strength):
        if candidate.strength >= _LEAST_STRENGTH and not any(candidate.tone):
            by_video[candidate.video].append(candidate)
    found = []
    for video, own in by_video.items():
        tried = (_likest(thumbnails, stored_thumbnails(library, video), one) for one in own[:_MOST_TRIES])
        if segment := next(filter(None, tried), None):
            found.append((video, segment))
    return found


def stay_alike(ours: Tensor, theirs: Tensor, segment: Segment) -> bool:
    """Whether the (T, h, w) thumbnails of a query and a reference agree along a segment as those of one video would."""
    given, lead = (
        np.reshape(segment.transform, (3, 3)),
        round((segment.ref_start - segment.query_start) * THUMBNAIL_RATE),
    )
    moments = [at for at in range(len(ours)) if 0 <= at + lead < len(theirs)]
    moments = moments[:: len(moments) // _MOST_MOMENTS + 1]
    around = (torch.tensor(moments, dtype=torch.long)[:, None] + lead + torch.arange(-1, 2)).clamp(0, len(theirs) - 1)
    warps = (warp for warp in (given, whole_frame_near(given)) if warp is not None)
    return not moments or any(
        _correlations(ours[moments, None], theirs[around], warp)[0].amax(1).median() > _SAME_VIDEO for warp in warps
    )


def _correlations(ours: Tensor, theirs: Tensor, warp: NDArray) -> tuple[Tensor, float]:
    """Of thumbnails whose leading dimensions broadcast; and the share of the reference's frame that both show."""
    matrix = torch.tensor(warp).float()
    texture = Texture(shown := shared_pixels(matrix, theirs.shape[-2:], 0).float())
    own, other = texture(warped(ours, matrix, shown.shape)), texture(theirs.float())
    return correlation(*(part.mean((-2, -1)) for part in (own * other, own.square(), other.square()))), float(
        shown.mean()
    )


def _likest(ours: Tensor, theirs: Tensor, candidate: Candidate) -> Segment | None:
    at = min(round(candidate.ref_time * THUMBNAIL_RATE), len(theirs) - 1)
    correlations, share = _correlations(ours, theirs[at : at + 1], candidate.warp)
    score, best = correlations.max(0)
    if score < _LEAST_CORRELATION or share < _LEAST_SHARE:
        return None
    time, ref_time = int(best) / THUMBNAIL_RATE, at / THUMBNAIL_RATE
    return Segment(
        score=float(score),
        query_start=time - 0.5,
        query_end=time + 0.5,
        ref_start=ref_time - 0.5,
        ref_end=ref_time + 0.5,
    )
