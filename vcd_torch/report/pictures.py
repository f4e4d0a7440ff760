"""Gathers the frames and the matrix of each match, from the files or else from the index's thumbnails."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from vcd_torch.devices import CPU
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.threads import computing_threads
from vcd_torch.errors import UnreadableVideo
from vcd_torch.report.files import Decoder, absence, decoding_work, read_files, read_pictures
from vcd_torch.report.matrix import similarity_matrix
from vcd_torch.report.picking import Needs, Picked, pick, wanted_times
from vcd_torch.report.plan import MOST_ILLUSTRATED, THUMBNAIL_SECONDS, Axis, Plan, Side, detail_for, plan_pictures
from vcd_torch.report.spectrograms import Spectrograms, gather_spectrograms
from vcd_torch.results import Match, Region, Video

Thumbnails = Callable[[str], Tensor | None]
"""A video's (T, h, w) uint8 grey thumbnails, two a second, by its id."""

# In seconds of 1080p. A short query can match the far end of many long references, whose thumbnails must then do.
DECODING_BUDGET = 1200


@dataclass
class Pictures:
    plan: Plan
    frames: dict[tuple[int, int], list[bytes]] = field(default_factory=dict)
    """JPEGs at a side's moments, keyed as `Needs` are."""
    matrices: dict[int, Tensor] = field(default_factory=dict)
    """(R, Q) uint8, by the match's number."""
    not_decoded: dict[str, str] = field(default_factory=dict)
    """For each video whose pictures are not from its file, why."""
    from_index: set[str] = field(default_factory=set)
    covers: dict[str, bytes] = field(default_factory=dict)
    """A JPEG of each video that no match shows."""
    spectrograms: dict[int, Spectrograms] = field(default_factory=dict)


def gather_pictures(
    matches: Sequence[Match], videos: Mapping[str, Video], thumbnails: Thumbnails, progress: Progress
) -> Pictures:
    pictures = Pictures(plan := plan_pictures(matches, videos))
    pictures.spectrograms = gather_spectrograms(matches, videos, progress)
    needs: dict[str, dict[tuple[int, int], tuple[Side, Region]]] = defaultdict(dict)
    for number, (query, reference) in plan.sides.items():
        match = matches[number]
        if videos[match.query_id].has_pictures:
            needs[match.query_id][number, 0] = query, match.query_region
        if videos[match.ref_id].has_pictures:
            needs[match.ref_id][number, 1] = reference, match.ref_region
    waiting: dict[tuple[int, int], Tensor] = {}

    def keep(picked: dict[tuple[int, int], Picked]) -> None:
        while picked:  # emptied, so that patches are freed as soon as their matrix is made
            key, (frames, patches) = picked.popitem()
            pictures.frames[key], number = frames, key[0]
            if matches[number].signal != "sound":
                waiting[key] = patches
            if (number, 0) in waiting and (number, 1) in waiting:
                match, (query, reference) = matches[number], plan.sides[number]
                pair, axes = (videos[match.query_id], videos[match.ref_id]), (query.axis, reference.axis)
                pictures.matrices[number] = similarity_matrix(
                    match, pair, axes, *(waiting.pop((number, n)) for n in (0, 1))
                )

    def fall_back(name: str, reason: str) -> None:
        pictures.not_decoded[name] = reason
        if (stored := thumbnails(name)) is not None and len(stored):
            with suppress(UnreadableVideo):
                keep(pick([(0, stored.cpu().numpy()[:, None])], 1 / THUMBNAIL_SECONDS, needs[name]))
                pictures.from_index.add(name)

    passed_over = _not_to_decode(needs, videos, thumbnails)
    for name, reason in passed_over.items():
        fall_back(name, reason)
    files = [videos[name] for name in needs if name not in passed_over]

    def read(video: Video, decoder: Decoder) -> dict[tuple[int, int], Picked]:
        return read_pictures(video, decoder, needs[video.id], plan.detail.area)

    readings = read_files("Illustrating", files, read, plan.detail.area, progress)
    with computing_threads(1, CPU) as core, closing(readings):
        for video, reading in readings:
            if isinstance(reading, UnreadableVideo):
                fall_back(video.id, f"the file could not be read again ({reading})")
            else:
                core.submit(keep, reading).result()
    return pictures


def gather_covers(videos: Sequence[Video], progress: Progress) -> dict[str, bytes]:
    """One frame of each, past the first, which is often black."""
    videos = [video for video in videos[:MOST_ILLUSTRATED] if not absence(video)]
    needs, area = {(0, 0): (Side([1.0], Axis(1.0, 1.0, 1)), Region())}, detail_for(len(videos)).area
    read = partial(read_pictures, needs=needs, area=area)
    with closing(read_files("Illustrating", videos, read, area, progress)) as readings:
        return {video.id: own[0, 0].frames[0] for video, own in readings if not isinstance(own, UnreadableVideo)}


def _not_to_decode(needs: Mapping[str, Needs], videos: Mapping[str, Video], thumbnails: Thumbnails) -> dict[str, str]:
    """With the reasons. The budget goes to the cheapest files, and binds only those that have thumbnails."""
    reasons = {name: reason for name in needs if (reason := absence(videos[name]))}
    work = {name: decoding_work(videos[name], wanted_times(needs[name])) for name in needs}
    spent = 0.0
    for name in sorted(needs.keys() - reasons.keys(), key=lambda name: (work[name], name)):
        spent += work[name]
        if spent > DECODING_BUDGET and thumbnails(name) is not None:
            reasons[name] = "decoding the file would have taken long"
    return reasons
