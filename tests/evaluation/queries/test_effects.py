import numpy as np
import pytest
import torch

from vcd_torch.evaluation.queries.edits import EDITS
from vcd_torch.evaluation.queries.effects import Effects


def edited(edit, frames):
    """Of (N, H, W, 3) frames, over a black backdrop."""
    effects = Effects(EDITS[edit], 0, iter(np.zeros_like(frames)))
    return effects(torch.from_numpy(frames.copy()).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy().astype(int)


def grey(level, count=2):
    return np.full((count, 80, 120, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("edit", "level"), [("brightness", 60), ("contrast", 127.5 - 1.4 * 77.5), ("gamma", 255 * (50 / 255) ** 0.6)]
)
def test_levels(edit, level):
    assert edited(edit, grey(50)) == pytest.approx(grey(0) + float(level), abs=1.01)


@pytest.mark.parametrize(
    ("edit", "rows", "columns"),
    [
        ("crop", (8, 72), (0, 120)),
        ("letterbox", (10, 70), (0, 120)),
        ("shift", (8, 80), (12, 120)),
        ("picture-in-picture", (8, 48), (48, 108)),
    ],
)
def test_where_the_picture_remains(edit, rows, columns):
    expected = grey(0)
    expected[:, slice(*rows), slice(*columns)] = 200
    assert (edited(edit, grey(200)) == expected).all()


def test_zoom_flip_and_blur_of_a_ramp():
    ramp = grey(0) + np.arange(0, 240, 2, dtype=np.uint8)[:, None]
    assert edited("zoom", ramp) == pytest.approx(119 + (ramp - 119.0) / 1.1, abs=1)
    assert (edited("flip", ramp) == ramp[:, :, ::-1]).all()
    edge = edited("blur", (ramp >= 120) * np.uint8(200))[0, 40, :, 0]
    weights = np.exp(-(np.arange(-4, 5) ** 2) / 8)
    assert np.diff(edge)[55:64] == pytest.approx(200 * weights / weights.sum(), abs=1)


def test_noise_occlusion_and_dropped_frames_have_their_stated_size():
    grain = edited("noise", grey(128)) - 128
    assert (grain.min(), grain.max()) == (-26, 26)
    assert abs(np.corrcoef(grain.reshape(2, -1))[0, 1]) < 0.05
    assert (edited("occlusion", grey(128)) != 128).any(axis=-1).mean() == pytest.approx(0.15, abs=0.005)
    numbers = np.arange(250, dtype=np.uint8)
    shown = edited("dropped-frames", np.tile(numbers[:, None, None, None], (1, 2, 2, 3)))[:, 0, 0, 0]
    assert (shown != numbers).mean() == pytest.approx(0.2, abs=0.07)
    assert ((shown == numbers)[1:] | (np.diff(shown) == 0)).all()
