"""With torchcodec's own objects. It needs FFmpeg's shared libraries: without, these skip unless they are required."""

import os

import pytest

import vcd_torch
from tests.footage import clip, write_video


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("torchcodec") / "bikes.mp4", clip("bikes", 160, 90)[:150])


@pytest.fixture(scope="module")
def decoder(file):
    try:
        from torchcodec.decoders import VideoDecoder

        VideoDecoder(file)
    except (ImportError, OSError, RuntimeError) as error:
        (pytest.fail if os.environ.get("VCD_REQUIRE_TORCHCODEC") == "1" else pytest.skip)(f"no torchcodec: {error}")
    return lambda **options: VideoDecoder(file, **options)


@pytest.mark.parametrize(("order", "step"), [("NCHW", 1), ("NHWC", 1), ("NCHW", 3)])
def test_a_batch_of_frames_is_found_where_it_was_taken(decoder, file, order, step):
    batch = decoder(dimension_order=order).get_frames_in_range(50, 125, step)
    (match,) = vcd_torch.compare(batch, file, workers=0)
    assert (match.query_start, match.query_end, match.ref_start, match.ref_end) == pytest.approx((0, 3, 2, 5), abs=0.2)


def test_what_is_not_one_video_is_named(decoder, file):
    from torchcodec.samplers import clips_at_regular_indices

    for given, cause in (
        (decoder(), "is a decoder"),
        (decoder()[:10], "has no frame rate"),
        (clips_at_regular_indices(decoder(), num_clips=2, num_frames_per_clip=5), r"2 clips.*list\("),
    ):
        with pytest.raises(vcd_torch.VcdError, match=cause):
            vcd_torch.compare(given, file, workers=0)


def test_a_samplers_clips_are_videos_in_a_list(decoder, file):
    from torchcodec.samplers import clips_at_regular_indices

    clips = clips_at_regular_indices(decoder(), num_clips=2, num_frames_per_clip=75)
    matches = vcd_torch.compare(list(clips), file, workers=0)
    assert {match.query_id: match.ref_start for match in matches} == pytest.approx({"#0": 0, "#1": 3}, abs=0.2)
