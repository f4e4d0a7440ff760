import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from vcd_torch.duplicates.closeups import Closeups


def page(*lines):
    picture = np.full((270, 480), 240, np.uint8)
    for row, line in enumerate(lines):
        cv2.putText(picture, line, (20, 30 + 28 * row), 0, 0.6, 20, 1, cv2.LINE_AA)
    return picture


def looked_at(pairs, device, shown=None):
    closeups = Closeups()
    for picture, other in pairs:
        planes = picture, other, np.ones(picture.shape) if shown is None else shown, np.zeros(picture.shape)
        closeups.add(*(torch.tensor(plane, device=device).float() for plane in planes))
    return closeups


def differs(picture, other, device, shown=None):
    (seconds,) = {
        looked_at([pair] * 2, device, shown).differing_seconds for pair in ((picture, other), (other, picture))
    }
    return seconds > 0


TEXT = ["Revenue grew in all four regions", "and costs were flat over the year"] * 3
EDITS = {
    "none": lambda picture: picture,
    "blurred": lambda picture: cv2.GaussianBlur(picture, (0, 0), 0.8),
    "shifted": lambda picture: cv2.warpAffine(
        picture, np.float32([[1, 0, 1.3], [0, 1, -0.6]]), (480, 270), borderValue=240
    ),
    "faded": lambda picture: (60 + 150 * (picture / 255) ** 1.4).astype(np.uint8),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_no_change_and_hides_none(edit, device):
    original = page(*TEXT, "Profit: 12")
    assert not differs(original, EDITS[edit](original), device)
    assert differs(original, EDITS[edit](page(*TEXT, "Profit: 17")), device)


@pytest.mark.parametrize("figures", [(78, 79), (75, 76)])
def test_a_figure_of_small_print_is_seen_wherever_it_lies_among_the_tiles(figures, device):
    def caption(figure, left):
        picture = Image.new("L", (320, 96), 70)
        ImageDraw.Draw(picture).text((left, 40), f"Profit rose by {figure} million", 250, ImageFont.load_default(15))
        return np.array(picture.resize((240, 72)))

    for left in range(40, 83):
        assert looked_at([[caption(figure, left) for figure in figures]] * 2, device).differing_seconds, left


def test_a_lone_word_cannot_be_filtered_away(device):
    assert differs(page(*TEXT, "", "no"), page(*TEXT), device)


def test_many_changes_do_not_pass_for_noise(device):
    tables = [
        page(*(" ".join(map(str, row)) for row in np.random.default_rng(seed).integers(100, 999, (8, 9))))
        for seed in (0, 1)
    ]
    assert differs(*tables, device)


def test_only_what_both_show_counts(device):
    shown = np.zeros((270, 480))
    shown[:180] = 1
    assert not differs(page(*TEXT, "", "12"), page(*TEXT, "", "17"), device, shown)


def test_a_change_that_shows_only_once_leaves_the_pair_unsettled(device):
    same, changed = ((page(*TEXT, "Profit: 12"), page(*TEXT, line)) for line in ("Profit: 12", "Profit: 17"))
    assert looked_at([same] * 3, device).settled
    glimpsed = looked_at([same, changed, same], device)
    assert (glimpsed.differing_seconds, glimpsed.settled) == (0, False)
