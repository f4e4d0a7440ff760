"""PyAV and FFmpeg treat frames on a GPU in code of their own. A driver that decodes nothing lets that code run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import pytest

from tests.footage import clip, write_video

HERE = Path(__file__).parent
FFMPEG = list(Path(av.__file__).parents[1].glob("av.libs/libav[cu]*"))

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("cc") and FFMPEG), reason="needs a C compiler and PyAV's Linux wheel"
)


def build_driver(folder):
    """Any other function that FFmpeg looks up just succeeds."""
    names = {name for file in FFMPEG for name in re.findall(rb"\0(cu(?:vid)?[A-Z]\w+)(?=\0)", file.read_bytes())}
    (folder / "rest.c").write_bytes(b"".join(b"__attribute__((weak)) int %s() { return 0; }\n" % n for n in names))
    command = ["cc", "-shared", "-fPIC", "-o", "libcuda.so.1", HERE / "pretend_driver.c", "rest.c"]
    subprocess.run(command, cwd=folder, check=True)
    (folder / "libnvcuvid.so.1").symlink_to("libcuda.so.1")


def test_hardware_frames_reach_torch_and_its_context_is_left_alone(tmp_path):
    build_driver(tmp_path)
    frames, x265 = clip("bikes", 328, 184)[:25], {"preset": "ultrafast", "x265-params": "log-level=none"}
    paths = [
        write_video(tmp_path / "turned.mp4", frames, prepare=lambda stream: stream.set_display_rotation(90)),
        write_video(tmp_path / "full-range.mkv", frames, pix_fmt="yuvj420p"),
        write_video(tmp_path / "ten-bits.mp4", frames, codec="libx265", pix_fmt="yuv420p10le", options=x265),
    ]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, HERE / "on_pretend_driver.py", *paths]
    seen = json.loads(subprocess.check_output(command, env=environment, timeout=300))
    # The driver gives the value 100, which is 98 once limited range is stretched.
    assert seen["videos"] == [
        {"size": [184, 328], "pictures": 5, "greys": [98]},
        {"size": [328, 184], "pictures": 5, "greys": [100]},
        {"size": [328, 184], "pictures": 5, "greys": [98]},
    ]
    assert (seen["contexts_made"], seen["contexts_ended"], seen["decoders_open"]) == (0, 0, 0)
    assert 3 * 5 <= seen["pictures_decoded"] < 3 * 25
