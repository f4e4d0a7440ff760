import os
import shutil

import numpy as np
import pytest

from tests.footage import RATE, clip, write_video
from tests.live.broadcast import media_server
from vcd_torch import Frames, Index

SIZE = 256, 144


@pytest.fixture(scope="package")
def bikes():
    return clip("bikes", *SIZE)


@pytest.fixture(scope="package")
def other():
    """Eight seconds that the library lacks."""
    return np.concatenate([clip("carphone_pristine", *SIZE)[:100], clip("bigbuckbunny", *SIZE)[:100]])


@pytest.fixture(scope="package")
def library(tmp_path_factory, bikes):
    index = Index(tmp_path_factory.mktemp("live") / "library")
    index.add({"bikes": Frames(bikes, RATE)})
    return index


@pytest.fixture(scope="package")
def programme(tmp_path_factory, bikes, other):
    """Sixteen seconds, of which 4 to 10 show 2 to 8 of `bikes`."""
    frames = np.concatenate([other[:100], bikes[50:200], other[50:]])
    return write_video(
        tmp_path_factory.mktemp("live") / "programme.mp4", frames, options={"preset": "veryfast", "g": "25"}
    )


@pytest.fixture(scope="package")
def mediamtx(tmp_path_factory):
    if not shutil.which("mediamtx"):
        (pytest.fail if os.environ.get("VCD_REQUIRE_MEDIAMTX") else pytest.skip)("mediamtx is not on PATH")
    with media_server(tmp_path_factory.mktemp("mediamtx")) as server:
        yield server
