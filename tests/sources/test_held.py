import io
import os

import numpy as np
import pytest
import torch

from tests.footage import RATE, clip, write_video
from vcd_torch import Frames, VcdError
from vcd_torch.config import Config
from vcd_torch.errors import UnreadableVideo
from vcd_torch.methods import METHODS
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.sources.held import is_held, read_held
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View, joined_chunks

LOSSLESS = {"pix_fmt": "yuv444p", "options": {"preset": "ultrafast", "crf": "0"}}
TINY = View(2, 24)


def read(video, views, device="cpu"):
    assert is_held(video)
    return list(read_held(video, views, str(device), lambda path: read_video(path, views)))


def pictures(video, view, device="cpu"):
    return torch.cat([torch.as_tensor(chunk.frames["it"]).cpu() for chunk in read(video, {"it": view}, device)])


def numbered(count):
    """Frame k is grey at level k."""
    return torch.arange(count, dtype=torch.uint8)[:, None, None, None].expand(-1, 8, 12, 3)


def shown(video):
    return pictures(video, TINY)[:, 0, 0].tolist()


@pytest.fixture(scope="module")
def bunny():
    return torch.tensor(clip("bigbuckbunny")[:20])


@pytest.fixture(scope="module")
def file(tmp_path_factory, bunny):
    return write_video(tmp_path_factory.mktemp("held") / "bunny.mp4", bunny.numpy(), **LOSSLESS)


@pytest.mark.parametrize("name", METHODS)
def test_frames_give_each_method_what_the_decoder_gives(name, bunny, file, device):
    method = build_method(new_index_config(Config(method=name)), Config(), torch.device("cpu"))
    views = {**method.stored_views, **method.query_views}
    (held,), (decoded,) = read(Frames(bunny.to(device), RATE), views), read_video(file, views)
    assert (held.start, held.end, held.width, held.height) == pytest.approx((0, decoded.end, 320, 180))
    for view, expected in decoded.frames.items():
        got = torch.as_tensor(held.frames[view])
        assert (got.shape, got.dtype, got.device.type) == (expected.shape, torch.uint8, device.type)
        assert np.abs(got.cpu().numpy() - expected.astype(int)).mean() < 1


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (90, 160), (333, 77)])
def test_frames_are_shrunk_and_enlarged_as_by_the_decoder(width, height, tmp_path):
    frames = torch.nn.functional.interpolate(
        torch.tensor(clip("bikes")[:1]).permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True
    )
    path = write_video(tmp_path / "one.mp4", frames.permute(0, 2, 3, 1).numpy(), **LOSSLESS)
    for view in View(2, 9000), View(2, 40_000), View(2, 2000, colour=True):
        (decoded,) = read_video(path, {"it": view})
        for data in frames.contiguous(), frames.contiguous(memory_format=torch.channels_last), frames / 255:
            difference = pictures(Frames(data, RATE, layout="TCHW"), view).numpy() - decoded.frames["it"].astype(int)
            assert np.abs(difference).mean() < 1


FORMS = {
    "TCHW": lambda data: Frames(data.permute(0, 3, 1, 2).contiguous(), RATE),
    "CTHW": lambda data: Frames(data.permute(3, 0, 1, 2).contiguous(), RATE),
    "mirrored twice": lambda data: Frames(data.flip(2).numpy()[:, :, ::-1], RATE),
    "planar with gaps": lambda data: Frames(data.permute(0, 3, 1, 2).repeat(1, 1, 1, 2)[..., :320], RATE),
    "read-only array": lambda data: Frames(clip("bigbuckbunny")[: len(data)], RATE),
    "BGR turned round": lambda data: Frames(data.flip(3).numpy()[..., ::-1], RATE),
    "0 to 1": lambda data: Frames((data / 255).requires_grad_(), RATE),
    "0 to 255": lambda data: Frames(data.double().numpy(), RATE),
    "half": lambda data: Frames((data / 255).half(), RATE),
    "-1 to 1": lambda data: Frames(data / 127.5 - 1, RATE, value_range=(-1, 1)),
    "16 bits": lambda data: Frames(data.numpy().astype(">u2") * 257, RATE, value_range=(0, 65535)),
    "earlier torchvision": lambda data: (data, torch.empty(1, 0), {"video_fps": 25.0}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_frames_gives_the_same_pictures(form, bunny):
    for view in View(5, 5000, colour=True), View(1, 5000):
        got, expected = pictures(FORMS[form](bunny), view), pictures(Frames(bunny, RATE), view)
        assert got.shape == expected.shape
        assert (got.int() - expected).abs().max() <= 2


def test_decords_frames_and_timestamps_are_taken(bunny, tmp_path):
    reader = pytest.importorskip("decord").VideoReader(str(write_video(tmp_path / "a.mp4", bunny.numpy())))
    numbers = list(range(len(reader)))
    batch, view = reader.get_batch(numbers), View(5, 5000)
    frames = Frames(batch, timestamps=reader.get_frame_timestamp(numbers))
    assert torch.equal(pictures(frames, view), pictures(Frames(batch.asnumpy(), RATE), view))
    assert repr(Frames(batch, reader.get_avg_fps())) == "Frames(20 frames of 320x180, 0.8 s)"
    with pytest.raises(VcdError, match="VideoReader is a decoder"):
        is_held(reader)


def test_grey_frames_have_no_colour():
    grey = numbered(10)[..., 0] + 50
    for data in grey, grey[:, None], grey[..., None], grey / 255:
        assert pictures(Frames(data, 10), View(2, 24, colour=True))[:, :, 0, 0].tolist() == [
            [50, 128, 128],
            [55, 128, 128],
        ]


def test_each_tick_shows_the_frame_that_is_on_screen():
    assert shown(Frames(numbered(5), 3)) == [0, 1, 3, 4]
    assert shown(Frames(numbered(2), 1)) == [0, 0, 1, 1]
    assert shown(Frames(numbered(5), timestamps=[10, 10.1, 10.1, 11.4, 11.6])) == [0, 2, 2, 3]
    assert shown(Frames(numbered(2), timestamps=[[0, 0.5], [0.5, 2]])) == [0, 1, 1, 1]


def test_only_shown_frames_are_read_and_a_chunk_at_a_time():
    touched = []

    class Watched(np.ndarray):
        def __getitem__(self, numbers):
            touched.extend(np.arange(len(self))[numbers].tolist())
            return np.asarray(self)[numbers]

    chunks = read_held(Frames(numbered(200).numpy().view(Watched), 10), {"it": TINY}, "cpu", None)
    assert (next(chunks).end, touched) == (16, list(range(0, 160, 5)))
    assert [(chunk.start, chunk.end) for chunk in chunks] == [(16, 20)]


def test_frames_on_another_device_stay_there():
    # A meta tensor has no values, so any move to the CPU would fail.
    frames = Frames(torch.empty(40, 3, 90, 160, dtype=torch.uint8, device="meta"), 1)
    (chunk,) = joined_chunks(read(frames, {"grey": TINY, "colour": View(1, 144, colour=True)}), 4)
    assert [(tuple(part.shape), part.device.type) for part in chunk.frames.values()] == [
        ((80, 4, 7), "meta"),
        ((40, 3, 9, 16), "meta"),
    ]


def blank(*shape, dtype=torch.uint8):
    return torch.zeros(shape, dtype=dtype)


def ramp(low, high):
    return torch.linspace(low, high, 5 * 8 * 8).view(5, 8, 8)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (blank(3, 3, 8, 8), {}, "may be TCHW or CTHW; say which"),
        (blank(3, 8, 8), {}, "may be one RGB picture"),
        (blank(8, 8, 3), {}, "does not fit"),
        (blank(5, 8, 8, 4), {}, "without alpha"),
        (blank(2, 5, 3, 8, 8), {}, "one video at a time"),
        (blank(5, 8, 8, 3), {"layout": "TCHW"}, "does not fit TCHW"),
        (blank(5, 8, 8, 3), {"layout": "NHWC"}, "unknown layout"),
        (blank(0, 8, 8, 3), {}, "no frames"),
        ([blank(8, 8, 3)], {}, "stack"),
        (blank(5, 8, 8, dtype=torch.bool), {}, "not bool"),
        (ramp(0, 255).long(), {}, "scale open.*value_range"),
        (ramp(0, 9), {}, "scale open"),
        (ramp(0, 1023), {}, "scale open"),
        (ramp(0, 1).round(), {}, "scale open"),
        (ramp(-2.1, 2.6), {}, "undo any normalisation"),
        (ramp(0, 255), {"value_range": (0, 1)}, "far outside"),
        (ramp(0, 1), {"value_range": 255}, "black and of white"),
        (ramp(-1, 1).sqrt(), {"value_range": (0, 1)}, "NaN"),
        (ramp(-1, 1).sqrt().numpy(), {}, "NaN"),
    ],
)
def test_frames_that_could_be_misread_are_refused(data, arguments, message):
    with pytest.raises(VcdError, match=message):
        Frames(data, 25, **arguments)


@pytest.mark.parametrize(
    ("timing", "message"),
    [
        ({}, "either fps"),
        ({"fps": 25, "timestamps": [0, 1, 2, 3]}, "either fps"),
        ({"fps": 0}, "above 0"),
        ({"fps": float("nan")}, "above 0"),
        ({"fps": "fast"}, "must be numbers"),
        ({"timestamps": [0, 1]}, r"4 frames need timestamps of shape \(4,\)"),
        ({"timestamps": [0, 2, 1, 3]}, "rising order"),
        ({"timestamps": [1, 1, 1, 1]}, "how long"),
        ({"timestamps": [0, 40, 80, 120]}, "hardly seconds"),
    ],
)
def test_timing_that_could_be_misread_is_refused(timing, message):
    with pytest.raises(VcdError, match=message):
        Frames(numbered(4), **timing)


def test_what_is_no_usable_video_is_refused_at_once(file):
    with file.open("rb") as closed, file.open() as text:
        closed.close()
        for video, message in [
            (numbered(4), r"no frame rate; pass vcd_torch.Frames\(data, fps="),
            (numbered(4).numpy(), "no frame rate"),
            ((numbered(4), torch.empty(1, 0), {}), "either fps"),
            (text, "mode 'rb'"),
            (closed, "closed file"),
        ]:
            with pytest.raises(VcdError, match=message):
                is_held(video)
    assert not any(map(is_held, [file, str(file), [file] * 3, {"id": b""}, iter([])]))


def test_bytes_and_file_objects_are_read_whole_and_left_as_they_were(file):
    content, expected = file.read_bytes(), next(read_video(file, {"it": TINY})).frames["it"].tolist()
    (written := io.BytesIO()).write(content)
    with file.open("rb") as opened:
        for video in content, bytearray(content), memoryview(content), written, opened, opened:
            assert pictures(video, TINY).tolist() == expected
        assert (opened.tell(), written.tell()) == (0, len(content))


def test_a_pipe_is_read_once(tmp_path):
    source, sink = os.pipe()
    os.write(sink, write_video(tmp_path / "small.mp4", numbered(25).numpy()).read_bytes())
    os.close(sink)
    with os.fdopen(source, "rb") as pipe:
        assert len(shown(pipe)) == 2
        with pytest.raises(UnreadableVideo, match="used up"):
            shown(pipe)
