"""The GPU's decoders. Without a GPU, FFmpeg's software decoder stands in, with its frames in the hardware's layouts."""

import sys
import threading
from contextlib import ExitStack

import av
import numpy as np
import pytest
import torch

from tests.footage import clip, write_video
from tests.pretend_gpu import GPU, PretendGpu, mark
from vcd_torch.config import Config
from vcd_torch.engine import pool
from vcd_torch.engine.engine import Engine
from vcd_torch.methods.factory import new_index_config
from vcd_torch.options import Runtime
from vcd_torch.results import Outcome
from vcd_torch.self_test import Unfit
from vcd_torch.sources.inputs import Input
from vcd_torch.video import sampling
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View, joined_chunks
from vcd_torch.video.gpu import decoders as gpu
from vcd_torch.video.gpu import decord_cuda, nvdec, surfaces

VIEWS = {"large": View(2, 96 * 54), "small": View(10, 48 * 27)}
CPU = torch.device("cpu")
X265 = {"preset": "ultrafast", "x265-params": "log-level=none"}


def frames():
    return clip("bikes", 328, 184)[20:95]


def in_hardware_layout(frame):
    converted = frame.reformat(format="p010le" if "10" in frame.format.name else "nv12", **same_range(frame))
    converted.color_range = frame.color_range
    return converted


def always_deblocking(source, stream, *others):
    PyAVSource.__init__(source, stream, *others)
    stream.codec_context.options.pop("skip_loop_filter", None)


def same_range(frame):
    return {"src_color_range": frame.color_range, "dst_color_range": frame.color_range}


@pytest.fixture
def stand_in(monkeypatch):
    """Makes the CPU a device with decoders."""
    pixels = nvdec.NvdecSource.pixels
    monkeypatch.setattr(nvdec.NvdecSource, "pixels", lambda self, frame: pixels(self, in_hardware_layout(frame)))
    monkeypatch.setattr(nvdec.NvdecSource, "__init__", always_deblocking)
    monkeypatch.setattr(nvdec, "accelerator", lambda _: None)
    monkeypatch.setattr(nvdec, "check_driver", lambda: None)
    monkeypatch.setattr(gpu, "sessions", lambda _: 1)
    monkeypatch.setattr(gpu, "gpu_decoders", lambda *_: ["nvdec"])
    monkeypatch.setattr(sampling, "CHUNK_SECONDS", 1.0)


@pytest.fixture
def decoding_device(request, device):
    if device.type == "cpu":
        request.getfixturevalue("stand_in")
        return device
    device = torch.device("cuda", torch.cuda.current_device())
    assert gpu.decoding.fault(("nvdec", device)) is None
    return device


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("gpu") / "a.mp4", frames())


def decoded(path, device=CPU):
    engine = Engine(new_index_config(Config()), Config(), Runtime(str(device), "nvdec", workers=0))
    ((_, value),) = engine.map("", list, [Input.of_file(path)], VIEWS, Outcome())
    return value


def assert_like_the_cpu(chunks, path):
    plain = list(read_video(path, VIEWS))
    assert [(chunk.start, chunk.end, chunk.damage) for chunk in chunks] == [(c.start, c.end, c.damage) for c in plain]
    (found,), (expected,) = joined_chunks(chunks, 99), joined_chunks(plain, 99)
    assert (found.width, found.height) == (expected.width, expected.height)
    for name, pictures in expected.frames.items():
        difference = torch.as_tensor(found.frames[name]).cpu().numpy() - pictures.astype(float)
        assert np.abs(difference).mean((1, 2)).max() < 2.5


def decoded_by_hardware(chunks):
    return all(isinstance(pixels, torch.Tensor) for chunk in chunks for pixels in chunk.frames.values())


def full_range(stream):
    stream.codec_context.color_range = 2


def wide_pixels(stream):
    stream.codec_context.sample_aspect_ratio = 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("turned.mp4", {"prepare": lambda stream: stream.set_display_rotation(90)}),
        ("upside-down.mp4", {"prepare": lambda stream: stream.set_display_rotation(180)}),
        ("wide.mp4", {"prepare": wide_pixels}),
        ("full-range.mkv", {"pix_fmt": "yuvj420p"}),
        ("ten-bits.mp4", {"codec": "libx265", "pix_fmt": "yuv420p10le", "options": X265}),
        ("ten-full.mp4", {"codec": "libx265", "pix_fmt": "yuv420p10le", "options": X265, "prepare": full_range}),
        ("vp9.webm", {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8"}}),
    ],
)
def test_nvdec_gives_the_pictures_of_the_cpu(decoding_device, tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(surfaces, "BATCH_VALUES", 200_000)
    path = write_video(tmp_path / name, frames()[:30], **options)
    chunks = decoded(path, decoding_device)
    assert decoded_by_hardware(chunks)
    assert_like_the_cpu(chunks, path)


def test_decord_frames_take_the_same_way(device, video):
    pytest.importorskip("decord")
    if device.type == "cuda" and (fault := gpu.decoding.fault(("decord", device := torch.device("cuda", 0)))):
        pytest.skip(fault)
    chunks = list(gpu.read_on_gpu(video, VIEWS, ["decord"], device, lambda: None))
    assert decoded_by_hardware(chunks)
    assert_like_the_cpu(chunks, video)


def test_decoding_does_not_wait_for_the_device_at_each_frame(stand_in, video, monkeypatch):
    monkeypatch.setattr(nvdec, "from_dlpack", lambda capsule: mark(torch.from_dlpack(capsule)))
    with PretendGpu() as pretend:
        chunks = list(gpu.read_on_gpu(video, VIEWS, ["nvdec"], GPU, lambda: None))
        assert {pixels.device for chunk in chunks for pixels in chunk.frames.values()} == {GPU}
    assert pretend.waits.total() <= len(VIEWS)


def break_at(monkeypatch, picture, fault):
    pixels, calls = nvdec.NvdecSource.pixels, iter(range(10**6))
    monkeypatch.setattr(
        nvdec.NvdecSource, "pixels", lambda self, frame: fault() if next(calls) == picture else pixels(self, frame)
    )


def run_out_of_memory():
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("frame", [0, 15, 30])
def test_a_file_that_fails_is_read_again_on_the_cpu_with_a_warning(stand_in, video, monkeypatch, caplog, frame):
    break_at(monkeypatch, frame, run_out_of_memory)
    chunks = decoded(video)
    assert not any(decoded_by_hardware([chunk]) for chunk in chunks)
    assert_like_the_cpu(chunks, video)
    assert caplog.messages == [f"The GPU could not decode '{video}', so it is read again on the CPU (OutOfMemoryError)"]


def test_a_decoder_that_hangs_is_given_up(stand_in, video, monkeypatch, caplog):
    monkeypatch.setattr(pool, "GPU_DECODER_HUNG_SECONDS", 2)
    break_at(monkeypatch, 15, (released := threading.Event()).wait)
    try:
        assert_like_the_cpu(decoded(video), video)
    finally:
        released.set()
    assert caplog.messages == ["The GPU's decoder hangs, so the CPU decodes from here on"]


def test_damage_is_judged_by_the_cpu(stand_in, video, tmp_path):
    with av.open(video) as sound:
        at = [packet.pos for packet in sound.demux(video=0)][50]
    data = bytearray(video.read_bytes())
    data[at : at + 4] = b"\xff" * 4
    (path := tmp_path / "damaged.mp4").write_bytes(data)
    chunks = decoded(path)
    assert chunks[-1].damage
    assert_like_the_cpu(chunks, path)


def test_the_self_test_refuses_wrong_frames_of_either_depth(stand_in, monkeypatch):
    monkeypatch.setattr(sampling, "CHUNK_SECONDS", 16.0)
    assert gpu.decoding.fault(("nvdec", torch.device("cpu", 1))) is None
    for number, layout in enumerate(["p010le", "nv12"], 2):
        monkeypatch.setitem(nvdec.RANGES, layout, ((0, 255), (0, 255)))
        assert "grey levels" in gpu.decoding.fault(("nvdec", torch.device("cpu", number)))


def test_a_file_that_is_small_or_finds_the_hardware_busy_goes_to_a_core(stand_in, video, monkeypatch):
    def is_taken(stack):
        return stack.enter_context(gpu.session("auto", CPU, lambda: list(read_video(video, {}, "probe"))))

    with ExitStack() as stack:
        assert not is_taken(stack)
        monkeypatch.setattr(gpu, "LEAST_PIXELS", 0)
        monkeypatch.setattr(gpu, "LEAST_PIXEL_SECONDS", 328 * 184 * 2)
        assert [is_taken(stack), is_taken(stack)] == [True, False]
    with ExitStack() as stack:
        assert is_taken(stack)


def test_only_ordinary_files_go_to_the_gpu(stand_in, tmp_path, caplog):
    few = frames()[:10]
    odd = [write_video(tmp_path / "a.avi", few), write_video(tmp_path / "444.mp4", few, pix_fmt="yuv444p")]
    assert not any(decoded_by_hardware(decoded(path)) for path in odd) and not caplog.messages


def test_naming_nvdec_without_a_gpu_warns_and_decodes(video, caplog):
    assert_like_the_cpu(decoded(video), video)
    assert "NVDEC is not used" in caplog.text


def test_a_decord_without_cuda_is_known_by_its_library(tmp_path, monkeypatch):
    (package := tmp_path / "decord").mkdir()
    (package / "__init__.py").touch()
    (library := package / "libdecord.so").write_bytes(b"\0CUDA not enabled. Requested context GPU(\0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "decord", raising=False)
    with pytest.raises(Unfit, match="without CUDA"):
        decord_cuda.check_build()
    library.write_bytes(b"\0cuvidCreateDecoder\0")
    decord_cuda.check_build()
