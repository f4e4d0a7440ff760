from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

from tests.footage import RATE, clip, write_video
from vcd_torch import Index, VcdError, compare, train


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trajectory")
    bikes, car = clip("bikes"), clip("carphone_pristine")
    write_video(folder / "bikes.mp4", bikes)
    write_video(folder / "bunny.mp4", clip("bigbuckbunny"))
    edited = (255 * (np.concatenate([car[:RATE], bikes[53:228], car[-RATE:]]) / 255) ** 0.7).astype(np.uint8)
    edited[:, :16] = edited[:, -16:] = 0
    write_video(folder / "query.mp4", edited)
    (folder / "odd").mkdir()
    write_video(folder / "odd" / "black.mp4", np.zeros_like(bikes[:50]))
    write_video(folder / "odd" / "still.mp4", bikes[[100] * 50])
    write_video(folder / "odd" / "one-frame.mp4", bikes[:1], rate=30)
    write_video(folder / "odd" / "sliver.mp4", bikes[:5, :2])
    return folder


def assert_is_the_copy(matches):
    (match,) = matches
    assert Path(match.ref_id).name == "bikes.mp4"
    assert match.ref_start - match.query_start == pytest.approx(53 / RATE - 1, abs=0.07)
    assert (match.query_start, match.query_end) == pytest.approx((1, 8), abs=0.8)


def test_an_index_finds_an_edited_copy_among_odd_videos(folder, tmp_path, device):
    index = Index(tmp_path / "index", method="trajectory", device=str(device), workers=0)
    assert len(index.add(folder / "odd").added) == 4
    assert not index.search(folder / "odd")
    index.add([folder / "bikes.mp4", folder / "bunny.mp4"])
    assert_is_the_copy(index.search([folder / "query.mp4", folder / "odd"]))
    index.remove(folder / "bikes.mp4")
    assert not index.search(folder / "query.mp4")


def test_a_library_without_any_sub_shot_finds_nothing(folder, device):
    options = {"method": "trajectory", "device": str(device), "workers": 0}
    assert not compare(folder / "bunny.mp4", folder / "odd" / "one-frame.mp4", **options)


def test_a_trained_codebook_finds_the_copy_in_a_single_clip(folder, tmp_path, device):
    options = {"method": "trajectory", "device": str(device), "workers": 0}
    codebook = tmp_path / "words.safetensors"
    train([folder / "bikes.mp4", folder / "odd"], codebook, config={"train": {"words": 24}}, **options)
    assert safetensors.torch.load_file(codebook)["words"].shape == (24, 5)
    assert_is_the_copy(compare(folder / "query.mp4", folder / "bikes.mp4", codebook=codebook, **options))


def test_footage_without_motion_cannot_be_trained_on(folder, tmp_path):
    with pytest.raises(VcdError, match="too few to learn"):
        train(folder / "odd", tmp_path / "words.safetensors", method="trajectory", workers=0)


def test_a_picture_in_a_picture_is_tracked_by_itself(folder, tmp_path, device):
    frames = np.concatenate([clip("carphone_pristine"), clip("carphone_pristine")[::-1]])[:200].copy()
    frames[:, 20:100, 160:304] = clip("bikes", 144, 80)[28:228]
    query = write_video(tmp_path / "inset.mp4", frames)
    (match,) = compare(query, folder / "bikes.mp4", method="trajectory", device=str(device), workers=0)
    assert match.ref_start - match.query_start == pytest.approx(28 / RATE, abs=0.1)
