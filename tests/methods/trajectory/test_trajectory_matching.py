import math

import pytest
import torch

from vcd_torch.index.library import Library
from vcd_torch.methods.trajectory import similarity
from vcd_torch.methods.trajectory.dictionary import count_words, stored_form
from vcd_torch.methods.trajectory.ridges import Ridge, line_gains, strongest_ridges
from vcd_torch.methods.trajectory.searching import search_query
from vcd_torch.methods.trajectory.settings import SearchSettings
from vcd_torch.methods.trajectory.similarity import Shelf, inverse_frequencies, unit_vectors, weigh_library
from vcd_torch.methods.trajectory.watershed import crest_offsets, dry_cells, label_islands
from vcd_torch.results import Video

WORDS, TRACKS = 40, 4


@pytest.fixture
def dictionary(device):
    words = torch.rand(WORDS, 5, generator=torch.Generator().manual_seed(0)).to(device)
    return {"words": words, "frequency": torch.full_like(words[:, 0], 1 / WORDS), "stopped": words[:, 0] > 0.95}


def random_video(count, seed):
    """A row for each sub-shot: its length, and then the words of its trajectories."""
    generator = torch.Generator().manual_seed(seed)
    lengths = torch.randint(8, 20, (count, 1), generator=generator)
    return torch.cat([lengths, torch.randint(WORDS, (count, TRACKS), generator=generator)], dim=1)


def frames_of(lengths, first=0):
    ends = first + lengths.cumsum(0)
    return torch.stack([ends - lengths, ends], dim=1)


def subshots(video, dictionary, first=0):
    video = video.to(dictionary["words"].device)
    return {
        "frames": frames_of(video[:, 0], first),
        "histograms": dictionary["words"][video[:, 1:].flatten()],
        "owner": torch.arange(len(video), device=video.device).repeat_interleave(TRACKS),
    }


def library_of(videos, dictionary):
    forms = [stored_form(subshots(video, dictionary), dictionary, 0) for video in videos]
    return Library.in_memory((Video(str(number), 0, 0, 0), form) for number, form in enumerate(forms))


def search(query, references, dictionary):
    """The query is handed over in pieces. Times come back in pictures."""
    pieces = [subshots(query[at : at + 50], dictionary, int(query[:at, 0].sum())) for at in range(0, len(query), 50)]
    found = search_query(pieces, library_of(references, dictionary), dictionary, SearchSettings(), rate=1)
    return sorted((video, s.query_start, s.query_end, s.ref_start, s.ref_end) for video, s in found)


def test_tf_idf_and_cosine_by_hand(device):
    idf = inverse_frequencies(torch.tensor([4.0, 2, 2, 0], device=device))
    assert idf.tolist() == pytest.approx([math.log(2), math.log(4), math.log(4), 0])
    a, b, empty = unit_vectors(torch.tensor([[3, 2, 0, 0], [0, 1, 0, 5], [0, 0, 0, 0]], device=device), idf)
    assert a.tolist() == pytest.approx([0.6, 0.8, 0, 0])
    assert (a @ b).item() == pytest.approx(0.8)
    assert not empty.any()


def test_the_inverted_index_gives_the_cosines_of_a_plain_loop(dictionary, monkeypatch):
    monkeypatch.setattr(similarity, "_SHELF_SUBSHOTS", 10)
    videos, query = [random_video(count, count) for count in (7, 0, 25, 3, 4)], random_video(5, 99)
    idf, shelves = weigh_library(library_of(videos, dictionary), dictionary)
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
    idf, (shelf,) = weigh_library(library_of([torch.tensor([[10, *[word] * TRACKS]] * 3)], dictionary), dictionary)
    assert idf[word] > 1 and shelf.has_words.all()


def test_islands_match_a_flood_fill(device):
    matrix = torch.rand(30, 40, generator=torch.Generator().manual_seed(0))
    row, column = dry_cells(matrix.to(device), 0.55)
    cells = list(zip(row.tolist(), column.tolist(), strict=True))
    assert cells == [tuple(cell) for cell in (matrix > 0.55).nonzero().tolist()]

    labels, dry = {}, set(cells)
    for number, seed in enumerate(cells):
        waiting = [seed]
        while waiting:
            i, j = cell = waiting.pop()
            if cell in dry and cell not in labels:
                labels[cell] = number
                waiting += [(i + s * a, j + s * b) for a, b in ((0, 1), (1, 0), (1, 1)) for s in (1, -1)]
    assert label_islands(row, column).tolist() == [labels[cell] for cell in cells]


def test_ridges_and_plateaus_have_crests_and_solo_peaks_none(device):
    matrix = torch.zeros(6, 20, device=device)
    matrix[[0, 1, 2], [3, 4, 5]] = 0.9
    matrix[3:5, 11:13] = 0.6
    matrix[0, 18] = 1.0
    query, reference = (frames_of(torch.full((count,), 10, device=device)) for count in matrix.shape)
    assert crest_offsets(matrix, query, reference, 0.5, 10).tolist() == [30, 80]
    assert crest_offsets(matrix, query, reference, 0.5, 1).tolist() == [30]
    assert crest_offsets(matrix, query, reference, 0.95, 10).tolist() == []


def test_gains_along_a_line_by_hand(device):
    def tensor(values):
        return torch.tensor(values, device=device)

    shelf = Shelf(tensor([[0, 12], [12, 36], [36, 42], [42, 54]]), tensor(0), tensor([True, True, True, False]))
    frames = tensor([[0, 12], [12, 30], [36, 42], [42, 54], [54, 60]])
    matrix = torch.eye(5, 4, device=device) * 0.8
    gains = line_gains(matrix, frames, tensor([True, True, True, False, True]), shelf, tensor([0]))[0].tolist()
    floor = 0.1 + 0.5 * 0.8 / 4
    whole, three_quarters_shared, half_as_long, both_still = 0.8 - floor, 0.6 - floor, (0.8 - floor) / 2, 0.02 * 0.3
    assert gains[:4] == pytest.approx([whole, three_quarters_shared, half_as_long, both_still])
    assert gains[4] < -128


def test_parts_of_a_line_are_joined_and_weaker_rivals_dropped():
    parts = [Ridge(9, 0, 100, 0, 50), Ridge(1, 0, 101, 40, 80)]
    rival, other_reference, later, weak = (
        Ridge(5, 0, 300, 10, 40),
        Ridge(4, 1, 7, 0, 50),
        Ridge(3, 0, 100, 200, 250),
        Ridge(1, 2, 0, 0, 9),
    )
    kept = strongest_ridges([weak, later, other_reference, rival, *parts], 2)
    assert kept == [Ridge(9, 0, 100, 0, 80), other_reference, later]


def test_a_copy_longer_than_a_window_is_one_segment_despite_gaps(dictionary):
    reference, before = random_video(400, 1), random_video(30, 2)
    copy = reference[20:380].clone()
    copy[5::7, 1:] = random_video(len(copy[5::7]), 3)[:, 1:]
    start, ref_start, length = (int(part[:, 0].sum()) for part in (before, reference[:20], copy))
    found = search(torch.cat([before, copy, random_video(30, 4)]), [random_video(50, 5), reference], dictionary)
    ((video, *ends),) = found
    assert (video, ends[2] - ends[0]) == (1, ref_start - start)
    assert ends[:2] == pytest.approx([start, start + length], abs=20), "right to within one sub-shot"


def test_references_played_in_a_row_and_a_duplicate_are_each_reported(dictionary, monkeypatch):
    monkeypatch.setattr(similarity, "_SHELF_SUBSHOTS", 30)
    first, second = random_video(20, 1), random_video(20, 2)
    a, b = int(first[:, 0].sum()), int(second[:, 0].sum())
    found = search(torch.cat([first, second]), [first, second, first], dictionary)
    assert found == [(0, 0, a, 0, a), (1, a, a + b, 0, b), (2, 0, a, 0, a)]


def test_the_same_steady_motion_in_other_footage_is_no_copy(dictionary):
    query, reference = random_video(100, 1), random_video(200, 2)
    query[:, 1:] = reference[:, 1:] = int((~dictionary["stopped"]).nonzero()[0])
    for video, seed in ((query, 3), (reference, 4)):
        video[:, 0] = torch.randint(4, 30, (len(video),), generator=torch.Generator().manual_seed(seed))
    assert search(query, [reference], dictionary) == []
