"""Results built by hand, so that the report is tested against known truth and apart from the search."""

import torch
import torch.nn.functional as F

from tests.footage import RATE, write_video
from vcd_torch.results import Appearance, Duplicates, Group, Match, Matches, Relation, SharedPart, Video


def on_disk(path, frames, rate=RATE, **options):
    write_video(path, frames, rate, **options)
    height, width = frames[0].shape[:2]
    return Video(str(path), len(frames) / rate, width, height, path.stat().st_size, location=str(path))


def absent(name, duration=60.0, size=0):
    return Video(name, duration, 320, 180, size)


def match(query, reference, query_span, ref_span, score=1.0, **edits):
    (query_start, query_end), (ref_start, ref_end) = query_span, ref_span
    return Match(
        query_id=query.id,
        ref_id=reference.id,
        score=score,
        query_start=query_start,
        query_end=query_end,
        ref_start=ref_start,
        ref_end=ref_end,
        query_coverage=(query_end - query_start) / query.duration,
        ref_coverage=(ref_end - ref_start) / reference.duration,
        **edits,
    )


def result_of(matches, *videos, **problems):
    return Matches(matches=matches, videos={video.id: video for video in videos}, **problems)


def thumbnails_of(frames):
    """(T, 18, 32), as an index holds them."""
    grey = torch.tensor(frames[[int(tick * RATE / 2) for tick in range(2 * len(frames) // RATE)]]).float().mean(3)
    return F.interpolate(grey[None], (18, 32), mode="bilinear", antialias=True)[0].byte()


def collection():
    """One finding of each kind; 500 episodes share the intro."""
    sizes = {"master.mp4": 9_000_000, "small.mp4": 1_500_000, "twin.mp4": 9_000_000, "clip.mp4": 1, "reaction.mp4": 1}
    master, small, twin, clip, reaction = named = [
        absent(name, 8.0 if name == "clip.mp4" else 60.0, size) for name, size in sizes.items()
    ]
    dub = absent("dub.mp4")
    episodes = [absent(f"episode {number}.mp4") for number in range(500)]
    reasons = {small.id: "lower resolution", twin.id: "the same bytes"}
    return Duplicates(
        groups=[Group(master.id, [small.id, twin.id], reasons, {dub.id: "only it has 60.0 s of sound"}, 10_500_000)],
        contained=[Relation(clip.id, twin.id, 10, 20, "none")],
        derived=[Relation(reaction.id, master.id, 0, 30, "fills 25% of the frame")],
        shared=[SharedPart("intro", [Appearance(episode.id, 0, 5) for episode in episodes])],
        matches=[
            match(small, master, (0, 60), (0, 60)),
            match(master, twin, (0, 60), (0, 60)),
            match(clip, twin, (0, 8), (10, 20)),
            match(reaction, master, (5, 35), (0, 30)),
            match(episodes[1], episodes[0], (30, 50), (30, 50)),
            *(match(episode, episodes[0], (0, 5), (0, 5)) for episode in episodes[1:]),
            match(dub, master, (0, 60), (0, 60)),
        ],
        leaks=[small.id, dub.id],
        videos={video.id: video for video in [*named, dub, *episodes]},
    )
