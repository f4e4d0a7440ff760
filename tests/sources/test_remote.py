import base64
import pickle
import shutil
import sys
import threading
import time
import zipfile
from contextlib import ExitStack, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pytest

from tests.footage import clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.engine.wire import encode, read_inputs, write_inputs
from vcd_torch.errors import UnreadableVideo
from vcd_torch.sources import remote
from vcd_torch.sources.discovery import find_videos
from vcd_torch.sources.urls import Url

SIGNED = "?v=2&X-Amz-Credential=a%2Fb&X-Amz-Signature=hush%3A"


class Handler(SimpleHTTPRequestHandler):
    """Wants a login or the exact signature."""

    def send_head(self):
        login = self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hush').decode()}"
        if not (login or self.path.endswith(SIGNED)):
            return self.send_error(403)
        if not self.path.startswith(("/stalls", "/breaks")):
            return super().send_head()
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        self.wfile.write(b"some")
        if self.path.startswith("/stalls"):
            self.server.over.wait()
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "site/sub").mkdir(parents=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        server.over = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.over.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:p@ss@host/a@2x.mp4", "https://host/a@2x.mp4"),
        ("https://token@host:8/a.mp4?id=5&by=a@b", "https://host:8/a.mp4?id=5&by=a@b"),
        ("http://[::1]:80/a@b.mp4", "http://[::1]:80/a@b.mp4"),
        ("ftp://me:with/slash@host/a.mp4", "ftp://host/a.mp4"),
        ("zip://a.mp4::sftp://me:pw@host/b.zip", "zip://a.mp4::sftp://host/b.zip"),
        ("abfs://container@account/a.mp4", "abfs://container@account/a.mp4"),
        ("s3://bucket/what?key=1.mp4", "s3://bucket/what?key=1.mp4"),
        ("https://host/a?AWSAccessKeyId=K&Signature=S&Expires=1", "https://host/a"),
        ("https://host/a?sv=1&se=2&sp=r&sig=S&snapshot=3", "https://host/a?snapshot=3"),
    ],
)
def test_a_url_reads_without_its_credentials(given, shown):
    assert (Url(given), Url(given).full) == (shown, given)


def test_tokens_are_hidden_but_tell_videos_apart():
    first, second = find_videos([f"https://host/get?access_token={token}" for token in ("hush1", "hush2")])
    assert first.id != second.id and Url(first.id) == first.id
    assert b"hush" not in pickle.dumps(first) + encode(first).encode() + repr(first).encode()
    assert read_inputs(write_inputs([first]))[0].location.full.endswith("hush1")


def test_videos_over_http_leave_no_credentials_behind(tmp_path, host):
    video = write_video(tmp_path / "site/a b.mp4", clip("bikes")[:75])
    (tmp_path / "site/sub/list.txt").write_text("../a b.mp4\tlisted\ngone.mp4\n")
    urls = [f"http://{host}/a b.mp4{SIGNED}", f"http://me:hush@{host}/sub/list.txt", f"http://me:hush2@{host}/no.mp4"]
    index = Index(tmp_path / "index", workers=0, device="cpu")
    done = index.add(urls)
    assert done.added == [f"http://{host}/a b.mp4?v=2", "listed"]
    assert {problem.path: problem.reason for problem in done.skipped} == {
        f"http://{host}/sub/gone.mp4": "the download failed: no such file",
        f"http://{host}/no.mp4": "the download failed: HTTP 403 Forbidden",
    }
    assert sorted(index.add(urls).unchanged) == done.added
    assert sorted(match.ref_id for match in index.search(video)) == done.added
    assert not any(b"hush" in file.read_bytes() for file in index.folder.rglob("*") if file.is_file())


def test_a_page_of_links_is_a_folder(tmp_path, host):
    for name in ("a b.mp4", "sub/c.mp4", "notes.txt"):
        (tmp_path / "site" / name).write_text(name)
    first, second = find_videos(f"http://me:hush@{host}/")
    assert (first.id, second.id) == (f"http://{host}/a%20b.mp4", f"http://{host}/sub/c.mp4")
    with remote.fetched(first.location) as copy:
        assert copy.read_text() == "a b.mp4"


@pytest.mark.parametrize(
    ("name", "stopped", "reason"),
    [("stalls", False, "stalled for 1 s"), ("stalls", True, "was stopped"), ("breaks", False, "not completed")],
)
def test_a_download_that_does_not_end_fails(host, monkeypatch, name, stopped, reason):
    monkeypatch.setattr(remote, "STALL_SECONDS", 60 if stopped else 1)
    with pytest.raises(UnreadableVideo, match=reason), remote.fetched(f"http://{host}/{name}{SIGNED}", lambda: stopped):
        pass


def test_prefixes_patterns_and_stamps(tmp_path):
    root = f"memory://{tmp_path.name}"
    names = ["a.mp4", "bare", "notes.txt", ".hidden/b.mp4", "sub/[1].mp4", "sub/1.mp4", "sub/c.part"]
    (memory := fsspec.filesystem("memory")).pipe({f"{root}/{name}": b"123" for name in names})

    def found(url):
        return [video.id.removeprefix(f"{root}/") + "?" * (not video.certain) for video in find_videos(root + url)]

    assert found("") == found("/") == found("/*") == ["a.mp4", "bare?", "sub/1.mp4", "sub/[1].mp4"]
    assert (found("/sub/[1].mp4"), found("/sub/?.mp4")) == (["sub/[1].mp4"], ["sub/1.mp4"])
    assert (found("/**/*.part"), found("/bare")) == (["sub/c.part"], ["bare"])
    with pytest.raises(VcdError, match="no such file or folder"):
        found("/typo")
    before = remote.stamp(find_videos(root)[0].location)
    assert before == remote.stamp(f"{root}/a.mp4") and before[0] == 3
    memory.rm(f"{root}/a.mp4")
    memory.pipe(f"{root}/a.mp4", b"456")
    assert remote.stamp(f"{root}/a.mp4") != before
    with pytest.raises(OSError, match="no such file"):
        remote.stamp(f"{root}/typo.mp4")


def test_videos_inside_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("sub/a.mp4", "content")
    for inside in ("", "sub", "sub/*.mp4"):
        (video,) = find_videos(f"zip://{inside}::file://{tmp_path}/all.zip")
        assert video.id == f"zip://sub/a.mp4::file://{tmp_path}/all.zip"
    with remote.fetched(video.location) as copy:
        assert copy.read_text() == "content"


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_may_be_named_by_a_plain_path(tmp_path, monkeypatch, kind):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/a.mp4").write_text("content")
    archive = shutil.make_archive(str(tmp_path / "me@home"), kind, tmp_path / "in", "sub")
    (tmp_path / "in/list.txt").write_text(f"{kind}://sub/a.mp4::../me@home.{kind}")
    monkeypatch.chdir(tmp_path)
    places = [f"{kind}://{inside}::me@home.{kind}" for inside in ("", "sub", "sub/", "*/*.mp4", "sub/a.mp4")]
    videos = [video for place in (*places, f"{kind}://sub::{archive}", "in/list.txt") for video in find_videos(place)]
    assert [video.id for video in videos] == [f"{kind}://sub/a.mp4::file://{archive}"] * 7
    monkeypatch.chdir("in")
    with remote.fetched(videos[0].location) as copy:
        assert copy.read_text() == "content"


def test_a_slow_download_from_s3_is_no_stall(tmp_path, monkeypatch):
    class Slow(BaseHTTPRequestHandler):
        """Sends 60 MiB, of which the first take longer than a stall."""

        def do_GET(self):
            ranges.append(self.headers["Range"])
            self.send_response(200)
            self.send_header("Content-Length", str(60 << 20))
            self.end_headers()
            with suppress(OSError):
                for part in range(60):
                    self.wfile.write(bytes(1 << 20))
                    time.sleep(0.2 * (part < 15))

        def log_message(self, *_):
            pass

    ranges, s3fs = [], pytest.importorskip("s3fs")
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        stack.callback(server.shutdown)
        stack.callback(s3fs.S3FileSystem.clear_instance_cache)
        s3fs.S3FileSystem.clear_instance_cache()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        settings = {"anon": True, "endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        remote._locate(Url("s3://bucket/a.mp4"))[0].connect()  # which takes a while, and is no part of the download
        monkeypatch.setattr(remote, "STALL_SECONDS", 2)
        with remote.fetched("s3://bucket/a.mp4") as copy:
            assert (copy.stat().st_size, ranges) == (60 << 20, [None])


def test_a_download_that_reports_nothing_is_no_stall_while_its_file_grows(monkeypatch):
    def get_file(_, __, target, callback):
        for size in range(1, 12):
            Path(target).write_bytes(bytes(size))
            time.sleep(0.2)

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "get_file", get_file)
    monkeypatch.setattr(remote, "STALL_SECONDS", 2)
    with remote.fetched("memory://a.mp4") as copy:
        assert copy.stat().st_size == 11


def test_a_missing_package_and_keys_in_an_s3_url_are_named(monkeypatch):
    with pytest.raises(VcdError, match=r"^cannot read s3://bucket/a\.mp4: give S3's credentials in the environment"):
        find_videos("s3://key:hush/hush@bucket/a.mp4")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(VcdError, match="install the extra `remote`"):
        find_videos("s3://bucket/a.mp4")
