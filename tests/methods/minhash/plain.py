"""Made-up features, and Chiu and Wang's equations as plain loops over Python sets."""

import math
from collections import Counter

import torch

from vcd_torch.index.snapshot import Snapshot
from vcd_torch.results import Video


def features(frames, distances=None, vocabulary=1024, points=12):
    """The stored form of a video whose frames are lists of words."""
    words = [sorted(frame) + [vocabulary] * (points - len(frame)) for frame in frames]
    distances = [0.1] * len(frames) if distances is None else distances
    return {"words": torch.tensor(words, dtype=torch.int16), "distances": torch.tensor(distances, dtype=torch.float32)}


def snapshot_of(*videos):
    return Snapshot.in_memory((Video(str(n), len(video["words"]) / 2, 16, 9), video) for n, video in enumerate(videos))


def random_frames(random, count, vocabulary=1024, points=12):
    return [random.choices(range(vocabulary), k=points) for _ in range(count)]


def smallest(words, count):
    return set(sorted(set(words))[:count])


def jaccard(a, b):
    """Eq. 4."""
    return (Counter(a) & Counter(b)).total() / max(1, (Counter(a) | Counter(b)).total())


def window_length(query_distances, snippet, settings):
    """Eq. 2 and 3."""
    count = len(query_distances)
    if not settings.varied_length or not sum(query_distances) or not sum(snippet):
        return count
    length = round(len(snippet) * sum(query_distances) / sum(snippet))
    return min(max(length, math.ceil(count / settings.max_speed)), int(count * settings.max_speed))


def candidate_lengths(query, query_distances, frames, distances, settings):
    """For one reference."""
    k, query_set = settings.window_hashes, {word for frame in query for word in frame}
    lengths = []
    for position in range(len(frames)):
        length = window_length(query_distances, distances[position : position + settings.snippet], settings)
        window = frames[position : position + length]
        ours = smallest(query_set, k)  # Eq. 5
        theirs = smallest([word for frame in window for word in smallest(frame, settings.frame_hashes)], k)  # Eq. 7, 8
        similarity = len(ours & theirs) / max(1, min(k, len(ours | theirs)))  # Eq. 6
        threshold = settings.threshold
        if settings.adaptive_threshold and similarity:
            sizes = len(query_set), len({word for frame in window for word in frame})
            threshold = threshold * min(sizes) / (sum(sizes) - threshold * min(sizes))  # Eq. 14
        fits = len(window) >= len(query) / settings.max_speed
        lengths.append(len(window) if fits and similarity >= settings.slack * threshold - 1e-6 else 0)
    return lengths


def as_sets(bits):
    return [{word for word in range(64 * len(lanes)) if lanes[word // 64] >> word % 64 & 1} for lanes in bits.tolist()]
