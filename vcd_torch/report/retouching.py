"""Names what was done inside a copied region: what covers it, and how its colours changed.

A search sees through all of that, in small grey thumbnails. So this looks at a few frames of both files once more.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.duplicates.alignment import shared_pixels, warped
from vcd_torch.duplicates.differences import additions, tone_shifts
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import UnreadableVideo
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.thumbnails import Texture, shrink
from vcd_torch.methods.geometric.warps import Sampler, is_plausible, pixel_centres, project
from vcd_torch.report.files import Decoder, absence, decoding_work, read_files
from vcd_torch.results import Match, Video
from vcd_torch.video.frames import Pixels, View

Retouching = dict[int, list[str]]
"""In words, by the number of each match that could be looked at."""


class Effort(NamedTuple):
    matches: int
    work: float
    """Of decoding, in seconds of 1080p."""
    spread: float
    """The most seconds in the middle of a match over which its moments lie."""


FOR_A_TABLE, FOR_A_PAGE = Effort(25, 30.0, 3.0), Effort(200, 600.0, float("inf"))
LONG_REPORT = 1500
"""Beyond so many matches, a page spends no more than a table."""

_RATE, _AREA = 12, 160 * 90
_MOMENTS, _REACH = (1 / 6, 1 / 2, 5 / 6), 2
_NEAR, _RIM, _LEAST_PIXELS = 3, 3, 16
_ALIGNED, _INSET, _LOOSE_EDGE = 0.55, 0.93, 0.06
# In grey levels.
_GREY, _COLOURED, _TONED = 1.0, 2.0, 6.0
_PLACES = [
    ["at the top left", "at the top", "at the top right"],
    ["on the left", "in the middle", "on the right"],
    ["at the bottom left", "at the bottom", "at the bottom right"],
]


def find_retouching(
    matches: Sequence[Match], videos: Mapping[str, Video], effort: Effort, progress: Progress
) -> Retouching:
    needs = _plan(matches, videos, effort)

    def read(video: Video, decoder: Decoder) -> dict[tuple[int, int], Tensor]:
        own = needs[video.id]
        wanted = {int(tick) for ticks in own.values() for tick in ticks.flat}
        frames: dict[int, Pixels] = {}
        with decoder.blocks(video, View(_RATE, _AREA, colour=True), [tick / _RATE for tick in wanted]) as blocks:
            for first, block in blocks:
                frames |= {tick: frame.copy() for tick, frame in zip(count(first), block) if tick in wanted}
        if len(frames) < len(wanted):
            raise UnreadableVideo("a part of it is missing")
        return {key: torch.from_numpy(np.array([[frames[t] for t in row] for row in own[key]])) for key in own}

    found = {}
    waiting: dict[tuple[int, int], Tensor] = {}
    readings = read_files("Naming edits", [videos[name] for name in needs], read, _AREA, progress)
    with computing_threads(1, CPU) as core, closing(readings):
        for _, reading in readings:
            waiting |= {} if isinstance(reading, UnreadableVideo) else reading
            for number in [number for number, role in waiting if role and (number, 0) in waiting]:
                frames = waiting.pop((number, 0)), waiting.pop((number, 1))
                found[number] = core.submit(_compare, matches[number], *frames).result()
    return {number: words for number, words in found.items() if words is not None}


def _plan(
    matches: Sequence[Match], videos: Mapping[str, Video], effort: Effort
) -> dict[str, dict[tuple[int, int], np.ndarray]]:
    """For each video, by the match's number and its role there, (moments, neighbours) the frames to read.

    Matches without other edits come first, since those would pass for plain copies.
    """
    needs: dict[str, dict[tuple[int, int], np.ndarray]] = defaultdict(dict)
    spent, taken = 0.0, 0
    for number, match in sorted(enumerate(matches), key=lambda entry: (bool(entry[1].edits()), -entry[1].score)):
        pair = videos[match.query_id], videos[match.ref_id]
        if taken == effort.matches:
            break
        if match.signal == "sound" or not all(video.has_pictures for video in pair) or any(map(absence, pair)):
            continue
        length = min(match.query_end - match.query_start, effort.spread)
        moments = [(match.query_start + match.query_end) / 2 + (share - 0.5) * length for share in _MOMENTS]
        times = moments, [*map(match.ref_time, moments)]
        if spent + (work := sum(map(decoding_work, pair, times))) <= effort.work:
            spent, taken = spent + work, taken + 1
            for role, video in enumerate(pair):
                ticks = np.round(np.array(times[role]) * _RATE)[:, None] + np.arange(-_REACH, _REACH + 1)
                needs[video.id][number, role] = ticks.clip(0, max(0, int(video.duration * _RATE) - 1)).astype(int)
    return needs


def _compare(match: Match, query: Tensor, reference: Tensor) -> list[str] | None:
    """From (moments, neighbours, 3, H, W) uint8 frames. `None` if they cannot be laid on each other."""
    laid = [one for one in map(_align, [match] * len(query), query, reference) if one]
    if len(laid) < 2:
        return None
    frames, originals, motion, shown, matrices = (torch.stack(parts) for parts in zip(*laid, strict=True))
    if (shared := shown.all(0)).sum() < 16 * _LEAST_PIXELS:
        return None
    own, theirs = (additions(a, b, motion, shared) for a, b in ((frames, originals), (originals, frames)))
    # An overlay stays in its place, and coding noise or a mistimed frame does not.
    near = _grown((own | theirs).float(), _NEAR) > 0
    covered = own & (near.sum(0) > len(near) / 2)
    words = list(_colours(frames, originals, shared & ~near.any(0)))
    places = _places(covered.any(0), matrices[0]) if (covered.sum((1, 2)) >= _LEAST_PIXELS).sum() > 1 else []
    return [f"covered {' and '.join(places) if len(places) < 3 else 'in several places'}"] * bool(places) + words


def _align(match: Match, query: Tensor, reference: Tensor) -> tuple[Tensor, ...] | None:
    """Of (N, 3, H, W) frames around one moment, the likest two; their motion, shared pixels and homography."""
    shape = reference.shape[2], reference.shape[3]
    coarse = shape[0] // 3, shape[1] // 3
    small = shrink(reference[:, 0], coarse)

    def likest(matrix: Tensor) -> tuple[float, int, int, Tensor]:
        texture = Texture(shared_pixels(matrix, coarse, 1).float())
        rows = (
            F.normalize(texture(side).flatten(1))
            for side in (shrink(warped(query[:, 0], matrix, shape), coarse), small)
        )
        alike = next(rows) @ next(rows).T
        return float(alike.max()), *divmod(int(alike.argmax()), len(small)), matrix

    _, at, other, matrix = best = likest(torch.tensor(match.transform).float().view(3, 3))
    warps, rigid = matrix[None, None], torch.zeros(1, dtype=torch.bool)
    refined = register(
        query[None, None, at, 0], small[None, None, other], warps, Sampler(warps, coarse).visible(), rigid, 3
    )
    if is_plausible(refined[0, 0].numpy()):
        best = max(best, likest(refined[0, 0]), key=lambda guess: guess[0])
    alike, at, other, matrix = best
    if alike < _ALIGNED:
        return None
    frames = warped(query, matrix, shape)
    motion = torch.maximum(_range(frames[:, :1], at), _range(reference[:, :1].float(), other))
    # The edges of an inset are known only roughly, and what lies around it does not cover it.
    box = np.add(match.ref_region, np.array([1, 1, -1, -1]) * _LOOSE_EDGE * (match.query_region.area < _INSET))
    left, top, right, bottom = np.round(box * (shape[::-1] * 2)).astype(int)
    shown = torch.zeros(shape, dtype=torch.bool)
    shown[top:bottom, left:right] = shared_pixels(matrix, shape, _RIM)[top:bottom, left:right]
    return frames[at], reference[other].float(), motion, shown, matrix


def _range(frames: Tensor, at: int) -> Tensor:
    """How much each pixel changes from the frame before this one to the frame after."""
    low, high = frames[max(at - 1, 0) : at + 2].aminmax(dim=0)
    return high - low


def _colours(frames: Tensor, originals: Tensor, clear: Tensor) -> Iterator[str]:
    if clear.sum() < 16 * _LEAST_PIXELS:
        return
    own, theirs = (
        float(((side[:, 1:] - 127.5).abs() * clear).mean() / clear.float().mean()) for side in (frames, originals)
    )
    if min(own, theirs) < _GREY and max(own, theirs) > _COLOURED:
        yield "no colour" if own < theirs else "colour added"
    elif tone_shifts(frames, originals, clear).median() > _TONED:
        yield "brightness or colour changed"


def _places(covered: Tensor, matrix: Tensor) -> list[str]:
    """Where in the query's frame each patch of the (H, W) pixels lies."""
    grown = _grown(covered[None].float(), 2 * _NEAR)
    labels, last = grown * torch.arange(1, covered.numel() + 1).view_as(covered), None
    while last is None or not labels.equal(last):
        labels, last = _grown(labels, _NEAR) * grown, labels
    points, patches = (
        project(matrix, pixel_centres(*covered.shape, covered.device))[covered.flatten()],
        labels[0, covered],
    )
    centres = [
        points[patches == patch].mean(0)
        for patch, size in zip(*patches.unique(return_counts=True), strict=True)
        if size >= _LEAST_PIXELS
    ]
    cells = {tuple(((centre.flip(0) + 1) * 1.5).clamp(0, 2).int().tolist()) for centre in centres}
    return [_PLACES[row][column] for row, column in sorted(cells)]


def _grown(values: Tensor, reach: int) -> Tensor:
    """(N, H, W) the largest within so many pixels."""
    values = F.pad(values, [reach] * 4)
    return values.unfold(1, 2 * reach + 1, 1).amax(3).unfold(2, 2 * reach + 1, 1).amax(3)
