from itertools import permutations

import torch
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.duplicates.detail import Detail
from vcd_torch.duplicates.differences import local_range
from vcd_torch.duplicates.grouping import form_groups, next_pairs
from vcd_torch.duplicates.pairs import Couple, Lead
from vcd_torch.duplicates.verdict import Side, Verdict, why_keep
from vcd_torch.results import Match, Video
from vcd_torch.video.frames import Traits


def side(name, **changes):
    plain = Side(Video(name, 100.0, 640, 360), 0.0, False, 0.0, 0.0, 0.0, Detail(), 1.0, Traits(True, 30.0), 100.0)
    return plain._replace(**changes)


def verdict_on(spans, one, other):
    """Each video is a stretch of one film."""

    def own(name, partner):
        (start, end), (other_start, other_end) = spans[name], spans[partner]
        return side(name, extra_seconds=max(0, other_start - start) + max(0, end - other_end))

    return Verdict(own(one, other), own(other, one), [], True)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(97, 100)), min_size=2, max_size=12), st.randoms())
def test_a_file_is_removable_only_for_a_kept_one_that_covers_it(stretches, chance):
    spans = {f"v{at}": span for at, span in enumerate(stretches)}
    names = list(spans)
    links = [(name, chance.choice(names[:at])) for at, name in enumerate(names) if at]
    leads = {Couple(link): Lead([Match.of_whole(*(side(name).video for name in link))], []) for link in links}
    verdicts, groups = {}, []
    while pairs := next_pairs(leads, verdicts, groups):
        while pairs:
            verdicts |= {Couple(pair): verdict_on(spans, *pair) for pair in pairs}
            groups, pairs = form_groups(verdicts, why_keep)

    members = [name for group in groups for name in (group.keep, *group.duplicates)]
    assert len(members) == len(set(members))
    for group in groups:
        (start, end), copies = spans[group.keep], [spans[name] for name in group.duplicates]
        assert all(start <= low and high <= end for low, high in copies)
    if len(set(stretches)) == 1:
        assert [len(group.duplicates) for group in groups] == [len(names) - 1]


def test_what_only_one_file_has_decides_before_its_sharpness():
    damaged = side("b", detail=Detail(1.2, 1.2))
    lesser = {
        "sound": side("b", traits=Traits(False, 30.0), detail=Detail(1.3, 1.3)),
        "damaged": damaged._replace(video=damaged.video._replace(damage="cut short")),
        "faster": side("b", shared_seconds=50.0, detail=Detail(1.1, 1.1)),
        "frame rate": side("b", traits=Traits(True, 15.0), detail=Detail(1.1, 1.1)),
    }
    for word, other in lesser.items():
        assert word in why_keep(side("a"), other)
        assert why_keep(other, side("a")) is None
    assert why_keep(side("longer", extra_seconds=5.0, traits=Traits(False, 30.0)), side("b")) is None


def test_neither_file_can_go_if_each_has_something_that_the_other_lacks():
    silent_but_sharp = side("b", traits=Traits(False, 30.0), detail=Detail(3.0, 3.0))
    assert [why_keep(*pair) for pair in permutations([side("a"), silent_but_sharp])] == [None, None]


def test_of_two_equal_files_exactly_one_is_kept():
    assert sum(why_keep(*pair) is not None for pair in permutations([side("a"), side("b")])) == 1


def test_the_local_range_equals_plain_pooling(device):
    pictures = torch.rand(2, 3, 9, 14, generator=torch.Generator().manual_seed(0)).to(device)
    plain = torch.nn.functional.max_pool2d(pictures, 5, 1, 2) + torch.nn.functional.max_pool2d(-pictures, 5, 1, 2)
    assert torch.equal(local_range(pictures), plain)


def test_a_smaller_file_with_slightly_more_detail_is_kept_only_if_it_came_first():
    large = side("large", video=Video("large", 100.0, 1280, 720, modified_ns=5))
    for made, small_is_kept in ((4, True), (6, False)):
        small = side("small", video=Video("small", 100.0, 640, 360, modified_ns=made), detail=Detail(1.2, 1.2))
        assert (bool(why_keep(small, large)), bool(why_keep(large, small))) == (small_is_kept, not small_is_kept)
