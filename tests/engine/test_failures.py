import threading
from itertools import count

import pytest
import torch

import vcd_torch
from tests.footage import RATE, clip
from vcd_torch.engine import pool
from vcd_torch.engine.reader import Reader


@pytest.fixture(scope="module")
def videos():
    return {name: vcd_torch.Frames(clip("bikes", 160, 90)[at:][:75], RATE) for name, at in {"a": 0, "b": 100}.items()}


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (IndexError("index 7\nand more"), "an unexpected error (IndexError: index 7)"),
        (MemoryError(), "out of memory; try fewer workers"),
    ],
)
def test_an_unexpected_error_costs_one_video(videos, monkeypatch, error, reason):
    def open_or_fail(self, source, *how):
        if source.id == "a":
            raise error
        return usual(self, source, *how)

    usual, index = Reader.open, vcd_torch.Index(workers=0)
    monkeypatch.setattr(Reader, "open", open_or_fail)
    added, matches = index.add(videos), index.search(videos)
    assert (added.added, [match.query_id for match in matches]) == (["b"], ["b"])
    assert [(problem.path, problem.reason) for problem in added.skipped + matches.skipped] == [("a", reason)] * 2


def test_an_error_in_the_callers_progress_ends_the_job(videos):
    class Cancelling(vcd_torch.Progress):
        def advanced(self, seconds):
            raise TimeoutError("enough")

    with pytest.raises(TimeoutError, match="enough"):
        vcd_torch.Index(workers=0, progress=Cancelling()).add(videos)


def test_a_thread_that_hangs_costs_one_video(videos, monkeypatch):
    usual, released = Reader.open, threading.Event()
    monkeypatch.setattr(pool, "HUNG_SECONDS", 3)
    monkeypatch.setattr(Reader, "open", lambda *given: released.wait() if given[1].id == "a" else usual(*given))
    added = vcd_torch.Index(workers=0).add(videos)
    released.set()
    assert (added.added, [problem.reason for problem in added.skipped]) == (["b"], ["its worker hung for 3 s"])


def test_threads_retire_until_a_video_has_the_memory_that_it_needs(videos, monkeypatch):
    def open_if_there_is_room(*given):
        if next(tries) < failures:
            raise torch.OutOfMemoryError
        return usual(*given)

    usual, tries, failures = Reader.open, count(), 2
    monkeypatch.setattr(Reader, "open", open_if_there_is_room)
    assert vcd_torch.Index(workers=3).add(videos).added == ["a", "b"]
    failures = 1000
    with pytest.raises(vcd_torch.VcdError, match="the GPU ran out of memory"):
        vcd_torch.Index(workers=3).add(videos)
