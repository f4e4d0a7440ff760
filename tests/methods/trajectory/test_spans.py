import pytest
import torch

from tests.methods.trajectory.made import bikes
from vcd_torch.methods.trajectory.extraction import changes, cut_spans, peaks, repeats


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
    assert torch.equal(torch.cat([part.frames[:-1] for part in spans]), pictures[:-1])
    assert max(len(part.frames) for part in spans) <= size + 20 + 8


def test_an_excerpt_is_cut_where_its_source_is(device):
    pictures = bikes(device)
    cuts = [cut for cut in all_cuts([pictures]) if cut > 50]
    assert len(cuts) > 5
    assert [cut + 37 for cut in all_cuts([pictures[37:]]) if cut + 37 > 50] == cuts


def test_only_a_picture_shown_again_is_a_repeat():
    assert repeats(torch.tensor([4, 0.2, 4, 3, 90, 3, 0, 0, 3])).nonzero()[:, 0].tolist() == [1, 6, 7]
