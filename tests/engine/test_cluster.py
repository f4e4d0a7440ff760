"""On a Ray cluster on loopback. scripts/survive cluster does the same at length."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripts.survive.cluster import (
    ENVIRONMENT,
    Halfway,
    agree,
    differing_entries,
    index_until_killed,
    loopback_cluster,
    mapped_shards,
)
from tests.footage import clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.engine import cluster as connecting
from vcd_torch.engine import engine
from vcd_torch.engine.cluster import Plan, plan_actors
from vcd_torch.options import Runtime
from vcd_torch.ray import FindCopies

ROOT = Path(__file__).parents[2]
COUNT = 10
# Runs the part of Ray that would ask the clouds' metadata services, with nothing started and no request sent.
WITH_MOCKS = """
import asyncio, os, tempfile
from unittest.mock import AsyncMock, Mock, patch
from vcd_torch.engine.ray_driver import start_here
from ray.dashboard.modules.usage_stats.usage_stats_head import UsageStatsHead

def run_rays_statistics(*_, **__):
    with patch("requests.get", return_value=Mock(status_code=404)) as get:
        asyncio.run(UsageStatsHead.run(AsyncMock(usage_stats_enabled=False)))
    print("asked:", get.called)

with tempfile.TemporaryDirectory() as os.environ["HOME"], patch("ray.init", run_rays_statistics):
    run_rays_statistics()
    start_here(1)
"""


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        with loopback_cluster() as running:
            yield running


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Originals of 2 s, a local index of them, and uploads: a copy of the first two, an unrelated and a broken one."""
    folder = tmp_path_factory.mktemp("videos")
    for name in ("originals", "uploads"):
        (folder / name).mkdir()
    frames = np.concatenate([clip("bikes"), clip("bigbuckbunny"), clip("bigbuckbunny")[:, ::-1]])
    for number in range(COUNT):
        write_video(folder / f"originals/{number}.mp4", frames[50 * number :][:50])
    write_video(folder / "uploads/copy.mp4", frames[:100, :, ::-1])
    write_video(folder / "uploads/other.mp4", clip("carphone_pristine")[:50])
    (folder / "uploads/broken.mp4").write_text("no video")
    Index(folder / "local", device="cpu").add(folder / "originals")
    return folder


def test_an_index_survives_its_driver_and_then_a_node(cluster, videos, tmp_path):
    with cluster.second_node() as kill:
        # Only some, since workers may finish them all and leave nothing for the second run.
        index_until_killed(videos / "originals/[0-3].mp4", tmp_path, cluster.address, 2)
        assert 1 <= len(Index(tmp_path).info().videos) <= 2
        again = Index(tmp_path, ray=cluster.address, progress=(halfway := Halfway(kill))).add(videos / "originals")
    assert halfway.acted and again.unchanged and not again.skipped
    assert differing_entries(Index(tmp_path), Index(videos / "local")) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it reads what processes map from /proc")
def test_each_node_holds_half_of_a_library_and_one_may_die(cluster, videos, tmp_path, monkeypatch):
    def look_and_kill():
        mapped.extend(mapped_shards(tmp_path))
        kill()

    monkeypatch.setattr(engine, "AHEAD", 1)  # so that some queries begin only after the kill
    for name, pattern in {"one": "[0-4].mp4", "two": "[5-9].mp4"}.items():
        Index(tmp_path / name, device="cpu", sound=True, workers=0).add(videos / "originals" / pattern)
        Index(tmp_path / name).remove(videos / "originals" / f"{pattern[1]}.mp4")
    both, mapped = [tmp_path / "one", tmp_path / "two"], []
    with cluster.second_node() as kill:
        found = Index(both, ray=cluster.address, progress=Halfway(look_and_kill)).search(videos / "originals")
    assert len(mapped) == 2 and sorted([*mapped[0], *mapped[1]]) == sorted(map(str, tmp_path.glob("*/shards/*")))
    assert len(found) >= 8 and not found.skipped
    assert agree(found, Index(both, device="cpu").search(videos / "originals"))


def test_the_example_runs_beside_the_users_own_ray(cluster, videos, tmp_path):
    (tmp_path / "originals").mkdir()
    shutil.copy(videos / "originals/0.mp4", tmp_path / "originals")
    folders = [tmp_path / "originals", videos / "uploads", tmp_path / "library", tmp_path / "found"]
    # Ray's reading and writing need a core beside the actor's.
    with cluster.second_node():
        command = [sys.executable, ROOT / "examples/ray_job.py", *folders]
        subprocess.run(command, env=os.environ | {"RAY_ADDRESS": cluster.address}, check=True, timeout=300)
    rows = pq.read_table(tmp_path / "found").to_pylist()
    assert {Path(row["query_id"]).name: (row["ref_id"], bool(row["error"])) for row in rows} == {
        "copy.mp4": (str(tmp_path / "originals/0.mp4"), False),
        "broken.mp4": (None, True),
    }


def test_a_search_on_a_ray_of_its_own_is_silent_and_equals_a_local_one(videos, capfd):
    # What is held in memory is described here, and then has to reach the workers.
    queries = [videos / "uploads", (videos / "originals/3.mp4").read_bytes()]
    ignore = (videos / "originals/1.mp4").read_bytes()
    expected = Index(videos / "local", device="cpu").search(queries, ignore=ignore)
    assert {Path(match.ref_id).name for match in expected} == {"0.mp4", "3.mp4"} and expected.skipped
    environment = dict(os.environ)
    found = Index(videos / "local", device="cpu", ray=True, workers=1).search(queries, ignore=ignore)
    assert agree(found, expected) and replace(found, matches=[]) == replace(expected, matches=[])
    assert capfd.readouterr() == ("", "") and os.environ == environment


def test_a_ray_of_our_own_has_no_reason_to_ask_where_it_runs():
    done = subprocess.run([sys.executable, "-c", WITH_MOCKS], capture_output=True, text=True)
    assert done.stdout.split() == ["asked:", "True", "asked:", "False"], done.stderr


def test_mistakes_are_named(videos, monkeypatch):
    def search(**options):
        Index(videos / "local", **options).search(videos / "uploads")

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(VcdError, match=r"cannot join Ray at 127\.0\.0\.1:\d+: Connection refused; check"):
            search(ray=f"127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(VcdError, match="HOST:PORT"):
        search(ray="nonsense")
    with pytest.raises(VcdError, match="hands out the GPUs"):
        search(ray=True, device="cuda:1")
    monkeypatch.setattr(connecting, "find_spec", lambda _: None)
    with pytest.raises(VcdError, match="install the extra `ray`"):
        search(ray=True)


def test_there_is_an_actor_for_each_gpu_or_else_for_each_core():
    nodes = [{"CPU": 4}, {"CPU": 16, "GPU": 2}, {"CPU": 6, "GPU": 1}]
    assert plan_actors(nodes, Runtime(), 100) == Plan(actors=3, threads=6, gpus=1, cpus=6)
    assert plan_actors(nodes, Runtime(workers=6), 100) == Plan(actors=3, threads=2, gpus=1, cpus=2)
    assert plan_actors(nodes, Runtime("cpu"), 100) == Plan(actors=26, threads=1, gpus=0, cpus=1)
    assert plan_actors(nodes[:1], Runtime(), 3) == Plan(actors=3, threads=1, gpus=0, cpus=1)
    with pytest.raises(VcdError, match="has no GPU"):
        plan_actors(nodes[:1], Runtime("cuda"), 3)


def test_find_copies_shows_what_it_could_not_read(videos):
    find = FindCopies(videos / "local", device="cpu", workers=0)
    paths = [str(videos / "uploads" / name) for name in ("copy.mp4", "other.mp4", "gone.mp4")]
    rows = find(pa.table({"path": [*paths, None], "id": [1, 2, 3, 4]})).to_pylist()
    assert [(row["query_id"], bool(row["error"])) for row in rows] == [("1", False)] * 2 + [("3", True), ("4", True)]
    expected = Index(videos / "local", device="cpu").search(paths[0])
    assert [row["ref_id"] for row in rows[:2]] == [match.ref_id for match in expected]

    assert find({"path": np.array(["\udcff.mp4"], object)})["query_id"].to_pylist() == ["\\udcff.mp4"]
    nothing = find({"url": np.array(paths[1:2])})
    assert nothing.num_rows == 0 and nothing.column_names == list(rows[0])
    with pytest.raises(VcdError, match="`id_column`"):
        find({"bytes": np.array([b"video"], object)})
    with pytest.raises(VcdError, match=r"only clip; name one as `column`"):
        find({"clip": np.array(paths)})
