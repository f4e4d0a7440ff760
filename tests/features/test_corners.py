import cv2
import kornia
import numpy as np
import torch

from tests.footage import clip
from vcd_torch.features.tracking import harris_corners, harris_response


def grey(device):
    return torch.tensor(clip("bikes")[::60, :, :, 1], device=device).float()


def test_the_response_is_kornias(device):
    pictures = grey(device)
    expected = kornia.feature.harris_response(pictures[:, None].double())[:, 0, 4:-4, 4:-4]
    assert (harris_response(pictures) - expected).abs().max() < 1e-5 * expected.abs().max()


def test_a_rectangle_has_four_corners_and_a_blank_picture_none(device):
    pictures = torch.zeros(2, 40, 60, device=device)
    pictures[0, 10:30, 15:45] = 200
    points, valid = harris_corners(pictures, 100)
    assert points.shape == (2, 100, 2)
    assert sorted(points[0, valid[0]].tolist()) == [[15, 10], [15, 29], [44, 10], [44, 29]]
    assert not valid[1].any()


def test_the_strongest_corners_are_also_opencvs(device):
    pictures = grey(device)
    points, valid = harris_corners(pictures, 20)
    assert valid.all()
    for picture, mine in zip(pictures.cpu().numpy(), points.cpu().numpy(), strict=True):
        theirs = cv2.goodFeaturesToTrack(picture, 100, 1e-5, 2, useHarrisDetector=True)[:, 0]
        assert (np.linalg.norm(mine[:, None] - theirs, axis=2).min(1) < 2).mean() >= 0.85
