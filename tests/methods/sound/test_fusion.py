from dataclasses import replace

from pytest import approx

from vcd_torch.methods.sound.fusion import fuse
from vcd_torch.results import Segment


def picture(start, end, ref_start, **more):
    ends = {"query_start": start, "query_end": end, "ref_start": ref_start, "ref_end": ref_start + end - start}
    return Segment(score=0.9, **ends | more)


def sound(*ends, **more):
    return picture(*ends, signal="sound", **more)


def fused(pictures, sounds):
    found = fuse([(0, one) for one in pictures], [(0, one) for one in sounds])
    return sorted((one.query_start, one.query_end, round(one.ref_start, 3), one.signal) for _, one in found)


def test_each_signal_bridges_the_gaps_of_the_other():
    pictures, sounds = [picture(0, 10, 50), picture(20, 40, 70)], [sound(5, 25, 55), sound(35, 50, 85)]
    assert fused(pictures, sounds) == [(0, 50, 50, "both")]


def test_both_have_the_picture_s_placement_the_sound_s_pitch_and_a_higher_score():
    ((_, both),) = fuse([(0, picture(0, 10, 50, mirrored=True))], [(0, sound(0.1, 10.2, 50.1, pitch=2.0))])
    assert (both.mirrored, both.pitch, both.score, both.query_end) == (True, 2.0, approx(0.99), 10)


def test_frames_that_are_held_for_a_second_take_the_sound_s_clock():
    assert fused([picture(0, 10, 49.2)], [sound(0, 10, 50)]) == [(0, 10, 50, "both")]


def test_sound_from_another_moment_or_reference_is_a_match_of_its_own():
    assert fused([picture(0, 10, 50)], [sound(0, 10, 53)]) == [(0, 10, 50, "picture"), (0, 10, 53, "sound")]
    assert len(fuse([(0, picture(0, 10, 50))], [(1, sound(0, 10, 50))])) == 2
    assert len(fused([picture(0, 10, 50, reversed=True)], [sound(4.9, 5.6, 54.9)])) == 2


def test_a_talk_that_is_cut_under_one_slide_gives_a_match_for_each_part():
    slide = replace(picture(0, 20, 100, timing_determined=False), ref_end=200)
    assert fused([slide], [sound(0, 8, 110), sound(8, 20, 150)]) == [(0, 8, 110, "both"), (8, 20, 150, "both")]
