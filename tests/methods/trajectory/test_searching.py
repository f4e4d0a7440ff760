import pytest
import torch

from tests.methods.trajectory.made import random_video, snapshot_of, subshots
from vcd_torch.methods.trajectory import similarity
from vcd_torch.methods.trajectory.search import search_query
from vcd_torch.methods.trajectory.settings import SearchSettings


def search(query, references, dictionary):
    """The query is handed over in pieces. Times come back in frames."""
    pieces = [subshots(query[at : at + 50], dictionary, int(query[:at, 0].sum())) for at in range(0, len(query), 50)]
    found = search_query(pieces, snapshot_of(references, dictionary), dictionary, SearchSettings(), rate=1)
    return sorted((video, s.query_start, s.query_end, s.ref_start, s.ref_end) for video, s in found)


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
    monkeypatch.setattr(similarity, "SHELF_SUBSHOTS", 30)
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
