import cv2
import numpy as np
import pytest
import torch

from tests.footage import clip
from vcd_torch.features.tracking import LEVELS, WINDOW, build_pyramid, harris_corners, track


def waves(shifts, device, size=(75, 101), seed=0):
    """A smooth texture, computed afresh at each (x, y) shift so that the true motion is exact."""
    generator = torch.Generator().manual_seed(seed)
    direction = torch.nn.functional.normalize(torch.randn(60, 2, generator=generator))
    frequency = direction * torch.logspace(-1.1, 0, 60)[:, None]
    place = torch.cartesian_prod(*map(torch.arange, size)).flip(1) - torch.tensor(shifts)[:, None]
    phase = place @ frequency.T + 7 * torch.rand(60, generator=generator)
    return (128 + 6 * phase.sin().sum(2)).view(-1, *size).to(device)


def inner_corners(pictures):
    points, valid = harris_corners(pictures[:, 12:-12, 12:-12], 24)
    assert valid.all()
    return points + 12


def test_known_motion_is_recovered_to_a_fraction_of_a_pixel(device):
    shifts = [(0.0, 0.0), (0.1, 0.0), (0.3, -0.7), (-1.5, 2.25), (5.4, -3.8)]
    before, after = waves([(0.0, 0.0)] * len(shifts), device), waves(shifts, device)
    points = inner_corners(before)
    moved, found = track(build_pyramid(before), build_pyramid(after), points)
    error = (moved - points - torch.tensor(shifts, device=device)[:, None]).norm(dim=2)
    assert (found.float().mean(1) > 0.9).all()
    assert error[found].max() < 0.1
    assert (error.median(1).values < 0.03).all()


def test_a_large_move_needs_the_pyramid(device):
    before, after = waves([(0.0, 0.0)], device), waves([(6.0, 4.0)], device)
    points = inner_corners(before)
    share = [track(build_pyramid(before, n), build_pyramid(after, n), points)[1].float().mean() for n in (1, LEVELS)]
    assert share[0] < 0.3 and share[1] > 0.85


def test_it_agrees_with_opencv_on_real_footage(device):
    frames = clip("bikes")[..., 1]
    before, after = (np.ascontiguousarray(frames[first::20]) for first in (4, 5))
    pyramids = [build_pyramid(torch.tensor(pictures, device=device)) for pictures in (before, after)]
    points, valid = harris_corners(pyramids[0][0], 48)
    moved, found = track(*pyramids, points)
    theirs = [
        cv2.calcOpticalFlowPyrLK(*pair, None, winSize=(WINDOW, WINDOW), maxLevel=LEVELS - 1)[0]
        for pair in zip(before, after, points.cpu().numpy(), strict=True)
    ]
    apart = (moved.cpu() - torch.tensor(np.stack(theirs))).norm(dim=2)[(found & valid).cpu()]
    assert found[valid].float().mean() > 0.75
    assert apart.median() < 0.03
    assert (apart < 0.5).float().mean() > 0.95


@pytest.mark.parametrize("contrast", [1.0, 0.2])
def test_points_are_lost_at_a_cut_whatever_the_contrast(device, contrast):
    before, after = (contrast * waves([(0.0, 0.0)], device, seed=seed) for seed in (0, 1))
    assert track(build_pyramid(before), build_pyramid(after), inner_corners(before))[1].float().mean() < 0.25


def test_a_point_that_leaves_the_picture_is_lost(device):
    before, after = waves([(0.0, 0.0)], device), waves([(-2.0, 0.0)], device)
    points = torch.tensor([[[1.0, 30.0], [50.0, 30.0]]], device=device)
    assert track(build_pyramid(before), build_pyramid(after), points)[1].tolist() == [[False, True]]


def test_a_blank_picture_loses_its_points_without_dividing_by_zero(device):
    blank = build_pyramid(torch.zeros(1, 30, 40, device=device))
    moved, found = track(blank, blank, torch.full((1, 3, 2), 10.0, device=device))
    assert moved.isfinite().all() and not found.any()
