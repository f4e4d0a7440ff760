from dataclasses import replace
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import clip
from vcd_torch.duplicates.alignment import warped
from vcd_torch.duplicates.choices import Choices
from vcd_torch.duplicates.differences import additions, additions_of_both, local_range
from vcd_torch.duplicates.findings import _add_relations, _relate
from vcd_torch.duplicates.grouping import Decisions, Grouping
from vcd_torch.duplicates.pairs import Pair, Pairs
from vcd_torch.duplicates.scenes import stay_alike
from vcd_torch.duplicates.verdict import Detail, Extra, Side, Verdict
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.results import Duplicates, Match, Segment, Video


def side(name, width=640, modified_ns=0, damage=None, **measures):
    return Side(Video(name, 100.0, width, width // 2, modified_ns=modified_ns, damage=damage), **measures)


def decide(sides, links=None, inspect=None):
    """The decisions, and how many inspections they took."""
    sides = {one.video.id: one for one in sides}
    links = links or [(min(sides), name) for name in sides if name != min(sides)]
    grouping = Grouping(
        {name: one.video for name, one in sides.items()}, map(Pair, links), lambda _: False, Choices(), ()
    )
    inspect, verdicts = inspect or (lambda one, other: Verdict(sides[one], sides[other], [])), {}
    while (decisions := grouping.decide(verdicts)).missing:
        verdicts |= {Pair(pair): inspect(*pair) for pair in decisions.missing}
    return decisions, len(verdicts)


def some_tree(names, chance):
    return [(name, chance.choice(names[:at])) for at, name in enumerate(names) if at]


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(97, 100), st.sets(st.sampled_from("xy"))), min_size=2, max_size=12
    ),
    st.randoms(),
)
def test_a_file_is_removable_only_for_a_kept_one_that_has_all_of_it(stretches, chance):
    """Each video is a stretch of one film, with some tracks."""
    files = {f"v{at}": stretch for at, stretch in enumerate(stretches)}

    def own(name, partner):
        (start, end, tracks), (other_start, other_end, others) = files[name], files[partner]
        extras = tuple(Extra(track, ("tracks",)) for track in tracks - others)
        return side(name, extra_seconds=max(0, other_start - start) + max(0, end - other_end), extras=extras)

    links = some_tree(list(files), chance)
    decisions, _ = decide(map(side, files), links, lambda a, b: Verdict(own(a, b), own(b, a), []))
    for name, (keeper, _) in decisions.removable.items():
        assert keeper not in decisions.removable and name not in decisions.versions
        assert (own(name, keeper).extra_seconds, own(name, keeper).extras) == (0, ())
    if all(stretch == stretches[0] for stretch in stretches):
        assert len(decisions.removable) == len(files) - 1


@given(st.lists(st.floats(1, 1.2), min_size=2, max_size=15), st.randoms())
def test_slight_preferences_cannot_run_in_a_circle(details, chance):
    """Each file is older than all sharper ones, and its neighbours in the order are too alike to tell apart."""
    sides = [side(f"v{at}", modified_ns=round(1e6 * one), detail=Detail(one, one)) for at, one in enumerate(details)]
    names = [one.video.id for one in sides]
    outcomes = [decide(sides, some_tree(chance.sample(names, len(names)), chance)) for _ in range(2)]
    (keeper,) = {keeper for decisions, _ in outcomes for keeper, _ in decisions.removable.values()}
    assert details[names.index(keeper)] > max(details) / 1.06
    assert all(len(decisions.removable) == len(sides) - 1 and count < 4 * len(sides) for decisions, count in outcomes)


def test_the_inspections_of_many_dubs_grow_with_their_number():
    dubs = [side(f"v{at}", extras=(Extra("sound", ("sound",)),)) for at in range(100)]
    decisions, count = decide(dubs)
    assert (decisions.removable, len(decisions.versions), count < 900) == ({}, 99, True)


def test_what_only_one_file_has_decides_before_a_little_sharpness():
    sharper = Detail(1.1, 1.1)
    pairs = {
        "lacks sound": (side("b", extras=(Extra("sound", ("sound",)),)), side("a", detail=sharper)),
        "damaged": (side("b"), side("a", damage="cut short", detail=sharper)),
        "fewer frames": (side("b", frames=30, new_frames=30), side("a", frames=15, new_frames=15, detail=sharper)),
    }
    for reason, pair in pairs.items():
        assert decide(pair)[0].removable == {"a": ("b", reason)}


def test_of_two_files_that_show_the_same_the_one_that_holds_a_still_longer_is_kept():
    longer = Side(Video("b", 100.5, 640, 320, modified_ns=9))
    assert decide([side("a"), longer])[0].removable == {"a": ("b", "0.5 s shorter")}


def test_a_smaller_file_with_slightly_more_detail_is_kept_only_if_it_came_first():
    for made, going in ((4, "large"), (6, "small")):
        small = side("small", modified_ns=made, detail=Detail(1.2, 1.2))
        assert list(decide([side("large", 1280, modified_ns=5), small])[0].removable) == [going]


def test_the_local_range_equals_plain_pooling(device):
    pictures = torch.rand(2, 3, 9, 14, generator=torch.Generator().manual_seed(0)).to(device)
    plain = torch.nn.functional.max_pool2d(pictures, 5, 1, 2) + torch.nn.functional.max_pool2d(-pictures, 5, 1, 2)
    assert torch.equal(local_range(pictures), plain)


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, -1, 0), (0, -1, 1, 0), (0, 1, 1, 0)])
def test_a_mirrored_or_turned_frame_is_warped_as_by_sampling(matrix):
    exact = torch.eye(3)
    exact[:2, :2] = torch.tensor(matrix).view(2, 2)
    planes, shape = torch.rand(2, 6, 9, generator=torch.Generator().manual_seed(0)), (9, 6) if matrix[1] else (6, 9)
    assert torch.allclose(warped(planes, exact, shape), warped(planes, exact + 1e-6, shape), atol=1e-3)


def test_the_quick_look_passes_over_no_addition():
    frames = torch.tensor(clip("bikes", 192, 108)[:60:4]).permute(0, 3, 1, 2).float()
    others, shown = frames.clone(), torch.ones(108, 192, dtype=torch.bool)
    for at, (size, step) in enumerate(product((2, 3, 12), (0, 15, 30, 60, 120))):
        others[at, at % 3, 50 : 50 + size, 9 * at : 9 * at + size] += step
    pair, motion = (frames, others.clamp_(0, 255)), torch.zeros_like(frames[:, :1])
    quick, slow = (
        additions_of_both(*pair, motion, shown),
        [additions(*own, motion, shown) for own in (pair, pair[::-1])],
    )
    assert all(map(torch.equal, quick, slow)) and 5 <= slow[1].flatten(1).any(1).sum() <= 12


def test_thumbnails_rule_out_a_guess_at_another_video():
    def thumbnails(name):
        return shrink(torch.tensor(clip(name, 192, 108)[:96:12, ..., 1]), (18, 32))

    ours = thumbnails("carphone_pristine")
    guess = Segment(score=0.5, query_start=0, query_end=4, ref_start=0, ref_end=4)
    assert stay_alike(ours, 0.8 * ours + 20, guess) and not stay_alike(ours, thumbnails("bikes"), guess)


@pytest.mark.parametrize(
    ("score", "correlation", "kind"), [(0.8, 0.2, None), (0.8, 0.7, "derived"), (1, 0.2, "derived")]
)
def test_work_is_called_derived_only_if_the_search_or_the_detail_is_sure(score, correlation, kind):
    one, other = Video("a", 3, 320, 180), Video("b", 3, 320, 180)
    matches = [replace(Match.of_whole(one, other), score=score)]
    verdict = Verdict(Side(other, added_seconds=3), Side(one, added_seconds=3), matches, correlation=correlation)
    assert (_relate(matches, verdict) or [None])[0] == kind


@pytest.mark.parametrize(("correlation", "derived"), [(0.9, 1), (0.2, 0)])
def test_the_doubt_of_an_inspection_holds_for_a_copy_that_had_none(correlation, derived):
    one, other, copy = videos = [Video(name, 3.0, 320, 180) for name in ("one", "other", "copy")]
    pairs, result = Pairs(), Duplicates(videos={video.id: video for video in videos})
    matches = [replace(Match.of_whole(video, other), score=0.8) for video in (one, copy)]
    pairs.add(matches, matches, [])
    sides = (Side(video, added_seconds=3) for video in (other, one))
    pairs.verdicts[Pair(("one", "other"))] = Verdict(*sides, matches[:1], correlation=correlation)
    decisions = Decisions(removable={copy.id: (one.id, "the same")})
    pairs.drop_other_moments(decisions.head)
    _add_relations(result, pairs, decisions, (), every_pair=False)
    assert (len(result.derived), len(result.shared)) == (derived, 1 - derived)


def test_a_copy_that_had_no_inspection_claims_no_more_than_one_that_had():
    one, other, copy = videos = [Video(name, 5.0, 320, 180) for name in ("one", "other", "copy")]
    pairs, result = Pairs(), Duplicates(videos={video.id: video for video in videos})
    matches = [Match.of_whole(video, other) for video in (one, copy)]
    pairs.add(matches, matches, [])
    pairs.verdicts[Pair(("one", "other"))] = Verdict(*(Side(video, 3) for video in (other, one)), matches[:1])
    _add_relations(result, pairs, Decisions(removable={copy.id: (one.id, "the same")}), (), every_pair=False)
    assert (result.derived, len(result.shared)) == ([], 1)


@pytest.mark.parametrize(("score", "kind"), [(0.7, None), (0.99, "derived")])
def test_an_inset_of_a_part_is_derived_work_only_if_the_search_is_sure(score, kind):
    host, source = Video("host", 4, 320, 180), Video("source", 4, 320, 180)
    part = {"query_end": 1, "ref_end": 1, "query_coverage": 0.25, "ref_coverage": 0.25}
    matches = [replace(Match.of_whole(host, source), score=score, **part)]
    verdict = Verdict(Side(source, 3), Side(host, 3, extra_frame=True, seams=1, area=0.2), matches)
    assert (_relate(matches, verdict) or [None])[0] == kind
