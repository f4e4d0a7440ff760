import math

import numpy as np
import pytest
import torch

from vcd_torch.features.centroids import centroid_distances, centroids


def test_centroids_are_those_of_sorted_pixels(device):
    random = np.random.default_rng(0)
    pictures = np.stack([random.permutation(240).reshape(12, 20) for _ in range(3)]).astype(np.uint8)
    found = centroids(torch.as_tensor(pictures, device=device)).cpu().numpy()
    for picture, places in zip(pictures, found, strict=True):
        order = picture.flatten().argsort()
        for pixels, place in zip((order[:12], order[-12:]), places, strict=True):
            expected = np.array([(pixels % 20).mean(), (pixels // 20).mean()]) + 0.5
            np.testing.assert_allclose(place * math.hypot(12, 20), expected, rtol=1e-5)


def test_distances_by_hand(device):
    # The diagonal is 50, and each spot is 5% of the frame. The light one moves by (3, 4), then the dark one by 10.
    pictures = torch.full((3, 30, 40), 128, dtype=torch.uint8, device=device)
    for picture, (x, y), dark_x in zip(pictures, [(0, 0), (3, 4), (3, 4)], [0, 0, 10], strict=True):
        picture[y : y + 6, x : x + 10] = 255
        picture[24:, dark_x : dark_x + 10] = 0
    assert centroid_distances(centroids(pictures)).tolist() == pytest.approx([0, 0.1, 0.2], abs=1e-6)


def test_tied_pixels_count_equally(device):
    black = torch.zeros(1, 30, 40, dtype=torch.uint8, device=device)
    assert centroids(black).flatten().tolist() == pytest.approx([0.4, 0.3, 0.4, 0.3], abs=1e-5)
