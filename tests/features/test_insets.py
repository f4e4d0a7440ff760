import cv2
import numpy as np
import pytest
import torch

from tests.footage import clip
from vcd_torch.features.insets import SIDE, close_ups, find_insets


def grey(name, width, height, numbers):
    return np.stack([cv2.cvtColor(np.array(clip(name, width, height)[at]), cv2.COLOR_RGB2GRAY) for at in numbers])


@pytest.mark.parametrize(("left", "top", "width", "height"), [(30, 20, 48, 28), (150, 70, 110, 62), (100, 40, 40, 70)])
def test_an_inset_is_found_and_is_clearer_than_chance(device, left, top, width, height):
    under = grey("bigbuckbunny", 268, 150, (20, 40, 60))
    frames = under.copy()
    frames[:, top : top + height, left : left + width] = grey("bikes", width, height, (40, 60, 90))
    boxes, clarity = find_insets(torch.from_numpy(np.stack([frames, under])).to(device))
    assert (boxes[0].cpu().numpy() * (268, 150, 268, 150)).tolist() == pytest.approx(
        [left, top, left + width, top + height], abs=2
    )
    assert clarity[0] > clarity[1]


def test_a_close_up_shows_the_box_and_nothing_beside_it(device):
    frames = torch.from_numpy(grey("bikes", 400, 200, [50])).to(device)
    (picture,), (reach,) = close_ups(frames, torch.tensor([[0.25, 0.1, 0.25 + SIDE / 400, 0.5]], device=device))
    assert reach.tolist() == pytest.approx([SIDE / 400, SIDE / 200])
    assert (picture[:80] - frames[0, 20:100, 100 : 100 + SIDE]).abs().max() < 0.1
    assert (picture[81:] == picture[81]).all()
