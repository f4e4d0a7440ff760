import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import RATE, clip
from vcd_torch import Frames, Index, VcdError, Watcher
from vcd_torch.video.frames import View
from vcd_torch.video.steps import Stepper


def pushed(watcher, frames, at_once=10, **how):
    parts = (Frames(frames[at : at + at_once], RATE) for at in range(0, len(frames), at_once))
    return [event for part in parts for event in watcher.push(part, **how)]


def times(match):
    return match.query_start, match.query_end, match.ref_start, match.ref_end


def kinds(events):
    return [event.event for event in events]


@pytest.fixture
def watcher(library):
    with Watcher(library) as own:
        yield own


@pytest.mark.parametrize("at_once", [1, 1000])
def test_a_copy_begins_and_ends_as_in_the_recording(watcher, library, bikes, other, at_once):
    frames = np.concatenate([other[:110], bikes[50:200], other])
    start, end = pushed(watcher, frames, at_once)
    (match,) = library.search(Frames(frames, RATE))
    assert (start.event, end.event, start.copy, end.confirmed) == ("start", "end", end.copy, True)
    assert times(end.match) == pytest.approx(times(match), abs=0.3)
    assert at_once > 1 or start.stream_time < match.query_start + 3
    assert watcher.end() == []


def test_airings_back_to_back_are_two_copies(watcher, bikes):
    events = pushed(watcher, np.concatenate([bikes[:125]] * 2), 20) + watcher.end()
    assert sorted(kinds(events)) == ["end", "end", "start", "start"]
    ends = sorted(times(event.match) for event in events if event.event == "end")
    np.testing.assert_allclose(ends, [(0, 5, 0, 5), (5, 10, 0, 5)], atol=0.3)


def test_a_copy_lasts_through_a_gap_and_a_change_of_shape(watcher, bikes):
    events = pushed(watcher, bikes[:75], 25) + watcher.push(Frames(bikes[125:175], RATE), missed=2)
    events += pushed(watcher, clip("bikes", 192, 144)[175:], 25) + watcher.end()
    assert kinds(events) == ["start", "gap", "gap", "end"]
    np.testing.assert_allclose([event.missed for event in events[1:3]], [(3, 5), (7, 7)])
    assert "192x144" in events[2].reason
    assert times(events[-1].match) == pytest.approx((0, 10, 0, 10), abs=0.3)


def test_it_sees_videos_that_another_writer_adds(tmp_path, bikes, other):
    Index(tmp_path).add({"other": Frames(other, RATE)})
    with Watcher(Index(tmp_path), min_duration=3) as watcher:
        assert pushed(watcher, bikes[:100], 100) == []
        Index(tmp_path).add({"bikes": Frames(bikes, RATE)})
        assert pushed(watcher, bikes[:60], 60, stream="too short") + watcher.end("too short") == []
        assert [event.match.ref_id for event in pushed(watcher, bikes[100:], 150)] == ["bikes"]


def test_mistakes_are_named(library, bikes, tmp_path):
    with Watcher(library) as watcher:
        with pytest.raises(VcdError, match="no frame rate"):
            watcher.push(bikes)
        with pytest.raises(VcdError, match="no frames have been pushed"):
            watcher.end("unknown")
        for source in ((tmp_path / "video.ts").as_uri(), "video.mp4", "concat:a|b", "hls+file://list.m3u8"):
            with pytest.raises(VcdError, match="a stream is"):
                watcher.follow(source)
    with pytest.raises(VcdError, match="closed"):
        watcher.push(Frames(bikes, RATE))


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=40))
def test_steps_show_what_is_on_screen_at_each_tick(milliseconds):
    stepper, steps, ends = Stepper({"view": View(15, 1)}), [], np.cumsum(milliseconds) / 1000
    for number, length in enumerate(milliseconds):
        steps += stepper.show(lambda _, number=number: number, 16, 9, length / 1000)
    steps += stepper.skip()
    shown = [number for step in steps for number in step.frames["view"]]
    assert all(len(step.frames["view"]) == 12 for step in steps[:-1])
    assert abs(len(shown) - 15 * ends[-1]) <= 1
    for tick, number in enumerate(shown):
        assert ends[number] - milliseconds[number] / 1000 - 0.003 <= tick / 15 <= ends[number]
