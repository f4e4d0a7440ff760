"""Against SeaweedFS on loopback. Without its program `weed` these tests skip, unless VCD_REQUIRE_S3=1."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from tests.footage import clip, write_video
from tests.sources.test_shards import contents, write_tar
from vcd_torch import Index, VcdError
from vcd_torch.sources import copies, opening, remote
from vcd_torch.sources.discovery import find_videos

KEY, SECRET = "fake-key", "fake-secret"


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("VCD_REQUIRE_S3") == "1" else pytest.skip)("SeaweedFS is not installed")
    import s3fs

    folder = tmp_path_factory.mktemp("s3")
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -dir=. -master.volumeSizeLimitMB=16"
    more = "-master.peers=none -volume.max=20 -volume.minFreeSpace=0 -s3 -s3.config=users.json -s3.port.iceberg=0"
    sockets = "-s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    command = ["weed", "server", *f"{options} {more} {sockets}".split(), *(f"-{n}={p}" for n, p in ports.items())]
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        ExitStack() as running,
    ):
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        server = running.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        running.callback(server.kill)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        for _ in range(900):
            assert server.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                break
            time.sleep(0.1)
        # Not the instance that the product gets, so that its cache learns nothing of these writes.
        system = s3fs.S3FileSystem(skip_instance_cache=True, config_kwargs={"signature_version": "s3v4"})
        system.mkdir("bucket")
        for name in ("bikes", "bigbuckbunny"):
            system.put(str(write_video(folder / f"{name}.mp4", clip(name)[:75])), f"bucket/videos/{name} é.mp4")
        yield system
        s3fs.S3FileSystem.clear_instance_cache()


def test_a_prefix_is_indexed_and_only_changes_are_read_again(s3, tmp_path):
    s3.copy("bucket/videos/bikes é.mp4", "bucket/changing/a.mp4")
    s3.pipe({"bucket/changing/broken.mp4": b"no video", "bucket/changing/list.txt": b"gone.mp4"})
    index = Index(tmp_path, workers=0, device="cpu")
    done = index.add("s3://bucket/changing")
    assert done.added == ["s3://bucket/changing/a.mp4"]
    assert [problem.path for problem in done.skipped] == ["s3://bucket/changing/broken.mp4"]
    assert index.add("s3://bucket/changing/").unchanged == index.add(done.added).unchanged == done.added

    s3.copy("bucket/videos/bigbuckbunny é.mp4", "bucket/changing/a.mp4")
    assert index.add("s3://bucket/changing").added == done.added
    assert [match.query_id for match in index.search("s3://bucket/vid*/b*.mp4")] == [
        "s3://bucket/videos/bigbuckbunny é.mp4"
    ]


def test_a_manifest_in_the_bucket_and_a_presigned_url(s3, tmp_path):
    s3.pipe("bucket/lists/all.csv", "id;path\nmine;../videos/bikes é.mp4\nlost;s3://bucket/gone.mp4\n".encode())
    index = Index(tmp_path, workers=0, device="cpu")
    done = index.add("s3://bucket/lists/all.csv")
    assert done.added == ["mine"]
    assert [(problem.path, problem.reason) for problem in done.skipped] == [
        ("lost", "the download failed: no such file")
    ]
    signed = s3.sign("bucket/videos/bikes é.mp4")
    assert "Signature" in signed
    assert [(match.query_id, match.ref_id) for match in index.search(signed)] == [(signed.partition("?")[0], "mine")]


def test_shards_are_streamed_and_their_samples_fetched_by_range(s3, tmp_path, monkeypatch):
    for number in range(2):
        write_tar(tmp_path / "shard.tar", {"first.txt": b"-", f"{number}.mp4": b"video %d" % number})
        s3.put(str(tmp_path / "shard.tar"), f"bucket/shards/{number:02}.tar")
    monkeypatch.setattr(copies, "MOST_BYTES", 0)
    monkeypatch.delattr(opening, "read_shard")
    for url in ("s3://bucket/shards", "s3://bucket/shards/*.tar", "s3://bucket/shards/{00..01}.tar"):
        assert contents(find_videos(url)) == {"0": b"video 0", "1": b"video 1"}


def test_listed_files_are_stamped_without_a_request(s3, monkeypatch):
    listed = find_videos("s3://bucket/videos")
    asked = [remote.stamp(video.id) for video in listed]
    monkeypatch.delattr("fsspec.url_to_fs")
    assert [remote.stamp(video.location) for video in listed] == asked


@pytest.mark.parametrize("url", ["s3://bucket/typo/", "s3://no-bucket"])
def test_a_wrong_prefix_is_an_error(s3, url):
    with pytest.raises(VcdError, match=f"no such file.*{url}|{url}: no such file"):
        find_videos(url)
