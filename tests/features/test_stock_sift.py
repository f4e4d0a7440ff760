import torch

from tests.footage import clip
from vcd_torch.features.stock_sift import stock_sift


def test_finds_the_same_points_in_a_darker_picture_and_none_in_a_blank_one(device):
    picture = torch.tensor(clip("bikes")[0, 40:136, 100:228, 1], device=device)
    descriptors, valid = stock_sift(torch.stack([picture, picture // 2, torch.full_like(picture, 90)]), 8)
    assert descriptors.shape == (3, 8, 128)
    assert valid.sum(1).tolist() == [8, 8, 0]
    assert (descriptors[0] @ descriptors[1].T).amax(1).median() > 0.98
