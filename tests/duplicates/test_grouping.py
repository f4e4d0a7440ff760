from itertools import permutations

import torch
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.duplicates.differences import local_range
from vcd_torch.duplicates.grouping import form_groups, next_pairs
from vcd_torch.duplicates.pairs import Couple, Lead
from vcd_torch.duplicates.verdict import Side, Verdict, why_keep
from vcd_torch.results import Match, Video


def side(name, **changes):
    plain = Side(Video(name, 100.0, 640, 360), 0.0, False, 0.0, 0.0, 0.0, 1.0, 1.0, True, 30.0, 100.0)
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
    damaged = side("b", detail=1.2)
    lesser = {
        "sound": side("b", has_sound=False, detail=3.0),
        "damaged": damaged._replace(video=damaged.video._replace(damage="cut short")),
        "faster": side("b", shared_seconds=50.0, detail=1.1),
        "frame rate": side("b", frame_rate=15.0, detail=1.1),
    }
    for word, other in lesser.items():
        assert word in why_keep(side("a"), other)
        assert why_keep(other, side("a")) is None
    assert why_keep(side("longer", extra_seconds=5.0, has_sound=False), side("b")) is None


def test_of_two_equal_files_exactly_one_is_kept():
    assert sum(why_keep(*pair) is not None for pair in permutations([side("a"), side("b")])) == 1


def test_the_local_range_equals_plain_pooling(device):
    pictures = torch.rand(2, 3, 9, 14, generator=torch.Generator().manual_seed(0)).to(device)
    plain = torch.nn.functional.max_pool2d(pictures, 5, 1, 2) + torch.nn.functional.max_pool2d(-pictures, 5, 1, 2)
    assert torch.equal(local_range(pictures), plain)
