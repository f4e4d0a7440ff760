import os
import subprocess
import sys
from datetime import time, timedelta
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vcd_torch.errors import VcdError
from vcd_torch.sources import discovery
from vcd_torch.sources.discovery import find_videos

CLEAN = 'path,id\na.mp4,007\n"sub/b, é.mp4",two\n'


def listed(folder, content, name="list.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [(video.id, str(Path(video.location).relative_to(folder))) for video in find_videos(folder / name)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "path;id\na.mp4;007\nsub/b, é.mp4;two",
        "path\tid\na.mp4\t007\nsub/b, é.mp4\ttwo\n",
        'ID , Notes, File Path\n007, "x\ny", a.mp4 \ntwo,, "sub/b, é.mp4"\n',
        "Video\n\n" + CLEAN.replace("007\n", "007\n,\n\n") + ",,\n",
        "sep=;\npath;id;\na.mp4;007;\npath;id;\nsub/b, é.mp4;two;\n",
        'url,path,id\nx,a.mp4,007\ny,"sub/b, é.mp4",two\n',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    assert listed(tmp_path, content) == [("007", "a.mp4"), ("two", "sub/b, é.mp4")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.mp4,1\nb.mp4,2\n", "needs a header"),
        ("", "needs a header"),
        ("path,id\na.mp4,1\n\nb.mp4,1\n", "line 2 and line 4 have the same id, '1'; give"),
        ("path,id\na.mp4,\n", "line 2 has no id; fill"),
        ("path,id\n,1\n", "line 2 has no path"),
        ("path\na, b.mp4\n", "line 2 has more cells"),
        ('path,id\na.mp4,1\n"b.mp4,2\nc.mp4,3\n', "line 3 has a stray quote.*; close"),
        ("file,url\na,b\n", "file and url could each be meant"),
        (CLEAN.encode("utf-16"), "line 1 is not in UTF-8"),
        (CLEAN.encode("cp1252"), "line 3 is not in UTF-8"),
        ("path,start,end\na.mp4,,\nb.mp4,6,3\n", "line 3 has a clip from 6 s to 3 s"),
        ("path,start,end\na.mp4,-1,3\n", "line 2 has the time '-1'; give"),
        ("path,start,end\na.mp4,soon,3\n", "line 2 has the time 'soon'; give"),
        ("path,start_frame,stop_frame\na.mp4,0,75\n", "line 2 has 0 in the column start_frame; give"),
        ("path,start_time,t_begin\na.mp4,0,0\n", "start_time and t_begin could each be meant"),
        ("path,start\n.,3\n", "line 2 gives one range to the folder"),
        ("path,id\n.,all\n", "line 2 gives one id to the folder.*; list"),
    ],
)
def test_a_csv_that_cannot_be_trusted_is_refused(tmp_path, content, cause):
    with pytest.raises(VcdError, match=rf"list\.csv: .*{cause}"):
        listed(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.csv", "path,start,end\na.mp4,63.5,66\n"),
        ("l.csv", "path;Start Time (s);time_end\na.mp4;63,5;66,0\n"),
        ("l.csv", "path,clip_start_sec,duration\na.mp4,63.5,2.5\n"),
        ("l.csv", "path,start_ms,end_ms\na.mp4,63500,66000\n"),
        ("l.csv", "path,start_timestamp,stop_timestamp,start_frame,stop_frame\na.mp4,00:01:03.50,0:01:06,1,2\n"),
        ("l.txt", "a.mp4\t1:03.5\t1:06\n"),
        ("l.parquet", {"start": [63.5], "end": [66]}),
        ("l.parquet", {"start": [timedelta(seconds=63.5)], "end": [time(0, 1, 6)]}),
    ],
)
def test_a_range_reads_the_same_however_it_was_written(tmp_path, name, content):
    if isinstance(content, dict):
        pq.write_table(pa.table({"path": ["a.mp4"]} | content), tmp_path / name)
    else:
        (tmp_path / name).write_text(content)
    assert [(video.id, video.clip) for video in find_videos(tmp_path / name)] == [
        (f"{tmp_path}/a.mp4#t=63.5,66", (63.5, 66))
    ]


def test_a_long_manifest_is_a_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "MOST_ROWS", 5)
    (tmp_path / "l.csv").write_text("path\n" + "".join(f"{number % 20}.mp4\n" for number in range(30)) + "a,b\n")
    stream = discovery.find_lazily(tmp_path / "l.csv")
    assert [Path(video.id).stem for video in islice(stream, 20)] == list(map(str, range(20)))
    with pytest.raises(VcdError, match="line 32 has more cells"):
        next(stream)


def test_columns_that_give_no_range_are_passed_over(tmp_path):
    content = "path,id,start,end,duration,start_date,legend\na.mp4,1,,,8.5,2020-01-01,x\n"
    assert listed(tmp_path, content) == [("1", "a.mp4")]


def test_a_manifest_without_entries_is_named(tmp_path):
    with pytest.raises(VcdError, match=r"no video files in .*list\.csv; list at least one"):
        listed(tmp_path, "path,id\n")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the locale does not govern file names")
def test_a_path_that_the_locale_cannot_spell_is_named(tmp_path):
    (tmp_path / "list.csv").write_bytes(CLEAN.encode())
    program = f"from {find_videos.__module__} import *; find_videos({str(tmp_path / 'list.csv')!r})"
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    errors = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True).stderr
    assert errors.endswith(b"b, \\xe9.mp4' has letters that this locale lacks; set PYTHONUTF8=1\n")


def test_text_has_paths_folders_and_ids(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.mp4").touch()
    found = listed(tmp_path, f'# a note\n#1.mp4\n\n"{tmp_path}/a b.mp4"\t"mine"\ta note\r\nsub\n./#1.mp4\n', "list.TXT")
    assert found == [(f"{tmp_path}/#1.mp4", "#1.mp4"), ("mine", "a b.mp4"), (f"{tmp_path}/sub/c.mp4", "sub/c.mp4")]


def test_parquet_may_have_numbers_as_ids(tmp_path):
    pq.write_table(pa.table({"Video_ID": [1, 2], "other": [0, 0], "URL": ["a.mp4", "a.mp4"]}), tmp_path / "l.parquet")
    assert [(video.id, video.location) for video in find_videos(tmp_path / "l.parquet")] == [
        (name, str(tmp_path / "a.mp4")) for name in "12"
    ]
    with pytest.raises(VcdError, match=r"manifest .*bad\.parquet"):
        listed(tmp_path, CLEAN, "bad.parquet")


def test_a_manifest_in_a_folder_is_passed_over(tmp_path):
    (tmp_path / "list.csv").write_text(CLEAN)
    (tmp_path / "z.mp4").touch()
    for given in (tmp_path, f"{tmp_path}/*"):
        assert [Path(video.id).name for video in find_videos(given)] == ["z.mp4"]
    assert [video.id for video in find_videos(f"{tmp_path}/*.csv")] == ["007", "two"]


def test_ids_must_differ_between_manifests(tmp_path):
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(VcdError, match="two videos have the id '007'"):
        find_videos([tmp_path / "one.csv", tmp_path / "two.csv"])
