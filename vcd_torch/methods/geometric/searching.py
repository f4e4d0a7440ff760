"""Turns the candidates of each window into copies, and the copies into segments."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch

from vcd_torch.index.library import Library
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.base import Found
from vcd_torch.methods.geometric.candidates import Candidate, find_candidates
from vcd_torch.methods.geometric.comparison import Pair
from vcd_torch.methods.geometric.settings import QUERY_RATE, THUMBNAIL_RATE, SearchSettings
from vcd_torch.methods.geometric.thumbnails import thumbnail_shape
from vcd_torch.methods.geometric.verification import Copy, verify
from vcd_torch.methods.geometric.warps import Warp, is_plausible, orientation, regions
from vcd_torch.methods.geometric.window import Window, windows
from vcd_torch.methods.geometric.lines import UNIT_SLOPE
from vcd_torch.results import Segment

LOG = []


def search_query(pieces: Iterable[Tensors], library: Library, settings: SearchSettings) -> Found:
    found = []
    for window in windows(pieces):
        by_video = defaultdict(list)
        for candidate in find_candidates(window, library, settings.postings):
            if candidate.strength > 2.5 and is_plausible(candidate.warp):
                by_video[candidate.video].append(candidate)
        for video, candidates in by_video.items():
            entry = library.videos[video]
            aspect = entry.width / entry.height
            pair = Pair(window.pictures, library.tensor(video, "thumbnails").view(-1, *thumbnail_shape(aspect)))
            copies, tried = [], []
            for c in candidates:
                at = c.query_time * QUERY_RATE
                if any(k.start - 8 < at < k.end + 8 and k.evidence > 3 for k in copies):
                    continue
                if sum(abs(t - at) < 22 for t in tried) >= 2:
                    continue
                tried.append(at)
                times = [
                    o.ref_time
                    for o in candidates
                    if abs(o.query_time - c.query_time) < 3
                    and abs(o.ref_time - c.ref_time) < 300
                    and o.strength > 0.4 * c.strength
                ]
                thumbs = range(max(0, int((min(times) - 8) * 2)), min(len(pair.thumbnails), int((max(times) + 8) * 2)))
                copy = verify(pair, Warp(c.warp[None]), at, thumbs)
                LOG.append((c, copy))
                if copy:
                    copies.append(copy)
            kept = []
            for k in sorted(copies, key=lambda k: -k.run.total):
                if not any(min(k.end, o.end) - max(k.start, o.start) > 0.5 * (k.end - k.start) for o in kept):
                    kept.append(k)
            for k in kept:
                r = sorted(
                    k.run.thumbnail(p) / THUMBNAIL_RATE for p in (k.start, min(k.end, window.duration * QUERY_RATE))
                )
                s = Segment(
                    score=k.evidence,
                    query_start=window.start + k.start / QUERY_RATE,
                    query_end=window.start + min(k.end / QUERY_RATE, window.duration),
                    ref_start=r[0],
                    ref_end=r[1],
                    speed=UNIT_SLOPE / k.run.slope,
                )
                object.__setattr__(s, "copy", k)
                found.append((video, s))
    return found
