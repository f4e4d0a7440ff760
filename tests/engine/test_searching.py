"""Batches, results as they come, and searches that go on after an interruption."""

import gc
import shutil
import subprocess
import sys
import weakref
from itertools import count, islice

import pytest

from tests.footage import RATE, clip, write_video
from vcd_torch import Frames, Index, Progress, VcdError
from vcd_torch.cli import main
from vcd_torch.cli.terminal import TerminalProgress
from vcd_torch.engine.pool import GATHERED
from vcd_torch.engine.reader import Reader
from vcd_torch.methods.geometric.method import Geometric
from vcd_torch.video.decoding.process import DecodingProcess


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return [str(write_video(folder / f"{at}.mp4", clip("bikes", 160, 90)[60 * at :][:60])) for at in range(4)]


@pytest.fixture(scope="module")
def index(files, tmp_path_factory):
    (index := Index(tmp_path_factory.mktemp("index"), device="cpu", workers=1)).add(files)
    return index


@pytest.fixture
def batches(monkeypatch):
    """Lists the sizes of the batches of a method that reads all before it answers, and fails on a query of 1 s."""

    def search_many(method, queries, library):
        read = [list(pieces) for pieces in queries]
        sizes.append(len(read))
        if any(pieces == ["1 s"] for pieces in read):
            raise IndexError("too short")
        return [found for pieces in read for found in (usual(method, [pieces], library) if pieces else [[]])]

    def prepare_query(method, chunks):
        return iter(["1 s"]) if (chunks := list(chunks))[-1].end == 1 else prepare(method, chunks)

    sizes, usual, prepare = [], Geometric.search_many, Geometric.prepare_query
    monkeypatch.setattr(Geometric, "search_many", search_many)
    monkeypatch.setattr(Geometric, "prepare_query", prepare_query)
    return sizes


@pytest.fixture
def opened(monkeypatch):
    ids, usual = [], Reader.open
    monkeypatch.setattr(Reader, "open", lambda *given: ids.append(given[1].id) or usual(*given))
    return ids


def pairs(matches):
    return [(match.query_id, match.ref_id) for match in matches]


def test_files_share_a_batch_and_an_unreadable_one_costs_no_other(index, files, batches, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("no video")
    matches = index.search([*files[:2], broken, *files[2:]])
    assert (batches, pairs(matches)) == ([5], list(zip(files, files, strict=True)))
    assert [problem.path for problem in matches.skipped] == [str(broken)]


def test_a_batch_that_fails_is_searched_file_by_file(index, files, batches, tmp_path):
    short = write_video(tmp_path / "short.mp4", clip("bikes", 160, 90)[:RATE])
    matches = index.search([files[0], short, files[1]])
    assert (batches, pairs(matches)) == ([3, 1, 1, 1], [(files[0], files[0]), (files[1], files[1])])
    assert [problem.reason for problem in matches.skipped] == ["an unexpected error (IndexError: too short)"]


def test_threads_share_batches_as_on_a_gpu_and_a_bad_file_costs_no_other(index, files, batches, tmp_path, monkeypatch):
    monkeypatch.setitem(GATHERED, "cpu", 4)
    queries = [shutil.copy(files[at % 4], tmp_path / f"{at:02}.mp4") for at in range(10)]
    shared, expected = Index(index.folder, workers=2), [(str(query), files[at % 4]) for at, query in enumerate(queries)]
    assert pairs(shared.search(queries)) == expected
    assert sum(batches) == 10 and next(filter(None, batches)) >= 4

    (broken := tmp_path / "broken.mp4").write_text("no video")
    short = write_video(tmp_path / "short.mp4", clip("bikes", 160, 90)[:RATE])
    long = Frames(clip("bikes", 160, 90)[:140] // 255, 1)
    matches = shared.search([queries[0], short, broken, long, *queries[1:4]])
    assert pairs(matches) == expected[:4] and len(matches.videos) == 4 + 5
    assert sorted(problem.path for problem in matches.skipped) == [str(broken), str(short)]


def test_a_warm_search_starts_no_decoder(index, files, monkeypatch):
    index.search(files[0])
    monkeypatch.delattr(DecodingProcess, "__init__")
    assert pairs(index.search(files[1])) == [(files[1], files[1])]
    monkeypatch.undo()
    index.close()
    assert index.search(files[1])


def test_results_come_one_by_one_and_say_what_was_skipped(index, files, tmp_path):
    (broken := tmp_path / "broken.mp4").write_text("no video")
    results = list(index.search_each([broken, *files[:2]]))
    assert [(pairs(own), len(own.skipped)) for own in results] == [([], 1), *(([(f, f)], 0) for f in files[:2])]


def test_an_endless_stream_of_queries_is_not_kept(index):
    def endless():
        for _ in count():
            alive.append(weakref.ref(pixels := clip("bikes", 32, 18)[:5].copy()))
            yield Frames(pixels, RATE)

    alive, results = [], index.search_each(endless())
    assert len(list(islice(results, 100))) == 100
    gc.collect()
    assert len(alive) < 140 and sum(pixels() is not None for pixels in alive) < 70
    results.close()


def interrupt_after(files, kind, monkeypatch):
    left = iter(range(files - 1))

    def finished_file(_):
        if next(left, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(kind, "finished_file", finished_file)


def test_a_search_goes_on_from_its_checkpoint(index, files, tmp_path, opened):
    queries, checkpoint = [shutil.copy(file, tmp_path) for file in files], tmp_path / "checkpoint"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(3, Progress, patch)
        index.search(queries, checkpoint=checkpoint)
    shutil.copy(files[2], queries[1])
    with checkpoint.open("a") as file:
        file.write('["a torn line')
    opened.clear()
    resumed = index.search(queries, checkpoint=checkpoint)
    assert opened == [queries[1], queries[3]]
    assert pairs(resumed) == list(zip(queries, [files[0], files[2], files[2], files[3]], strict=True))
    opened.clear()
    assert index.search(queries, checkpoint=checkpoint) == resumed and not opened


def test_a_checkpoint_of_another_index_is_not_used_and_other_files_are_not_replaced(index, files, tmp_path):
    index.search(files[:2], checkpoint=(checkpoint := tmp_path / "checkpoint"))
    (other := Index(workers=0)).add(files[1])
    assert pairs(other.search(files[:2], checkpoint=checkpoint)) == [(files[1], files[1])]
    with pytest.raises(VcdError, match="is not the checkpoint of a search"):
        index.search(files[0], checkpoint=files[1])


@pytest.mark.parametrize("output", [[], ["--output", "found.csv"]])
def test_the_same_command_goes_on_and_then_leaves_nothing_behind(index, files, tmp_path, opened, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["vcd", "search", *files, "-i", str(index.folder), "--workers", "1", *output])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="130"):
        interrupt_after(3, TerminalProgress, patch)
        main()
    opened.clear()
    with pytest.raises(SystemExit, match="0"):
        main()
    assert opened == files[3:] and not list(tmp_path.rglob("*.checkpoint"))
    assert not output or (tmp_path / "found.csv").read_text().count("\n") == 5


def test_a_program_may_end_in_the_middle_of_its_results(index, files):
    program = "import sys, vcd_torch as v; results = v.Index(sys.argv[1]).search_each(sys.argv[2:]); next(results)"
    done = subprocess.run([sys.executable, "-c", program, index.folder, *files], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
