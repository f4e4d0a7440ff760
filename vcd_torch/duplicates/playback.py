"""Plays two videos side by side, and notes what each shows that the other does not.

Thumbnails prove a copy, but cannot show a subtitle or a changed face; nothing is called removable on their word.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.duplicates.alignment import (
    QUERY_RATE,
    REFERENCE_RATE,
    Aligned,
    FrameBuffer,
    end_to_end,
    is_retimed,
    offset,
    query_time,
    shared_pixels,
    warped,
)
from vcd_torch.duplicates.closeups import Closeups
from vcd_torch.duplicates.detail import DetailMeter
from vcd_torch.duplicates.differences import (
    additions_of_both,
    change_moments,
    local_range,
    shows_something,
    tone_shifts,
)
from vcd_torch.duplicates.verdict import MORE_FRAMES, SAME_LENGTH, SAME_STILL_LENGTH, Side, Verdict
from vcd_torch.results import Match, Region, Video
from vcd_torch.video.frames import TIME_TOLERANCE, Chunk, View

_AREA, _CLOSE_AREA, _SHARP_AREA = 192 * 108, 1280 * 720, 1920 * 1080
_MOTION_VIEW = View(120, 32 * 18)
# In seconds: the query is read up to a chunk past a block, which at the highest speed spans another.
_CLOSEUPS_HELD = 36
_SHARP_SAMPLES = 24
_BLOCK = 4 * REFERENCE_RATE
# What shows in fewer of the reference's frames is a blend at a cut, or a glitch.
_LASTING = 2
_ANOTHER_FRAME, _WHOLE_FRAME = 0.3, 0.95
_SAME_FRAME, _CLOSEUP_REACH = 0.06, 0.3  # in seconds
_LATEST_DELAY = 1 - 2 * TIME_TOLERANCE
_RIM, _LEAST_PIXELS, _STRAY_PIXELS = 2, 8, 150
_TONED = 4.0  # in grey levels


class _Sampling(NamedTuple):
    """Of frames at this rate, each `stride`th is measured."""

    rate: int
    stride: int


class _Observer:
    """One video of the pair: its views, and what is noted while it streams by."""

    def __init__(
        self,
        video: Video,
        region: Region,
        span: tuple[float, float],
        rate: int,
        pixels: float,
        sharp: _Sampling,
        delays: Sequence[float],
    ) -> None:
        """`pixels` is what the coarser video has in the shared region. Close-ups are `delays` past each second."""
        self._video, self._region, self._span, self._rate = video, region, span, rate
        area, close = (max(round(min(most, pixels) / max(_share(region), 0.25)), 256) for most in (_AREA, _CLOSE_AREA))
        self._close_views = {f"close {at}": View(1, close, delay=delay) for at, delay in enumerate(delays)}
        self.views = self._close_views | {
            "colour": View(rate, area, colour=True),
            "sharp": View(sharp.rate, max(min(_SHARP_AREA, video.width * video.height), 256)),
        }
        self._meter, self._sharp = DetailMeter(region, pixels), sharp
        self.unexplained = bytearray()
        """For each frame: whether it shows something that has not been seen in the other video."""
        self._with_extra_frame = self._with_additions = self._new_frames = 0
        self._busyness = 0.0
        self._last_spots: Tensor | None = None
        self._closeups: deque[tuple[float, Tensor]] = deque(maxlen=_CLOSEUPS_HELD * len(delays))

    def frames(self, chunks: Iterable[Chunk], device: torch.device) -> Iterator[Tensor]:
        """Blocks of (N, 3, H, W) uint8."""
        for chunk in chunks:
            frames = {name: torch.as_tensor(pixels, device=device) for name, pixels in chunk.frames.items()}
            for name, view in self._close_views.items():
                self._closeups.extend((chunk.start + at + view.delay, one) for at, one in enumerate(frames[name]))
            start, end = self._ticks_in_span(chunk, self._sharp.rate)
            start += -(round(chunk.start * self._sharp.rate) + start) % self._sharp.stride
            self._meter.add(frames["sharp"][start : end : self._sharp.stride])
            if "motion" in frames:
                self._new_frames += _count_new(frames["motion"][slice(*self._ticks_in_span(chunk, _MOTION_VIEW.rate))])
            for block in frames["colour"].split(_BLOCK):
                self.unexplained.extend(shows_something(block).tolist())
                yield block

    def closeups(self, time: float, reach: float) -> list[Tensor]:
        """The (H, W) frames within `reach` seconds of this time."""
        return [frame for at, frame in self._closeups if abs(at - time) <= reach and at < self._video.duration]

    def note_frame(self, frames: Tensor, to_other: Tensor) -> None:
        outside = ~shared_pixels(to_other, frames.shape[2:], -_RIM)
        self._with_extra_frame += int(shows_something(frames, outside).sum())

    def note_additions(self, spots: Tensor) -> Tensor:
        """Gives those of the (N, H, W) spots that were there in the frame before too."""
        before = torch.zeros_like(spots[:1]) if self._last_spots is None else self._last_spots
        lasting, self._last_spots = spots & torch.cat([before, spots[:-1]]), spots[-1:]
        self._with_additions += int((lasting.sum((1, 2)) >= _LEAST_PIXELS).sum())
        return lasting

    def note_structure(self, frames: Tensor, where: Tensor) -> None:
        self._busyness += float((local_range(frames[:, :1])[:, 0] * where).sum())

    def side(self, differing_seconds: float, frames: float) -> Side:
        """`differing_seconds` is for how long the close-ups differ, which counts as an addition on both sides."""
        added = (self._with_additions + 1) / REFERENCE_RATE if self._with_additions >= _LASTING else 0.0
        runs = [len(list(run)) / self._rate for is_set, run in groupby(self.unexplained) if is_set]
        return Side(
            video=self._video,
            extra_seconds=sum(run for run in runs if run >= _LASTING / REFERENCE_RATE),
            extra_frame=self._with_extra_frame >= _LASTING,
            seams=self._meter.seams,
            added_seconds=added or differing_seconds,
            busyness=self._busyness,
            detail=self._meter.detail,
            area=self._region.area,
            frames=frames,
            new_frames=1 + self._new_frames,
        )

    def _ticks_in_span(self, chunk: Chunk, rate: float) -> list[int]:
        return [max(0, math.ceil((time - chunk.start - 0.05) * rate)) for time in self._span]


class Playback:
    def __init__(self, reference: Video, query: Video, matches: Sequence[Match], rates: Sequence[float]) -> None:
        """`matches` must play forwards and follow one another. `rates` are both frame rates, or 0 if unknown."""
        self._matches = [end_to_end(match, reference, query) for match in matches]
        self._main = main = max(self._matches, key=lambda match: match.ref_end - match.ref_start)
        spans = (main.ref_start, main.ref_end), (main.query_start, main.query_end)
        lengths = [max(end - start, 0.01) for start, end in spans]
        pixels = min(
            video.width * video.height * _share(region)
            for video, region in ((reference, main.ref_region), (query, main.query_region))
        )
        self._retimed, rates = is_retimed(main), rates if all(rates) else (QUERY_RATE, QUERY_RATE)
        self._frames = [rate * (length if self._retimed else 1) for rate, length in zip(rates, lengths, strict=True)]

        # Sharpness varies from moment to moment: where the two are not sampled at the same ones, it takes more.
        in_phase = max(abs(main.ref_start - main.query_start), abs(main.ref_end - main.query_end)) < _SAME_FRAME
        largest = min(_SHARP_AREA, max(video.width * video.height for video in (reference, query)))
        wanted = min(_SHARP_SAMPLES / lengths[0], 3 * _SHARP_AREA / largest, REFERENCE_RATE)
        rate, enough = (1, _SHARP_SAMPLES // 2) if in_phase else (max(1, round(wanted)), 4 * _SHARP_SAMPLES)
        sharp = _Sampling(rate, max(1, int(rate * min(lengths) / enough)))

        # A match is not exact to the frame, so the query's close-ups are taken around where it points.
        step = 1 / min(rates[1], 60)
        is_as_long = abs(reference.duration - query.duration) < SAME_STILL_LENGTH
        if is_as_long and abs(rates[0] - rates[1]) < 0.01 and abs(offset(main)) < 0.75 * step:
            delays = {0.0}
        else:
            delays = {min((offset(main) + step * at) % 1, _LATEST_DELAY) for at in range(-2, 3)} | (
                {0.0} if is_as_long else set()
            )

        self.reference = _Observer(reference, main.ref_region, spans[0], REFERENCE_RATE, pixels, sharp, [0.0])
        self.query = _Observer(query, main.query_region, spans[1], QUERY_RATE, pixels, sharp, sorted(delays))
        if abs(math.log(self._frames[0] / self._frames[1])) > MORE_FRAMES:
            self.reference.views["motion"] = self.query.views["motion"] = _MOTION_VIEW
        self._changes, self._closeups = torch.zeros(2, 2), Closeups()
        self._compared = self._toned = 0

    def play(self, reference: Iterable[Chunk], query: Iterable[Chunk], device: torch.device) -> Verdict:
        buffer, first = FrameBuffer(self.query.frames(query, device)), 0
        # Each match also answers for the time around it, up to halfway to the next.
        borders = [(one.ref_end + other.ref_start) / 2 * REFERENCE_RATE for one, other in pairwise(self._matches)]
        for block in self.reference.frames(reference, device):
            answering = [bisect_right(borders, first + at) for at in range(len(block))]
            for at in sorted(set(answering)):
                frames = block[answering.index(at) :][: answering.count(at)].float()
                self._compare(frames, first, buffer.align(frames, first, self._matches[at]), self._matches[at])
                first += len(frames)
        buffer.run_out()
        (own, shared), (_, theirs) = self._changes.tolist()
        sides = [
            observer.side(self._closeups.differing_seconds, frames)
            for observer, frames in zip((self.reference, self.query), self._frames, strict=True)
        ]
        edits = self._edits(sides)
        return Verdict(
            sides[0],
            sides[1],
            self._matches,
            same_moment=shared > 0.6 * math.sqrt(own * theirs) if own or theirs else None,
            edits=edits,
            correlation=self._closeups.correlation,
            # A copy that was re-timed or cut lacks the very frames; it goes only at the user's word.
            settled=self._closeups.settled or "re-timed" in edits or "cut" in edits,
        )

    def _edits(self, sides: Sequence[Side]) -> tuple[str, ...]:
        main = self._main
        is_half_turn = abs(main.rotation) > 178
        edits = {
            "mirrored": main.mirrored,
            "turned": abs(main.rotation) > 1 and not (main.mirrored and is_half_turn),
            "re-timed": self._retimed,
            "cut": not self._retimed and any(abs(offset(one) - offset(main)) > SAME_LENGTH for one in self._matches),
            "toned": self._toned >= max(1, min(REFERENCE_RATE, self._compared // 2))
            # What only one of them shows is lost colour or contrast, unless the other is too small to show it.
            or any(side.added_seconds and not side.is_larger_than(other) for side, other in (sides, sides[::-1])),
            "cropped": any(side.extra_frame for side in sides),
        }
        return tuple(edit for edit, made in edits.items() if made)

    def _compare(self, frames: Tensor, first: int, aligned: Aligned, match: Match) -> None:
        shown = shared_pixels(aligned.matrix, frames.shape[2:], _RIM)
        if shown.sum() < 64:
            return
        own, theirs = additions_of_both(frames, aligned.frames, aligned.motion, shown)
        # An overlay shows from both sides. A few spots that show from one side only come from resampling.
        counts = [spots.sum((1, 2), keepdim=True) for spots in (own, theirs)]
        is_real = (torch.minimum(*counts) > 0) | (torch.maximum(*counts) > _STRAY_PIXELS)
        own, theirs = own & is_real, theirs & is_real
        times = (first + torch.arange(len(frames), device=shown.device)) / REFERENCE_RATE
        inside = (times > match.ref_start + 0.1) & (times < match.ref_end - 0.1)
        inside &= torch.minimum(*counts).flatten() < _ANOTHER_FRAME * shown.sum()

        # Within a match, a difference is an edit; beyond it, a difference is time that only one video has.
        seen, was_seen = ((inside | ~spots.flatten(1).any(1)).tolist() for spots in (own, theirs))
        for at, partners in enumerate(aligned.shown):
            self.reference.unexplained[first + at] &= not seen[at]
            for partner in partners if was_seen[at] else ():
                if partner < len(self.query.unexplained):
                    self.query.unexplained[partner] = False

        if inside.any():
            self._changes += change_moments(frames[inside], aligned.frames[inside], shown).cpu()
            self._toned += int((tone_shifts(frames[inside], aligned.frames[inside], shown) > _TONED).sum())
            self._compared += int(inside.sum())
            self.reference.note_frame(frames[inside], aligned.matrix)
            self.query.note_frame(aligned.originals[inside], torch.linalg.inv_ex(aligned.matrix).inverse)
        edited = self.reference.note_additions(own & inside[:, None, None])
        edited |= self.query.note_additions(theirs & inside[:, None, None])
        if edited.any():
            self.reference.note_structure(frames, edited)
            self.query.note_structure(aligned.frames, edited)
        for number in range(first + -first % REFERENCE_RATE, first + len(frames), REFERENCE_RATE):
            if match.ref_start - 0.02 <= (second := number // REFERENCE_RATE) < match.ref_end - 0.02:
                planes = torch.stack([shown.float(), aligned.motion[number - first, 0]])
                self._look_closely(second, aligned.matrix, planes, match)

    def _look_closely(self, second: int, matrix: Tensor, planes: Tensor, match: Match) -> None:
        """`planes` (2, H, W) are the pixels that count, and their motion."""
        time = query_time(match, second) if self._retimed else second + offset(match)
        others = self.query.closeups(time, _CLOSEUP_REACH) or self.query.closeups(time, 0.5)
        for frame in self.reference.closeups(second, 0) if others else ():
            shown, motion = F.interpolate(planes[None], frame.shape)[0]
            self._closeups.add(frame.float(), _likest(frame, others, matrix), shown, motion)


def _share(region: Region) -> float:
    """Of the frame. A match's edges are loose, and two whole frames compare best on the very same grid of pixels."""
    return 1.0 if region.area > _WHOLE_FRAME else region.area


def _likest(frame: Tensor, others: list[Tensor], matrix: Tensor) -> Tensor:
    """The one of the (h, w) others that is most like the (H, W) frame, warped onto it."""
    at = 0
    if len(others) > 1:
        apart = warped(torch.stack(others), matrix, frame.shape, 3) - frame[::3, ::3]
        at = int(apart.var((1, 2)).argmin())
    return warped(others[at], matrix, frame.shape)


def _count_new(frames: Tensor) -> int:
    """How many of the (N, H, W) frames differ from the one before by more than a repeat's coding noise."""
    steps = frames.float().diff(dim=0).abs().mean((1, 2))
    if not len(steps):
        return 0
    return int((steps > (0.2 * F.max_pool1d(steps[None], 25, 1, 12)[0]).clamp_min(0.05)).sum())
