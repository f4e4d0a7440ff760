"""The GPU's decoders. Without a GPU, FFmpeg's software decoder stands in, with its frames in the hardware's layouts."""

import sys
import threading
from contextlib import closing
from functools import partial

import av
import numpy as np
import pytest
import torch

from tests.footage import clip, write_video
from tests.pretend_gpu import GPU, PretendGpu, mark
from vcd_torch.engine.progress import Progress
from vcd_torch.engine.reader import Decoders, Reader
from vcd_torch.options import Runtime
from vcd_torch.sources.inputs import Input
from vcd_torch.trials import Unfit
from vcd_torch.video import sampling
from vcd_torch.video.decoding import survey
from vcd_torch.video.decoding.pyav import PyAVSource
from vcd_torch.video.decoding.reading import read_video
from vcd_torch.video.frames import View, joined_chunks
from vcd_torch.video.gpu import decoders as gpu
from vcd_torch.video.gpu import decord_cuda, nvdec, offloading, surfaces, watching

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
    monkeypatch.setattr(offloading, "has_decoders", lambda _: True)
    monkeypatch.setattr(offloading, "sessions", lambda _: 1)
    monkeypatch.setattr(gpu.decoding, "_faults", {("nvdec", CPU): None})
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


def offloaded(path, device=CPU, choice="nvdec"):
    return offloading.read_offloaded(path, VIEWS, choice, device, partial(read_video, path, VIEWS), lambda: False)


def assert_like_the_cpu(chunks, path):
    plain = list(read_video(path, VIEWS))
    assert [(chunk.start, chunk.end, chunk.damage) for chunk in chunks] == [(c.start, c.end, c.damage) for c in plain]
    (found,), (expected,) = joined_chunks(chunks, 99), joined_chunks(plain, 99)
    assert (found.width, found.height) == (expected.width, expected.height)
    for name, pictures in expected.pictures.items():
        difference = torch.as_tensor(found.pictures[name]).cpu().numpy() - pictures.astype(float)
        assert np.abs(difference).mean((1, 2)).max() < 2.5


def decoded_by_hardware(chunks):
    return all(isinstance(pixels, torch.Tensor) for chunk in chunks for pixels in chunk.pictures.values())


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
    monkeypatch.setattr(surfaces, "_BATCH_VALUES", 200_000)
    path = write_video(tmp_path / name, frames()[:30], **options)
    chunks = list(offloaded(path, decoding_device))
    assert decoded_by_hardware(chunks)
    assert_like_the_cpu(chunks, path)


def test_a_reader_has_the_file_surveyed_by_its_decoding_process(decoding_device, video):
    reader = Reader(Runtime(decoder="nvdec"), decoding_device, Decoders(), Progress(), lambda: 1)
    with closing(reader), reader.open(Input.of_file(video), VIEWS) as reading:
        chunks = list(reading)
        assert decoded_by_hardware(chunks)
    assert_like_the_cpu(chunks, video)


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
        assert {pixels.device for chunk in chunks for pixels in chunk.pictures.values()} == {GPU}
    assert pretend.waits.total() <= len(VIEWS)


def break_at(monkeypatch, picture, fault):
    pixels, calls = nvdec.NvdecSource.pixels, iter(range(10**6))
    monkeypatch.setattr(
        nvdec.NvdecSource, "pixels", lambda self, frame: fault() if next(calls) == picture else pixels(self, frame)
    )


def run_out_of_memory():
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("picture", [0, 15, 30])
def test_the_cpu_takes_over_without_losing_or_repeating_a_chunk(stand_in, video, monkeypatch, picture):
    break_at(monkeypatch, picture, run_out_of_memory)
    chunks = list(offloaded(video))
    assert decoded_by_hardware(chunks) == bool(picture)  # one file's chunks are all of one kind
    assert_like_the_cpu(chunks, video)
    assert np.array_equal(chunks[-1].pictures["small"], list(read_video(video, VIEWS))[-1].pictures["small"])


def test_a_decoder_that_hangs_is_given_up(stand_in, video, monkeypatch):
    monkeypatch.setattr(watching, "STALL_POLLS", 5)
    break_at(monkeypatch, 15, (released := threading.Event()).wait)
    try:
        assert_like_the_cpu(list(offloaded(video)), video)
    finally:
        released.set()
    assert "stalled" in gpu.decoding.fault(("nvdec", CPU))


def test_damage_is_judged_by_the_cpu(stand_in, video, tmp_path):
    with av.open(video) as sound:
        at = [packet.pos for packet in sound.demux(video=0)][50]
    data = bytearray(video.read_bytes())
    data[at : at + 4] = b"\xff" * 4
    (path := tmp_path / "damaged.mp4").write_bytes(data)
    chunks = list(offloaded(path))
    assert chunks[-1].damage
    assert_like_the_cpu(chunks, path)


def test_the_trial_refuses_wrong_pictures_and_so_does_each_file(stand_in, video, monkeypatch):
    monkeypatch.setattr(sampling, "CHUNK_SECONDS", 16.0)
    first, second = torch.device("cpu", 1), torch.device("cpu", 2)
    assert gpu.decoding.fault(("nvdec", first)) is None
    monkeypatch.setitem(nvdec._RANGES, "nv12", ((0, 255), (0, 255)))
    assert "grey levels" in gpu.decoding.fault(("nvdec", second))
    assert not decoded_by_hardware(list(offloaded(video, first)))


def test_a_file_that_finds_the_hardware_busy_goes_to_a_core(stand_in, video, monkeypatch):
    monkeypatch.setattr(survey, "_LEAST_FRAME", 0)
    monkeypatch.setattr(survey, "_LEAST_VIDEO", 0)
    monkeypatch.setitem(gpu.decoding._faults, ("decord", CPU), "it has no CUDA")
    with closing(offloaded(video, choice="auto")) as first:
        assert decoded_by_hardware([next(first)])
        assert not decoded_by_hardware(list(offloaded(video, choice="auto")))
    assert decoded_by_hardware(list(offloaded(video, choice="auto")))


def test_only_ordinary_files_pass_the_survey(video, tmp_path):
    few = frames()[:10]
    whole = write_video(tmp_path / "whole.mp4", few, format="mp4")
    odd = [write_video(tmp_path / "a.avi", few), write_video(tmp_path / "444.mp4", few, pix_fmt="yuv444p")]
    assert [len(list(read_video(path, VIEWS, "survey"))) for path in (whole, *odd)] == [1, 0, 0]
    assert list(read_video(video, VIEWS, "survey large")) == []


def test_naming_nvdec_without_a_gpu_warns_and_decodes(video, caplog):
    offloading._warn_once.cache_clear()
    assert_like_the_cpu(list(offloaded(video)), video)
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
