from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch.errors import VcdError

OPTIONS = {"method": "minhash", "workers": 0}


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    for name in ("bikes", "bigbuckbunny"):
        write_video(folder / f"{name}.mp4", clip(name))
    write_video(folder / "black.mp4", np.zeros_like(clip("bikes")[:100]))
    write_video(folder / "one-frame.mp4", clip("carphone_pristine")[:1])
    return folder


def test_index_and_search(references, tmp_path, device):
    barred = clip("bikes")[50:200].copy()
    barred[:, :18] = barred[:, -18:] = 0
    queries = tmp_path / "queries"
    queries.mkdir()
    write_video(queries / "barred.mp4", barred)
    write_video(queries / "fast.mp4", clip("bikes")[::2])
    write_video(queries / "black.mp4", np.zeros_like(barred))
    write_video(queries / "unrelated.mp4", clip("bikes")[:1, ::-1, 100:200].repeat(50, 0))
    index = vcd_torch.Index(tmp_path / "index", device=str(device), **OPTIONS)
    assert len(index.add(references).added) == 4
    barred, fast = index.search(queries)
    assert [Path(name).stem for name in (barred.query_id, fast.query_id)] == ["barred", "fast"]
    assert barred.ref_id == fast.ref_id == str(references / "bikes.mp4")
    assert (barred.ref_start, barred.ref_end, barred.speed) == pytest.approx((2, 8, 1), abs=0.5)
    assert (fast.ref_start, fast.ref_end, fast.speed) == pytest.approx((0, 10, 2), abs=0.5)


def test_one_frame_finds_itself(references):
    [match] = vcd_torch.compare(references / "one-frame.mp4", references, **OPTIONS)
    assert match.ref_id == match.query_id
    assert not match.timing_determined


def test_a_trained_codebook_is_reproducible_and_finds_a_copy(references, tmp_path, device):
    options = OPTIONS | {"config": {"train": {"words": 200}}, "device": str(device)}
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    vcd_torch.train(references, first, **options)
    assert safetensors.torch.load_file(first)["words"].shape == (200, 128)
    if device.type == "cpu":
        vcd_torch.train(references, second, **options)
        assert first.read_bytes() == second.read_bytes()
    query = write_video(tmp_path / "query.mp4", clip("bikes")[75:])
    best = max(vcd_torch.compare(query, references, codebook=first, **options), key=lambda match: match.score)
    assert (Path(best.ref_id).stem, best.ref_start, best.ref_end) == ("bikes", 3, 10)


def test_black_video_trains_nothing(references, tmp_path):
    with pytest.raises(VcdError, match="too few"):
        vcd_torch.train(references / "black.mp4", tmp_path / "words.safetensors", **OPTIONS)


def test_kornias_extractor_finds_a_copy(tmp_path):
    reference = write_video(tmp_path / "reference.mp4", clip("bikes")[60::80], rate=2)
    query = write_video(tmp_path / "query.mp4", clip("bikes")[140::80], rate=2)
    [match] = vcd_torch.compare(query, reference, config={"describe": {"extractor": "kornia"}}, **OPTIONS)
    assert (match.ref_start, match.ref_end) == (0.5, 1.5)


def test_a_copy_that_is_cropped_on_both_axes_is_found_at_another_scale(references, tmp_path, device):
    query = write_video(tmp_path / "cropped.mp4", clip("bikes")[50:200, 18:-18, 32:-32])
    (match,) = vcd_torch.compare(query, references, device=str(device), **OPTIONS)
    assert (Path(match.ref_id).stem, match.ref_start) == ("bikes", pytest.approx(2, abs=0.5))
