from random import Random

import pytest
import torch

from tests.methods.minhash import plain
from vcd_torch.methods.minhash import verification
from vcd_torch.methods.minhash.method import MinHash
from vcd_torch.methods.minhash.settings import DescribeSettings, SearchSettings
from vcd_torch.methods.minhash.target import target_of
from vcd_torch.methods.minhash.verification import DOUBT, verify


def search(device, query, *references, **settings):
    method = MinHash(DescribeSettings(), SearchSettings(**settings), {"words": torch.zeros(1024, 128)}, device)
    return method.search_in_stages([plain.features(query)], plain.snapshot_of(*map(plain.features, references)))


def places(found):
    return [(video, s.query_start, s.query_end, s.ref_start, s.ref_end) for video, s in found]


def test_an_exact_copy_by_hand(device):
    frames = [list(range(5 * n, 5 * n + 5)) for n in range(200)]
    found, ratio = search(device, frames[100:124], frames[:50], frames[50:])
    assert places(found) == [(1, 0, 12, 25, 37)]
    assert found[0][1].score == pytest.approx(24 / (24 + DOUBT))
    assert 24 / 200 <= ratio < 0.25


@pytest.mark.parametrize("speed", [0.5, 0.8, 1.25, 2])
def test_the_slope_is_the_speed(device, speed):
    frames = plain.random_frames(Random(0), 200)
    [(_, segment)], _ = search(device, [frames[40 + round(n * speed)] for n in range(60)], frames)
    assert segment.speed == pytest.approx(speed, rel=0.03)
    expected = 20 + segment.query_start * speed, 20 + segment.query_end * speed
    assert (segment.ref_start, segment.ref_end) == pytest.approx(expected, abs=1)


def test_the_same_frames_in_another_order_are_candidates_but_no_copy(device):
    frames = plain.random_frames(Random(0), 60)
    found, ratio = search(device, Random(1).sample(frames, 60), frames, min_score=0.15)
    assert (found, ratio) == ([], 1)


def test_every_repeat_is_found_whatever_the_blocks(device, monkeypatch):
    random = Random(0)
    query, filler = plain.random_frames(random, 20), plain.random_frames(random, 30)
    references = query + filler + query + query, filler, filler + query
    expected = [(0, 0, 10, 0, 10), (0, 0, 10, 25, 35), (0, 0, 10, 35, 45), (2, 0, 10, 15, 25)]
    assert places(search(device, query, *references)[0]) == expected
    monkeypatch.setattr(verification, "BLOCK", 7)
    assert places(search(device, query, *references)[0]) == expected


def test_no_match_runs_from_one_reference_into_the_next(device):
    frames = plain.random_frames(Random(0), 100)
    found, _ = search(device, frames[30:70], frames[:50], frames[50:], slack=0)
    assert places(found) == [(0, 0, 10, 15, 25), (1, 10, 20, 0, 10)]


def test_a_query_longer_than_the_library(device):
    frames = plain.random_frames(Random(0), 100)
    assert places(search(device, frames[10:70], frames[20:60])[0]) == [(0, 5, 25, 0, 20)]
    assert search(device, frames, frames[20:60]) == ([], 0)


def test_a_copy_is_followed_beyond_the_candidates(device):
    frames = plain.random_frames(Random(0), 100)
    target = target_of(plain.snapshot_of(plain.features(frames)), 1024, 5, device)
    words, candidates = plain.features(frames[20:60])["words"], torch.arange(30, 45, device=device)
    assert places(verify(words, candidates, target, SearchSettings(), moves=True)) == [(0, 0, 20, 10, 30)]


def test_a_long_query_votes_with_some_of_its_frames(device):
    frames = plain.random_frames(Random(0), 900)
    assert places(search(device, frames[100:801], frames)[0]) == [(0, 0, 350.5, 50, 400.5)]


def test_blank_frames_match_nothing(device):
    frames = plain.random_frames(Random(0), 40)
    assert search(device, [[]] * 20, [[]] * 40, frames) == ([], 0)
    assert search(device, frames, [[]] * 40) == ([], 0)
