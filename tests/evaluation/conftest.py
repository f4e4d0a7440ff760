import shutil

import pytest

from tests.footage import clip, write_video


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    (folder / "other").mkdir()
    write_video(folder / "bikes.mp4", clip("bikes")[:125])
    write_video(folder / "other" / "car.mp4", clip("carphone_pristine"))
    return folder


@pytest.fixture
def videos(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "videos")
