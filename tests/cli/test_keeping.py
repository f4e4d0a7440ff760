import json
import sys
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch.cli import main


@pytest.fixture
def vcd(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["vcd", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    for name, first in (("a", 0), ("b", 100)):
        write_video(Path(f"{name}.mp4"), clip("bikes", 128, 72)[first : first + 50])
        run(f"index {name}.mp4 --index {name} --workers 0")
    return run


def test_indexes_are_merged(vcd):
    assert vcd("merge a b --index both") == (0, "", "Added 2 videos to both; 0 unchanged.\n")
    assert vcd("merge a b --index both") == (0, "", "Added 0 videos to both; 2 unchanged.\n")
    assert [Path(video["id"]).name for video in json.loads(vcd("info -i both --json")[1])["videos"]] == [
        "a.mp4",
        "b.mp4",
    ]
    assert (vcd("merge a typo --index new")[0], Path("new").exists()) == (1, False)


def test_damage_is_named_and_repaired(vcd):
    (shard,) = Path("a/shards").iterdir()
    shard.write_bytes(shard.read_bytes()[:-9] + bytes(9))
    for line in ("info -i a --check", "search a.mp4 -i a", "index a.mp4 -i a", "merge a -i b"):
        status, output, messages = vcd(line)
        assert (status, output, messages.count("\n"), "--repair" in messages) == (1, "", 1, True)
    dropped, added = vcd("index a.mp4 -i a --repair --workers 0")[2].splitlines()
    assert (dropped.startswith(f"dropped {Path('a.mp4').resolve()}"), added[:13]) == (True, "Added 1 video")
    assert vcd("info -i a --check")[::2] == (0, "No damage was found.\n")
