"""Videos that lie inside tar shards, Parquet files and datasets of Hugging Face."""

import csv
import gc
import io
import json
import tarfile
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.footage import clip, write_video
from vcd_torch import Index, VcdError, dedup, move
from vcd_torch.cli.app import app
from vcd_torch.errors import UnreadableVideo
from vcd_torch.sources import copies, discovery
from vcd_torch.sources.discovery import find_lazily, find_videos
from vcd_torch.sources.opening import local_file


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, bikes = tmp_path_factory.mktemp("videos"), clip("bikes", 160, 90)
    made = {"a": bikes[:50], "b": clip("bigbuckbunny", 160, 90)[:50], "small a": clip("bikes", 128, 72)[:50]}
    return {name: write_video(folder / f"{name}.mp4", frames).read_bytes() for name, frames in made.items()}


def write_tar(path, members):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


def contents(inputs):
    found = {}
    for source in inputs:
        with local_file(source, lambda: False) as path:
            found[source.id] = path.read_bytes()
    return found


@pytest.mark.parametrize("given", ["set", "set/*.tar", "set/*", "set/{08..10}.tar", "list.txt"])
def test_shards_may_be_named_in_many_ways(given):
    for number in (8, 9, 10):
        write_tar(f"set/{number:02}.tar", {f"{number}.json": b"{}", f"{number}.mp4": b"%d" % number})
    pq.write_table(pa.table({"url": ["elsewhere.mp4"]}), "set/08.parquet")
    Path("list.txt").write_text("set/08.tar\nset/09.tar\nset/10.tar\n")
    assert contents(find_videos(given)) == {"8": b"8", "9": b"9", "10": b"10"}


def test_a_key_is_an_id_and_further_files_are_labels():
    members = {
        "./d.1/k.MP4": b"1",
        "./d.1/._k.mp4": b"-",
        "./d.1/k.json": b'{"a": NaN, "b": 2}',
        "./d.1/k.txt": b"hi\n",
    }
    write_tar("s.tar", members | {"two.left.mp4": b"2", "two.right.webm": b"3", "two.json": b"{", "no.jpg": b"4"})
    assert [(video.id, video.labels) for video in find_videos("s.tar", labels="a,txt")] == [
        ("d.1/k", {"a": None, "txt": "hi"}),
        ("two.left.mp4", {}),
        ("two.right.webm", {}),
    ]


def test_a_backup_among_loose_videos_is_passed_over_with_a_word(caplog):
    write_tar("home/backup.tar", {"a.mp4": b"1"})
    Path("home/a.mp4").touch()
    assert [video.id for video in find_videos("home")] == ["home/a.mp4"]
    assert "home/backup.tar; name them" in caplog.text


@pytest.mark.parametrize("length", [0, 1024, 1300, 1537])
def test_a_shard_that_breaks_off_is_named(length):
    write_tar("s.tar", {"a.mp4": b"1", "b.mp4": b"22"})
    Path("s.tar").write_bytes(Path("s.tar").read_bytes()[:length])
    *whole, rest = find_videos("s.tar")
    assert contents(whole) == ({"a": b"1"} if length else {})
    with pytest.raises(UnreadableVideo, match="the shard cannot be read to its end"):
        contents([rest])


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz", "s.parquet"])
def test_a_video_is_read_again_only_if_it_is_still_the_same(name, monkeypatch):
    def write(last):
        if name.endswith("parquet"):
            pq.write_table(pa.table({"id": [*"abc"], "video": [b"1", b"2", last]}), name, row_group_size=2)
        else:
            write_tar(name, {"a.mp4": b"1", "b.mp4": b"2", "c.mp4": last})

    monkeypatch.setattr(copies, "MOST_BYTES", 0)
    write(b"3")
    listed = find_videos(name)
    assert contents(listed) == {"a": b"1", "b": b"2", "c": b"3"}
    write(b"other")
    with pytest.raises(UnreadableVideo, match="no longer holds it"):
        contents(listed[2:])


def test_a_stream_holds_only_a_few_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "MOST_SAMPLES", 2)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_tar("s.tar", {f"{number}.mp4": b"video" for number in range(40)})
    assert max(len(list(scratch.iterdir())) for _ in find_lazily("s.tar")) <= 4
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_remote_shard_takes_one_request_and_keeps_its_login_to_itself(videos, tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append((self.command, self.path))

    requests = []
    write_tar("0.tar", {"a.mp4": videos["a"], "b.mp4": videos["b"]})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://me:hush@127.0.0.1:{server.server_port}/{{0..0}}.tar"
            assert (index := Index(workers=0)).add(url).added == ["a", "b"]
            assert [one for one in requests if one[0] == "GET"] == [("GET", "/0.tar")]
            assert "hush" not in str(index.info().videos)
            monkeypatch.setattr(copies, "MOST_BYTES", 0)
            assert contents(find_videos(url)) == {"a": videos["a"], "b": videos["b"]}
        finally:
            server.shutdown()


def test_labels_come_back_with_each_match_and_a_repacked_sample_is_not_decoded(videos, monkeypatch):
    monkeypatch.setattr(discovery, "MOST_SAMPLES", 0)
    write_tar("0.tar", {"a.mp4": videos["a"], "a.json": b'{"by": "Ana", "other": 1}', "b.mp4": videos["b"]})
    assert Index("library", workers=0).add("0.tar").added == ["a", "b"]
    write_tar("1.tar", {"a.json": b'{"by": "Ana"}', "a.mp4": videos["a"], "b.mp4": videos["small a"]})
    again = Index("library", workers=0).add("1.tar", labels=["by"])
    assert again.unchanged == ["a"] and "another video with this key" in again.skipped[0].reason

    pq.write_table(pa.table({"bytes": [videos["small a"], None]}), "q.parquet")
    done = CliRunner().invoke(app, ["search", "q.parquet", "-i", "library", "-f", "csv", "--workers", "0"])
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (row["query_id"], row["ref_id"]) == (f"{Path.cwd()}/q.parquet#row=0", "a") and done.exit_code == 3
    assert json.loads(row["ref_labels"]) == {"by": "Ana"}


def test_no_shard_is_taken_for_one_of_its_samples(videos):
    write_tar("0.tar", {"a.mp4": videos["a"], "twin.mp4": videos["a"], "small.mp4": videos["small a"]})
    assert dedup("0.tar", exact=True).removable == ["twin"]
    assert (result := dedup("0.tar", workers=0)).removable == ["small", "twin"]
    assert not move(result, "aside").moved and Path("0.tar").exists()
    listed = CliRunner().invoke(app, ["dedup", "0.tar", "--exact", "-f", "paths"]).stdout
    assert listed.startswith("sample://") and "twin.mp4" in listed


def test_a_dataset_of_hugging_face_and_its_parquet_give_the_same(videos):
    datasets = pytest.importorskip("datasets")
    Path("b.mp4").write_bytes(videos["b"])
    cells = [{"bytes": videos["a"], "path": None}, {"bytes": None, "path": "b.mp4"}]
    rows = datasets.Dataset.from_dict({"video": cells, "id": [7, 8], "start": [30.5, 0]})
    rows = rows.cast_column("video", datasets.Video())
    Path("data").mkdir()
    rows.to_parquet("data/0.parquet")
    Path("data/b.mp4").write_bytes(b"")
    for given in (rows, rows.to_iterable_dataset()):
        assert (index := Index(workers=0)).add(given, labels=True).added == ["7", "8"]
        assert index.labels("7") == {"7": {"start": 30.5}} and index.add(given).unchanged == ["7", "8"]
    assert [video.id for video in find_videos(rows.select([1, 0]))] == ["8", "7"]
    assert contents(find_videos("data/0.parquet")[:1]) == {"7": videos["a"]}
    with pytest.raises(VcdError, match="has the splits train; give one"):
        find_videos(datasets.DatasetDict(train=rows))
