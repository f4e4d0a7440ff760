import numpy as np
import pytest

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch.duplicates.spool import Spool
from vcd_torch.passes.reader import Reader


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The first video has two chunks."""
    folder, bikes = tmp_path_factory.mktemp("videos"), clip("bikes", 192, 108)
    write_video(folder / "long.mp4", np.concatenate([bikes, clip("bigbuckbunny", 192, 108), bikes[:50, ::-1]]))
    write_video(folder / "part.mp4", bikes[100:200])
    return folder


def dedup_with_room(folder, monkeypatch, answers):
    """The result, and how often a file was opened. The spool has room for so many of its checks."""
    opened, room, real_open = [], iter([True] * answers), Reader.open
    with monkeypatch.context() as patch:
        patch.setattr(Spool, "has_room", lambda _: next(room, False))
        patch.setattr(Reader, "open", lambda *given: opened.append(given) or real_open(*given))
        return vcd_torch.dedup(folder, workers=0), len(opened)


def test_the_spool_saves_a_reading_of_each_file_and_changes_no_result(folder, monkeypatch):
    (plain, readings), (spooled, fewer), (cut_short, as_many) = (
        dedup_with_room(folder, monkeypatch, answers) for answers in (0, 100, 2)
    )
    assert len(plain.contained) == 1
    assert plain == spooled == cut_short
    assert (fewer, as_many) == (readings - 2, readings)


def test_a_spool_leaves_most_of_the_disk_alone(tmp_path, monkeypatch):
    usage = type("Usage", (), {"free": 400})
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    spool = Spool.in_folder(tmp_path / "spool")
    assert spool.has_room()
    usage.free = 300
    assert not spool.has_room()
