"""On a Ray cluster on loopback. scripts/survive_cluster.py does the same at length."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scripts.survive_cluster import ENVIRONMENT, Halfway, differing_entries, index_until_killed, loopback_cluster
from tests.footage import clip, write_video
from vcd_torch import Index, VcdError
from vcd_torch.options import Runtime
from vcd_torch.passes.cluster import connection as connecting
from vcd_torch.passes.cluster import dispatcher
from vcd_torch.passes.cluster.actor import Actor
from vcd_torch.passes.cluster.planning import Pool, plan_pool, shrinking_batches
from vcd_torch.passes.job import Job
from vcd_torch.passes.worker import write_assignment, write_input
from vcd_torch.ray import FindCopies

ROOT = Path(__file__).parents[2]
COUNT = 10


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
        assert 2 <= len(Index(tmp_path).info().videos) < 4
        (tmp_path / "staging/cleared-too-soon/late.index").mkdir(parents=True)
        again = Index(tmp_path, ray=cluster.address, progress=(halfway := Halfway(kill))).add(videos / "originals")
    assert halfway.acted and again.unchanged and not again.skipped
    assert differing_entries(Index(tmp_path), Index(videos / "local")) == []
    assert not list(tmp_path.glob("staging/*"))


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
    assert Index(videos / "local", device="cpu", ray=True, workers=1).search(queries, ignore=ignore) == expected
    assert capfd.readouterr() == ("", "") and os.environ == environment


def test_what_workers_left_for_a_killed_driver_is_not_read_again(videos, tmp_path, monkeypatch):
    def killed(job, task, inputs):
        actor = Actor(write_assignment(job.recipe, job.config, task), Runtime("cpu", workers=0))
        actor({"batch": [json.dumps(list(enumerate(map(write_input, inputs))))]})
        raise KeyboardInterrupt

    originals = [shutil.copy(videos / f"originals/{number}.mp4", tmp_path) for number in range(3)]
    monkeypatch.setattr(Job, "_on_cluster", killed)
    with pytest.raises(KeyboardInterrupt):
        Index(tmp_path / "index", ray=True).add(originals)
    monkeypatch.setattr(Job, "_on_cluster", lambda job, task, inputs: iter(read.extend(inputs) or ()))
    shutil.copy(videos / "originals/5.mp4", originals[1])
    read = []
    assert Index(tmp_path / "index", ray=True).add(originals[:2]).added == originals[:1]
    assert [source.id for source in read] == originals[1:2]
    assert not list(tmp_path.glob("index/staging/*"))


def test_an_index_with_no_room_for_staging_is_named(videos, tmp_path):
    Index(tmp_path, device="cpu").store.create(Index(videos / "local").store.recipe())
    (tmp_path / "staging").touch()
    with pytest.raises(VcdError, match=r"cannot write to the index.*; check"):
        Index(tmp_path, ray=True).add(videos / "originals")


def test_a_file_that_kills_its_worker_is_skipped_alone(monkeypatch):
    def deadly(runtime, pool, assignment, batches, queued):
        for batch in map(dict, batches):
            yield from ({"number": number, "finished": "{}"} for number in batch if 3 not in batch)

    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 1}}])
    monkeypatch.setattr(dispatcher, "_round", deadly)
    replies = []
    dispatcher._run_pass(Runtime(), "", ["input"] * 100, [1] * 100, lambda **reply: replies.append(reply))
    assert sorted(reply["number"] for reply in replies) == list(range(100))
    assert [reply["number"] for reply in replies if "died" in reply["finished"]] == [3]


def test_a_decoder_that_dies_with_its_node_gets_a_second_try(monkeypatch):
    crashed = json.dumps({"error": "the decoder crashed"})
    rounds = iter([{0: crashed, 1: crashed}, {0: "{}", 1: crashed}])
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 1}}])
    monkeypatch.setattr(
        dispatcher, "_round", lambda *_, **__: [{"number": n, "finished": text} for n, text in next(rounds).items()]
    )
    replies = []
    dispatcher._run_pass(Runtime(), "", ["input"] * 2, [1, 1], lambda **reply: replies.append(reply["finished"]))
    assert replies == ["{}", crashed]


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
    assert plan_pool(nodes, Runtime(), 100) == Pool(actors=3, lanes=6, gpus=1, cpus=6)
    assert plan_pool(nodes, Runtime(workers=6), 100) == Pool(actors=3, lanes=2, gpus=1, cpus=2)
    assert plan_pool(nodes, Runtime("cpu"), 100) == Pool(actors=26, lanes=1, gpus=0, cpus=1)
    assert plan_pool(nodes[:1], Runtime(), 3) == Pool(actors=3, lanes=1, gpus=0, cpus=1)
    with pytest.raises(VcdError, match="has no GPU"):
        plan_pool(nodes[:1], Runtime("cuda"), 3)


def test_batches_hold_every_file_once_and_end_in_single_ones():
    batches = list(shrinking_batches(dict.fromkeys(range(100), 10) | {0: 500}, lanes=2, largest=80))
    assert [number for batch in batches for number in batch] == list(range(100))
    assert [len(batch) for batch in (*batches[:2], *batches[-4:])] == [1, 8, 1, 1, 1, 1]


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
