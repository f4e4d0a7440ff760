import pytest
import torch

from vcd_torch.errors import VcdError
from vcd_torch.features.lbg import lbg


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [62.5]), (2, [5, 120]), (3, [5, 100, 140]), (4, [0, 10, 100, 140])]
)
def test_splits_by_hand(device, count, expected):
    vectors = torch.tensor([0.0, 10, 100, 140], device=device).repeat_interleave(8)[:, None]
    assert sorted(lbg(vectors, count)[:, 0].tolist()) == pytest.approx(expected)


def test_each_word_is_the_mean_of_its_vectors(device):
    vectors = torch.randn(300, 4, generator=torch.Generator().manual_seed(0)).to(device)
    words = lbg(vectors, 6, iterations=60)
    nearest = torch.cdist(vectors, words).argmin(1)
    for number, word in enumerate(words):
        torch.testing.assert_close(word, vectors[nearest == number].mean(0))


def test_too_few_vectors_are_refused():
    with pytest.raises(VcdError, match="too few"):
        lbg(torch.zeros(10, 2), 16)
