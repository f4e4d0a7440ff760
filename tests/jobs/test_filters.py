from dataclasses import replace

import numpy as np
import pytest

import vcd_torch
from tests.footage import clip, write_video
from vcd_torch import VcdError
from vcd_torch.jobs.filters import MatchFilter, outside_of
from vcd_torch.results import Match, Region, Segment, Video, summarise


def segment(start, end, ref_start=0.0, **more):
    return Segment(
        score=1, query_start=start, query_end=end, ref_start=ref_start, ref_end=ref_start + end - start, **more
    )


def match(start, end, ref_start, reference="r"):
    shares = {"query_coverage": (end - start) / 20, "ref_coverage": (end - start) / 100}
    return Match(**vars(segment(start, end, ref_start)), query_id="q", ref_id=reference, **shares)


def times(segments):
    return [(one.query_start, one.query_end, one.ref_start, one.ref_end) for one in segments]


def test_ignored_stretches_are_cut_out_on_both_sides():
    ignored = [segment(0.2, 2), segment(5, 6)]
    assert times(outside_of(segment(0, 10, 50), ignored)) == [(2, 5, 52, 55), (6, 10, 56, 60)]
    assert times(outside_of(segment(0, 10, 50, reversed=True), ignored)) == [(2, 5, 55, 58), (6, 10, 50, 54)]


def test_an_ignored_inset_does_not_hide_what_is_around_it():
    assert times(outside_of(segment(0, 10), [segment(0, 10, query_region=Region(0, 0, 0.4, 0.4))])) == [(0, 10, 0, 10)]


def test_a_summary_counts_repeated_seconds_once():
    (pair,) = summarise([match(0, 4, 10), match(10, 14, 12)])
    assert pair[3:] == pytest.approx((2, 8, 6, 0.4, 0.06))


def test_coverage_is_of_the_whole_pair_and_duration_of_each_match():
    matches = [match(0, 4, 10), match(10, 16, 30), match(4, 9, 0, "other")]
    assert MatchFilter(min_coverage=0.5).wanted(matches) == matches[:2]
    assert MatchFilter(min_duration=5).wanted(matches) == matches[1:]
    with pytest.raises(VcdError, match=r"give 0\.5"):
        MatchFilter(min_coverage=50)


def test_swapping_a_match_inverts_it():
    transform = (0.0, -0.5, 0.2, 0.4, 0.0, 0.1, 0.0, 0.0, 1.0)
    one = replace(Match.of_whole(Video("q", 5, 1, 1), Video("r", 10, 1, 1)), speed=2, rotation=90, transform=transform)
    other = one.swapped()
    assert (other.query_id, other.query_end, other.speed, other.rotation) == ("r", 10, 0.5, -90)
    assert np.reshape(other.transform, (3, 3)) @ np.reshape(transform, (3, 3)) == pytest.approx(np.eye(3))


def test_a_search_passes_over_an_ignored_intro(tmp_path):
    intro, body = clip("bigbuckbunny", 160, 90)[:75], clip("bikes", 160, 90)[:100]
    original = write_video(tmp_path / "original.mp4", np.concatenate([intro, body]))
    copy = write_video(tmp_path / "copy.mp4", np.concatenate([intro, body])[:, :, ::-1])
    ignore = write_video(tmp_path / "intro.mp4", intro)
    (found,) = vcd_torch.compare(copy, original, ignore=ignore, workers=0)
    assert (found.query_start, found.ref_start, found.ref_end) == pytest.approx((3, 3, 7), abs=0.15)
    (tmp_path / "broken.mp4").touch()
    with pytest.raises(VcdError, match="to be ignored"):
        vcd_torch.compare(copy, original, ignore=[ignore, tmp_path / "broken.mp4"], workers=0)
