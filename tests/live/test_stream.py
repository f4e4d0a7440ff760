"""The choice of looks and the keeping of copies, with a search that knows the answer."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch import Match
from vcd_torch.live.looks import Step
from vcd_torch.live.stream import Stream
from vcd_torch.video.frames import Chunk
from vcd_torch.video.steps import STEP_SECONDS


def steps(seconds):
    starts = np.arange(0, seconds, STEP_SECONDS).tolist()
    return [Step(Chunk({}, start, start + STEP_SECONDS, 16, 9), 0.0) for start in starts]


def knowing(airings, looks):
    """Each airing shows the reference from its start."""

    def look(own, _=None):
        looks.append(len(own))
        seen = ((start, max(start, own[0].chunk.start), min(end, own[-1].chunk.end)) for start, end in airings)
        names = {"query_id": "news", "ref_id": "film", "score": 1.0, "query_coverage": 0.0, "ref_coverage": 0.0}
        return [
            Match(**names, query_start=low, query_end=high, ref_start=low - start, ref_end=high - start)
            for start, low, high in seen
            if high - low >= 1
        ]

    return look


@given(st.lists(st.tuples(st.floats(0, 30), st.floats(3, 400)), min_size=1, max_size=5), st.sampled_from([1, 2, 7, 64]))
def test_each_airing_begins_and_ends_once_however_long_it_is(pauses_and_lengths, at_once):
    airings, looks = np.cumsum(pauses_and_lengths).reshape(-1, 2).tolist(), []
    stream, coming = Stream("news", knowing(airings, looks), count(1), 0), steps(airings[-1][1] + 40)
    events = [event for at in range(0, len(coming), at_once) for event in stream.advance(coming[at : at + at_once])]
    starts, ends = ([event for event in events if event.event == kind] for kind in ("start", "end"))
    assert sorted(event.copy for event in starts) == sorted(event.copy for event in ends)
    found = sorted((event.match.query_start, event.match.query_end) for event in ends if event.confirmed)
    np.testing.assert_allclose(found, airings, atol=0.01)
    assert len(ends) == len(airings)
    assert max(looks) * STEP_SECONDS < 70  # so memory is bounded
    if at_once == 1:
        assert all(event.stream_time < event.match.query_start + 3 for event in starts)


def test_a_glimpse_that_does_not_hold_is_taken_back():
    glimpse = knowing([(10, 12)], [])
    stream = Stream("news", lambda own, is_glimpse: glimpse(own) if is_glimpse else [], count(1), 0)
    start, end = (event for step in steps(20) for event in stream.advance([step]))
    assert (start.event, end.event, end.confirmed) == ("start", "end", False)


@pytest.mark.parametrize(("silence", "expected"), [(0, ["lost"]), (60, ["lost", "end"])])
def test_a_copy_ends_only_once_its_stream_has_been_lost_for_long(monkeypatch, silence, expected):
    stream = Stream("news", knowing([(2, 100)], []), count(1), 0)
    assert [event.event for event in stream.advance(steps(10))] == ["start"]
    monkeypatch.setattr("time.time", lambda: silence)
    assert [event.event for _ in range(2) for event in stream.lose("it broke")] == expected
