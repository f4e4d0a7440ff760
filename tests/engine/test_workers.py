"""Workers in further processes."""

import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.footage import clip, write_video
from vcd_torch import Index, Progress
from vcd_torch.config import Config
from vcd_torch.engine import engine as engines
from vcd_torch.engine import remote
from vcd_torch.engine.channel import Lost
from vcd_torch.engine.engine import Engine
from vcd_torch.engine.remote import Connection, RemoteWorkers, start_process
from vcd_torch.engine.tasks import Result
from vcd_torch.engine.wire import Report, encode, write_assignment, write_opening
from vcd_torch.engine.worker import Worker
from vcd_torch.jobs.searching import Search
from vcd_torch.options import Runtime
from vcd_torch.sources.discovery import find_videos

ONE_CORE = Runtime("cpu", workers=1)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    (folder / "broken.mp4").write_text("no video")
    for number in range(3):
        write_video(folder / os.fsdecode(b"caf\xe9 %d.mp4" % number), clip("bikes")[75 * number :][:75])
    return folder


@pytest.fixture
def index(videos, tmp_path):
    (index := Index(tmp_path / "index", device="cpu", workers=0)).add(videos)
    return index


def searched(index, videos, connect=None, snapshot=None, on_cluster=True):
    """Each query's matches or error, from remote workers alone if there is a way to `connect` to one."""
    engine = Engine(index.store.index_config(), Config(), ONE_CORE)
    with (
        closing(engine.pool(Search(snapshot or index.store.snapshot()))) as pool,
        closing(RemoteWorkers(pool, engine.index_config, engine.config)) as workers,
    ):
        pool.keeps_to_memory = bool(connect)
        futures = pool.submit(find_videos(videos))
        if connect:
            workers.add(lambda: (connect(), ONE_CORE), on_cluster)
        results = [future.result(120) for future in futures]
    return [result.error or [match.ref_id for match in result.value.matches] for result in results]


def in_this_process(fail=lambda question: None):
    workers = []

    def ask(question, _):
        fail(question)
        return workers[0].exchange(question) if workers else workers.append(Worker(question))

    return Connection(ask, lambda: workers and workers[0].close())


def workers_of_this_process():
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                if b"engine.worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                    yield int(child)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_worker_sees_the_snapshot_of_its_run_whatever_becomes_of_the_index(index, videos, on_cluster):
    snapshot, expected = index.store.snapshot(), searched(index, videos)
    assert isinstance(expected[0], str) and all(expected)
    assert searched(index, videos, in_this_process, snapshot, on_cluster) == expected
    index.remove(videos)
    assert not list(index.folder.glob("shards/*"))
    assert searched(index, videos, in_this_process, snapshot, on_cluster) == expected


def test_a_stored_shard_travels_by_its_name(index):
    assignment = write_assignment(
        index.store.index_config(), Config(), Search(snapshot := index.store.snapshot()), None
    )
    assert snapshot.shards[0][0].file.name in assignment and "offsets" not in assignment
    Worker(write_opening(assignment, ONE_CORE)).close()


def test_a_file_that_kills_its_worker_is_skipped_alone(index, videos):
    def die(question):
        if "1.mp4" in question and len(question) < 5000:  # the opening names it too
            raise Lost

    expected, found = searched(index, videos), searched(index, videos, lambda: in_this_process(die))
    assert "its worker died each time" in found.pop(2)
    assert found == expected[:2] + expected[3:]


def test_a_decoder_that_dies_with_its_node_gets_a_second_try(index, videos, caplog):
    errors = enumerate(["the decoder crashed", "second try"])
    reports = (encode(Report([(number, Result(error=error))], 0, 1, ["a warning"])) for number, error in errors)
    pretend = Connection(lambda _, seconds: next(reports) if seconds else "", lambda: None)
    assert searched(index, videos / "broken.mp4", lambda: pretend) == ["second try"]
    assert caplog.messages == ["a warning"] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_frozen_worker_is_replaced(index, videos, monkeypatch):
    def connect():
        process = start_process()

        def ask(question, seconds):
            if seconds and not frozen:
                frozen.extend(workers_of_this_process())
                os.kill(frozen[0], signal.SIGSTOP)
            return process.ask(question, seconds)

        return in_this_process() if frozen and not process.close() else Connection(ask, process.close)

    frozen = []
    monkeypatch.setattr(remote, "SILENT_SECONDS", 1)
    assert searched(index, videos, connect) == searched(index, videos)
    assert frozen and not list(workers_of_this_process())


def test_a_long_run_gets_a_process_which_changes_no_result(index, videos, monkeypatch):
    class Watching(Progress):
        def skipped(self, problem):
            pytest.fail(problem.reason)

    def connect():
        process = start_process()
        return Connection(lambda *asked: answers.append(process.ask(*asked)) or answers[-1], process.close)

    def until_it_has_answered():
        while sum("query_start" in answer for answer in answers) < 2:
            yield query

    answers, query = [], sorted(videos.iterdir())[1]
    monkeypatch.setattr(engines, "WORTH_A_PROCESS", 1e-3)
    monkeypatch.setattr(engines, "AHEAD", 4)
    monkeypatch.setattr(engines, "start_process", connect)
    results = Index(index.folder, device="cpu", workers=2, progress=Watching()).search_each(until_it_has_answered())
    assert {(match.ref_id, round(match.query_end), len(own)) for own in results for match in own} == {
        (str(query), 3, 1)
    }
