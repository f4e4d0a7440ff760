import math

import pytest
import torch

from tests.methods.trajectory.made import TRACKS, WORDS, random_video, snapshot_of, subshots
from vcd_torch.methods.trajectory import similarity
from vcd_torch.methods.trajectory.dictionary import count_words
from vcd_torch.methods.trajectory.similarity import inverse_frequencies, unit_vectors, weigh_snapshot


def test_tf_idf_and_cosine_by_hand(device):
    idf = inverse_frequencies(torch.tensor([4.0, 2, 2, 0], device=device))
    assert idf.tolist() == pytest.approx([math.log(2), math.log(4), math.log(4), 0])
    a, b, empty = unit_vectors(torch.tensor([[3, 2, 0, 0], [0, 1, 0, 5], [0, 0, 0, 0]], device=device), idf)
    assert a.tolist() == pytest.approx([0.6, 0.8, 0, 0])
    assert (a @ b).item() == pytest.approx(0.8)
    assert not empty.any()


def test_the_inverted_index_gives_the_cosines_of_a_plain_loop(dictionary, monkeypatch):
    monkeypatch.setattr(similarity, "SHELF_SUBSHOTS", 10)
    videos, query = [random_video(count, count) for count in (7, 0, 25, 3, 4)], random_video(5, 99)
    idf, shelves = weigh_snapshot(snapshot_of(videos, dictionary), dictionary)
    vectors = unit_vectors(count_words(subshots(query, dictionary), dictionary), idf)

    kept = [word for word in range(WORDS) if not dictionary["stopped"][word]]
    bags = torch.cat(videos)[:, 1:].tolist()
    occurrences = {word: sum(bag.count(word) for bag in bags) + 1000 / WORDS for word in kept}

    def vector(bag):
        return [bag.count(w) / len(bag) * math.log(sum(occurrences.values()) / occurrences[w]) for w in kept]

    def cosine(a, b):
        return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b))

    expected = [[cosine(vector(mine), vector(bag)) for bag in bags] for mine in query[:, 1:].tolist()]
    assert len(kept) < WORDS and len(shelves) == 2
    actual = torch.cat([shelf.similarities(vectors) for shelf in shelves], dim=1)
    torch.testing.assert_close(actual.cpu(), torch.tensor(expected))


def test_a_library_of_one_word_still_gives_it_weight(dictionary):
    word = int((~dictionary["stopped"]).nonzero()[0])
    idf, (shelf,) = weigh_snapshot(snapshot_of([torch.tensor([[10, *[word] * TRACKS]] * 3)], dictionary), dictionary)
    assert idf[word] > 1 and shelf.has_words.all()
