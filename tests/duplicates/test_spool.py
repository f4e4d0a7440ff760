from types import SimpleNamespace

import numpy as np
import pytest

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch.engine.reader import Reader


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The first video has two chunks."""
    folder, bikes = tmp_path_factory.mktemp("videos"), clip("bikes", 192, 108)
    write_video(folder / "long.mp4", np.concatenate([bikes, clip("bigbuckbunny", 192, 108), bikes[:50, ::-1]]))
    write_video(folder / "part.mp4", bikes[100:200])
    return folder


def dedup_with_room(folder, monkeypatch, free):
    """The result, and how often a file was opened, on a disk that always has so many bytes free."""
    opened, real_open = [], Reader.open
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
        patch.setattr(Reader, "open", lambda *given: opened.append(given) or real_open(*given))
        return vcd_torch.dedup(folder, workers=0), len(opened)


def test_the_spool_saves_a_reading_of_each_file_that_fits_and_changes_no_result(folder, monkeypatch):
    (plain, readings), (spooled, fewer), (cut_short, as_many) = (
        dedup_with_room(folder, monkeypatch, free) for free in (0, 1 << 30, 1 << 20)
    )
    assert len(plain.contained) == 1
    assert plain == spooled == cut_short
    assert (fewer, as_many) == (readings - 2, readings)
