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

from vcd_torch.duplicates import closeups
from vcd_torch.duplicates.differences import additions, change_moments, local_range, shows_something
from vcd_torch.duplicates.laying import QUERY_RATE, REFERENCE_RATE, Laid, Tape, query_time, seen_through, shared_pixels
from vcd_torch.duplicates.quality import Quality
from vcd_torch.duplicates.verdict import Side, Verdict
from vcd_torch.results import Match, Region, Video
from vcd_torch.video.frames import Chunk, Traits, View, Views

_AREA, _CLOSE_AREA, _SHARP_AREA = 192 * 108, 1280 * 720, 1920 * 1080
# In seconds: the query is read up to a chunk past a block, which at the highest speed spans another.
_CLOSEUPS_HELD = 36
_SHARP_SAMPLES = 24
_BLOCK = 4 * REFERENCE_RATE
# What shows in fewer of the reference's pictures is a blend at a cut, or a glitch.
_LASTING = 2
_ANOTHER_PICTURE = 0.3
_SAME_FRAME = 0.06  # in seconds
_RIM, _LEAST_PIXELS, _STRAY_PIXELS = 2, 8, 150


class Sampling(NamedTuple):
    """Of pictures at this rate, each `stride`th is measured."""

    rate: int
    stride: int


class Screen:
    """One video of the pair: its views, and what is noted while it streams by."""

    def __init__(
        self, video: Video, region: Region, span: tuple[float, float], rate: int, pixels: float, sharp: Sampling
    ) -> None:
        """`pixels` is what the coarser of the two videos has in the shared region."""
        self._video, self._region, self._span, self._rate = video, region, span, rate
        area, close = (max(round(min(most, pixels) / max(region.area, 0.25)), 256) for most in (_AREA, _CLOSE_AREA))
        self.views: Views = {
            "colour": View(rate, area, colour=True),
            "close": View(1, close),
            "sharp": View(sharp.rate, max(min(_SHARP_AREA, video.width * video.height), 256)),
        }
        self._quality, self._sharp = Quality(region, pixels), sharp
        self.unexplained = bytearray()
        """For each picture: whether it shows something that has not been seen in the other video."""
        self._with_extra_frame = self._with_additions = 0
        self._busyness, self._traits = 0.0, Traits()
        self._last_spots: Tensor | None = None
        self._closeups: deque[tuple[int, Tensor]] = deque(maxlen=_CLOSEUPS_HELD)

    def pictures(self, chunks: Iterable[Chunk], device: torch.device) -> Iterator[Tensor]:
        """Blocks of (N, 3, H, W) uint8."""
        for chunk in chunks:
            colour, close, sharp = (torch.as_tensor(chunk.pictures[name], device=device) for name in self.views)
            self._closeups.extend(enumerate(close, round(chunk.start)))
            start, end = (max(0, math.ceil((time - chunk.start - 0.05) * self._sharp.rate)) for time in self._span)
            start += -(round(chunk.start * self._sharp.rate) + start) % self._sharp.stride
            self._quality.add(sharp[start : end : self._sharp.stride])
            self._traits = chunk.traits
            for block in colour.split(_BLOCK):
                self.unexplained.extend(shows_something(block).tolist())
                yield block

    def closeups(self, second: int, start: float, end: float) -> Tensor | None:
        """(2, H, W) the pictures at this second and the one before, if both lie in that stretch."""
        held = [picture for at, picture in self._closeups if second - 1 <= at <= second and start - 0.1 < at < end]
        return torch.stack(held).float() if len(held) == 2 else None

    def note_frame(self, pictures: Tensor, to_other: Tensor) -> None:
        outside = ~shared_pixels(to_other, pictures.shape[2:], -_RIM)
        self._with_extra_frame += int(shows_something(pictures, outside).sum())

    def note_additions(self, spots: Tensor) -> Tensor:
        """Gives those of the (N, H, W) spots that were there in the picture before too."""
        before = torch.zeros_like(spots[:1]) if self._last_spots is None else self._last_spots
        lasting, self._last_spots = spots & torch.cat([before, spots[:-1]]), spots[-1:]
        self._with_additions += int((lasting.sum((1, 2)) >= _LEAST_PIXELS).sum())
        return lasting

    def note_structure(self, pictures: Tensor, where: Tensor) -> None:
        self._busyness += float((local_range(pictures[:, :1])[:, 0] * where).sum())

    def side(self, differing_seconds: float) -> Side:
        """`differing_seconds` is for how long the close-ups differ, which counts as an addition on both sides."""
        added = (self._with_additions + 1) / REFERENCE_RATE if self._with_additions >= _LASTING else 0.0
        runs = _run_lengths(self.unexplained)
        return Side(
            video=self._video,
            extra_seconds=sum(run for run in runs if run / self._rate >= _LASTING / REFERENCE_RATE) / self._rate,
            extra_frame=self._with_extra_frame >= _LASTING,
            seams=self._quality.seams,
            added_seconds=added or differing_seconds,
            busyness=self._busyness,
            detail=self._quality.detail,
            area=self._region.area,
            traits=self._traits,
            shared_seconds=self._span[1] - self._span[0],
        )


class Inspection:
    def __init__(self, reference: Video, query: Video, matches: Sequence[Match]) -> None:
        """`matches` must play forwards, and follow one another in both videos."""
        self._matches = list(matches)
        main = max(matches, key=lambda match: match.ref_end - match.ref_start)
        pixels = min(
            video.width * video.height * region.area
            for video, region in ((reference, main.ref_region), (query, main.query_region))
        )
        # Sharpness varies from moment to moment: where the two are not sampled at the same ones, it takes more.
        in_phase = max(abs(main.ref_start - main.query_start), abs(main.ref_end - main.query_end)) < _SAME_FRAME
        largest = min(_SHARP_AREA, max(video.width * video.height for video in (reference, query)))
        wanted = min(_SHARP_SAMPLES / (main.ref_end - main.ref_start), 3 * _SHARP_AREA / largest, REFERENCE_RATE)
        rate, enough = (1, _SHARP_SAMPLES // 2) if in_phase else (max(1, round(wanted)), 4 * _SHARP_SAMPLES)
        shortest = min(main.ref_end - main.ref_start, main.query_end - main.query_start)
        sharp = Sampling(rate, max(1, int(rate * shortest / enough)))
        self.reference = Screen(
            reference, main.ref_region, (main.ref_start, main.ref_end), REFERENCE_RATE, pixels, sharp
        )
        self.query = Screen(query, main.query_region, (main.query_start, main.query_end), QUERY_RATE, pixels, sharp)
        self._changes = torch.zeros(2, 2)
        self._differs: list[bool] = []

    def play(self, reference: Iterable[Chunk], query: Iterable[Chunk], device: torch.device) -> Verdict:
        tape, first = Tape(self.query.pictures(query, device)), 0
        # Each match also answers for the time around it, up to halfway to the next.
        borders = [(one.ref_end + other.ref_start) / 2 * REFERENCE_RATE for one, other in pairwise(self._matches)]
        for block in self.reference.pictures(reference, device):
            answering = [bisect_right(borders, first + at) for at in range(len(block))]
            for at in sorted(set(answering)):
                pictures = block[answering.index(at) :][: answering.count(at)].float()
                self._compare(pictures, first, tape.lay(pictures, first, self._matches[at]), self._matches[at])
                first += len(pictures)
        tape.run_out()
        (own, shared), (_, theirs) = self._changes.tolist()
        same_moment = shared > 0.6 * math.sqrt(own * theirs) if own or theirs else None
        # One second alone may have caught two shots in turn, unless there is no other.
        seconds = sum(run for run in _run_lengths(self._differs) if run >= min(2, len(self._differs)))
        return Verdict(self.reference.side(seconds), self.query.side(seconds), self._matches, same_moment)

    def _compare(self, pictures: Tensor, first: int, laid: Laid, match: Match) -> None:
        shown = shared_pixels(laid.matrix, pictures.shape[2:], _RIM)
        if shown.sum() < 64:
            return
        own = additions(pictures, laid.pictures, laid.motion, shown)
        theirs = additions(laid.pictures, pictures, laid.motion, shown)
        # An overlay shows from both sides. A few spots that show from one side only come from resampling.
        counts = [spots.sum((1, 2), keepdim=True) for spots in (own, theirs)]
        is_real = (torch.minimum(*counts) > 0) | (torch.maximum(*counts) > _STRAY_PIXELS)
        own, theirs = own & is_real, theirs & is_real
        times = (first + torch.arange(len(pictures), device=shown.device)) / REFERENCE_RATE
        inside = (times > match.ref_start + 0.1) & (times < match.ref_end - 0.1)
        inside &= torch.minimum(*counts).flatten() < _ANOTHER_PICTURE * shown.sum()

        # Within a match, a difference is an edit; beyond it, a difference is time that only one video has.
        seen, was_seen = ((inside | ~spots.flatten(1).any(1)).tolist() for spots in (own, theirs))
        for at, partners in enumerate(laid.shown):
            self.reference.unexplained[first + at] &= not seen[at]
            for partner in partners if was_seen[at] else ():
                if partner < len(self.query.unexplained):
                    self.query.unexplained[partner] = False

        self._changes += change_moments(pictures[inside], laid.pictures[inside], shown).cpu()
        self.reference.note_frame(pictures[inside], laid.matrix)
        self.query.note_frame(laid.originals[inside], torch.linalg.inv_ex(laid.matrix).inverse)
        edited = self.reference.note_additions(own & inside[:, None, None])
        edited |= self.query.note_additions(theirs & inside[:, None, None])
        if edited.any():
            self.reference.note_structure(pictures, edited)
            self.query.note_structure(laid.pictures, edited)
        for number, is_inside in enumerate(inside.tolist(), first):
            if is_inside and number % REFERENCE_RATE == 0:
                self._look_closely(number // REFERENCE_RATE, laid.matrix, shown, match)

    def _look_closely(self, second: int, matrix: Tensor, shown: Tensor, match: Match) -> None:
        """At the second that ends here, and that second of the query which holds its middle."""
        start, end = query_time(match, second - 1), query_time(match, second)
        partner = math.ceil((start + end) / 2)
        in_phase = max(abs(start - partner + 1), abs(end - partner)) < _SAME_FRAME
        own = self.reference.closeups(second, match.ref_start, match.ref_end)
        theirs = self.query.closeups(partner, match.query_start, match.query_end)
        if own is not None and theirs is not None:
            shown = F.interpolate(shown[None, None].float(), own.shape[1:])[0, 0]
            self._differs.append(closeups.differ(own, seen_through(theirs, matrix, own.shape[1:]), shown, in_phase))


def _run_lengths(flags: Iterable[int]) -> list[int]:
    return [len(list(run)) for is_set, run in groupby(flags) if is_set]
