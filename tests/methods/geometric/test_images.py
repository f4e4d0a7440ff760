"""Still images as queries, and frames that a video holds."""

import cv2
import numpy as np
import pytest
import torch

import vcd_torch
from tests.footage import RATE, clip, write_video
from tests.methods.geometric.test_copies import bikes, branded, bunny, phone, slide, written

pil = pytest.importorskip("PIL.Image")
SECOND = 2.2
FRAME = round(SECOND * RATE)


@pytest.fixture
def index(device):
    index = vcd_torch.Index(device=str(device), workers=0)
    index.add({"bikes": vcd_torch.Frames(bikes(), RATE), "bunny": vcd_torch.Frames(bunny(), RATE)})
    return index


def assert_is_the_moment(matches, reference="bunny"):
    (match,) = matches
    assert (match.ref_id, match.timing_determined) == (reference, False)
    assert SECOND - 1 < match.ref_start <= SECOND <= match.ref_end < SECOND + 1
    return match


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_an_edited_screenshot_gives_its_video_and_moment(index, tmp_path, suffix):
    shot = branded(np.array(clip("bigbuckbunny", 640, 360)[FRAME, 30:340, 60:620, :][:, ::-1]), 0)
    pil.fromarray(shot).save(path := tmp_path / f"shot.{suffix}")
    assert assert_is_the_moment(index.search(path)).mirrored


def test_a_photo_is_turned_as_its_exif_says(index, tmp_path):
    (exif := pil.Exif())[0x0112] = 6
    pil.fromarray(np.rot90(bunny()[FRAME])).save(tmp_path / "shot.jpg", exif=exif)
    assert abs(assert_is_the_moment(index.search(tmp_path / "shot.jpg")).rotation) < 3


def test_one_frame_in_memory_is_a_query(index):
    frame = np.array(bunny()[FRAME])
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    for image in (frame, torch.from_numpy(frame).permute(2, 0, 1) / 255, grey, pil.fromarray(frame)):
        assert_is_the_moment(index.search(image))
    assert not index.search([np.array(frame) for frame in phone()[::20]])


def test_a_folder_gives_its_images_only_as_queries_and_only_without_videos(index, tmp_path):
    for suffix in ("png", "webp"):
        pil.fromarray(bunny()[FRAME]).save(tmp_path / f"shot.{suffix}")
    assert [match.query_id for match in index.search(tmp_path)] == [
        str(tmp_path / f"shot.{s}") for s in ("png", "webp")
    ]
    with pytest.raises(vcd_torch.VcdError, match="no video files"):
        index.add(tmp_path)
    write_video(tmp_path / "other.mp4", phone(25))
    assert not index.search(tmp_path)
    assert_is_the_moment(index.search(tmp_path / "*.png"))


def test_a_frame_that_is_held_in_a_video_is_found(index, tmp_path):
    frames = np.concatenate([phone(50), bunny()[[FRAME] * 75], phone(50)])
    match = assert_is_the_moment(index.search(write_video(tmp_path / "q.mp4", frames)))
    assert (match.query_start, match.query_end) == pytest.approx((2, 5), abs=0.15)


def test_a_screenshot_of_a_slide_gives_all_of_its_time_and_no_other_slide():
    slides = [slide("Sales rose in May", "Costs fell"), slide("We open three new shops", "and hire", "in the north")]
    index = vcd_torch.Index(workers=0)
    index.add({"talk": vcd_torch.Frames(np.stack(slides), fps=0.05)})
    (match,) = index.search(written(slides[1].copy(), "TV", (580, 345), colour=(0, 0, 0)))
    assert (match.ref_start, match.ref_end) == (20, 40)
    assert not index.search(slide("Another talk altogether", "with other words"))
