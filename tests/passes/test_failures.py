import pytest

import vcd_torch
from tests.footage import RATE, clip
from vcd_torch.passes.reader import Reader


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
    def open_or_fail(self, source, views):
        if source.id == "a":
            raise error
        return usual(self, source, views)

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
