"""Plays two videos side by side, and notes what each shows that the other does not.

Thumbnails prove a copy, but cannot show a subtitle or a changed face; nothing is called removable on their word.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from vcd_torch.duplicates.differences import additions, change_moments, local_range, shows_something
from vcd_torch.duplicates.laying import QUERY_RATE, REFERENCE_RATE, Laid, Tape, shared_pixels
from vcd_torch.duplicates.quality import Quality
from vcd_torch.duplicates.verdict import Side, Verdict
from vcd_torch.results import Match, Region, Video
from vcd_torch.video.frames import Chunk, Traits, View, Views

_AREA, _SHARP_AREA = 192 * 108, 1920 * 1080
_SHARP_SAMPLES = 24
_BLOCK = 4 * REFERENCE_RATE
# What shows in fewer of the reference's pictures is a blend at a cut, or a glitch.
_LASTING = 2
_ANOTHER_PICTURE = 0.3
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
        area = round(min(_AREA, pixels) / max(region.area, 0.25))
        self.views: Views = {
            "colour": View(rate, max(area, 256), colour=True),
            "sharp": View(sharp.rate, max(min(_SHARP_AREA, video.width * video.height), 256)),
        }
        self._quality, self._sharp = Quality(region, pixels), sharp
        self.unexplained = bytearray()
        """For each picture: whether it shows something that has not been seen in the other video."""
        self._with_extra_frame = self._with_additions = 0
        self._busyness, self._traits = 0.0, Traits()
        self._last_spots: Tensor | None = None

    def pictures(self, chunks: Iterable[Chunk], device: torch.device) -> Iterator[Tensor]:
        """Blocks of (N, 3, H, W) uint8."""
        for chunk in chunks:
            colour, sharp = (torch.as_tensor(chunk.pictures[name], device=device) for name in ("colour", "sharp"))
            start, end = (max(0, math.ceil((time - chunk.start - 0.05) * self._sharp.rate)) for time in self._span)
            start += -(round(chunk.start * self._sharp.rate) + start) % self._sharp.stride
            self._quality.add(sharp[start : end : self._sharp.stride])
            self._traits = chunk.traits
            for block in colour.split(_BLOCK):
                self.unexplained.extend(shows_something(block).tolist())
                yield block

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

    def side(self) -> Side:
        runs = [len(list(run)) for unexplained, run in groupby(self.unexplained) if unexplained]
        return Side(
            video=self._video,
            extra_seconds=sum(run for run in runs if run / self._rate >= _LASTING / REFERENCE_RATE) / self._rate,
            extra_frame=self._with_extra_frame >= _LASTING,
            seams=self._quality.seams,
            added_seconds=(self._with_additions + 1) / REFERENCE_RATE if self._with_additions >= _LASTING else 0.0,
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
        in_phase = max(abs(main.ref_start - main.query_start), abs(main.ref_end - main.query_end)) < 0.06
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
        return Verdict(self.reference.side(), self.query.side(), self._matches, same_moment)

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
