from collections import Counter
from itertools import pairwise

import pytest
import torch

from tests.footage import clip
from vcd_torch import VcdError
from vcd_torch.features.corners import harris_corners
from vcd_torch.features.tracking import build_pyramid, track
from vcd_torch.index.shard import KEY, ROW
from vcd_torch.methods.trajectory.dictionary import COUNT, learn_dictionary, stored_form
from vcd_torch.methods.trajectory.histograms import behaviour_codes, code_histograms
from vcd_torch.methods.trajectory.settings import TrainSettings
from vcd_torch.methods.trajectory.spans import Spans, changes, cut_spans, peaks, repeats
from vcd_torch.methods.trajectory.subshots import Trajectories, follow_corners


def bikes(device):
    return torch.tensor(clip("bikes")[:, ::2, ::2, 1], device=device)


def all_cuts(batches, radius=2, longest=60):
    return [spans.first + cut for spans in cut_spans(batches, radius, longest) for cut in spans.cuts[1:]]


def test_peaks_match_a_plain_loop(device):
    change = torch.randint(4, (200,), generator=torch.Generator().manual_seed(0)).tolist()
    smooth = [sum(max(0, 6 - abs(s - t)) * value for s, value in enumerate(change)) for t in range(200)]
    expected = [
        all(smooth[t] > other for other in smooth[max(0, t - 3) : t])
        and all(smooth[t] >= other for other in smooth[t + 1 : t + 4])
        for t in range(200)
    ]
    assert peaks(torch.tensor(change, device=device), 3).tolist() == expected


def test_a_span_ends_with_a_jump_or_at_the_longest(device):
    pictures = torch.zeros(30, 8, 8, dtype=torch.uint8, device=device)
    pictures[12:] = 100
    assert all_cuts([pictures], longest=10) == [10, 12, 22, 29]
    assert all_cuts([pictures], radius=0, longest=10) == [10, 20, 29]
    assert all_cuts([pictures[:1]]) == all_cuts([]) == []


@pytest.mark.parametrize("size", [1, 7, 100])
def test_spans_do_not_depend_on_the_batches_and_hold_few_pictures(device, size):
    pictures = bikes(device)[torch.arange(200) * 5 // 6]
    spans = list(cut_spans(pictures.split(size), 2, 20))
    assert all_cuts(pictures.split(size), longest=20) == all_cuts([pictures], longest=20)
    assert torch.equal(torch.cat([part.repeated for part in spans]), repeats(changes(pictures)))
    assert torch.equal(torch.cat([part.pictures[:-1] for part in spans]), pictures[:-1])
    assert max(len(part.pictures) for part in spans) <= size + 20 + 8


def test_an_excerpt_is_cut_where_its_source_is(device):
    pictures = bikes(device)
    cuts = [cut for cut in all_cuts([pictures]) if cut > 50]
    assert len(cuts) > 5
    assert [cut + 37 for cut in all_cuts([pictures[37:]]) if cut + 37 > 50] == cuts


def test_only_a_picture_shown_again_is_a_repeat():
    assert repeats(torch.tensor([4, 0.2, 4, 3, 90, 3, 0, 0, 3])).nonzero()[:, 0].tolist() == [1, 6, 7]


def test_tracking_all_spans_at_once_matches_tracking_frame_by_frame(device):
    pictures, cuts = bikes(device)[15:56], [0, 3, 25, 26, 40]
    repeated = torch.arange(40, device=device) == 8
    result = follow_corners(Spans(pictures, repeated, 0, cuts), 32, 0.5)

    begins, alive, initial = [], torch.zeros(1), 0
    for step, pair in enumerate(pairwise(pictures[:, None])):
        before, after = map(build_pyramid, pair)
        if step in cuts or alive.sum() <= initial / 2:
            points, alive = harris_corners(before[0], 32)
            initial = alive.sum()
            begins.append(step)
        moved, found = track(before, after, points)
        alive = alive & found
        assert torch.equal(result.observed[step], alive[0] & (step != 8))
        torch.testing.assert_close(result.moves[step][alive[0]], (moved - points)[alive], atol=0.01, rtol=0)
        points = moved
    assert result.begins.nonzero()[:, 0].tolist() == begins
    assert 15 in begins, "the tracks die at the clip's first change of shot"


def test_the_codes_are_the_quadrants_around_a_still_centre(device):
    moves = torch.tensor([[0.3, -0.3], [1, -1], [-1, -1], [-1, 1], [1, 1], [0.4, -0.4]], device=device)
    assert behaviour_codes(moves, 0.5).tolist() == [0, 1, 2, 3, 4, 1]


def test_the_papers_example_of_a_histogram(device):
    moves = torch.tensor([[[1.0, 1]], [[1, -1]], [[-1, 1]]], device=device)  # the codes 4, 1 and 3
    begins = torch.tensor([True, False, False], device=device)
    subshots = code_histograms(Trajectories(moves, torch.ones_like(begins)[:, None], begins), 0.5, first=10)
    assert subshots["histograms"].tolist() == [pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3])]
    assert subshots["frames"].tolist() == [[10, 13]]


def test_histograms_match_a_plain_loop(device):
    generator = torch.Generator().manual_seed(0)
    moves, observed = torch.randn(12, 6, 2, generator=generator), torch.rand(12, 6, generator=generator) < 0.6
    starts = [0, 5, 6]
    begins = torch.isin(torch.arange(12), torch.tensor(starts))
    subshots = code_histograms(Trajectories(moves.to(device), observed.to(device), begins.to(device)), 0.7)

    histograms, owners = [], []
    for owner, (start, end) in enumerate(pairwise([*starts, 12])):
        for slot in range(6):
            codes = [behaviour_codes(moves[t, slot], 0.7).item() for t in range(start, end) if observed[t, slot]]
            if codes:
                histograms.append(pytest.approx([Counter(codes)[code] / len(codes) for code in range(5)]))
                owners.append(owner)
    assert subshots["histograms"].tolist() == histograms
    assert subshots["owner"].tolist() == owners


def test_the_dictionary_stops_the_stationary_word_however_common_it_is(device):
    moving = torch.rand(300, 5, generator=torch.Generator().manual_seed(0)).mul(3).softmax(1)
    histograms = torch.cat([torch.eye(5)[:1].expand(3000, 5), moving]).to(device)
    dictionary = learn_dictionary(histograms, TrainSettings(words=8))
    assert (dictionary["frequency"] > 0).all()
    assert dictionary["frequency"][dictionary["stopped"]].tolist() == [pytest.approx(3000 / 3300, abs=0.01)]
    with pytest.raises(VcdError, match="more motion"):
        learn_dictionary(histograms[:3000], TrainSettings(words=8))


def test_postings_count_the_words_that_are_not_stopped(device):
    words = torch.eye(5, device=device)
    subshots = {
        "frames": torch.tensor([[0, 4], [4, 6], [6, 9]], device=device),
        "histograms": words[[0, 2, 2, 4, 0, 1]] * 0.9 + 0.02,
        "owner": torch.tensor([0, 0, 0, 0, 1, 2], device=device),
    }
    form = stored_form(subshots, {"words": words, "stopped": words[0].bool()}, first_row=10)
    assert [form[name].tolist() for name in (ROW, KEY, COUNT)] == [[10, 10, 12], [2, 4, 1], [2, 1, 1]]
