import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vcd_torch.jobs.airings import Link, group_airings


def link(start, end, earlier):
    return Link(start, end, earlier, earlier + end - start)


def rounded(links):
    return [[(round(start), round(end)) for start, end in group] for group in group_airings(links)]


def test_adverts_that_once_ran_together_come_apart():
    assert rounded([link(100, 130, 0), link(200, 210, 100)]) == [
        [(0, 10), (100, 110), (200, 210)],
        [(10, 30), (110, 130)],
    ]


def test_each_lap_of_a_loop_is_an_airing():
    assert rounded([link(10, 40, 0)]) == [[(0, 10), (10, 20), (20, 30), (30, 40)]]


def test_an_airing_that_was_found_in_pieces_is_whole():
    links = [link(100, 120, 0), link(200, 208, 0), link(208, 220, 108), link(300, 305, 0), link(311, 320, 211)]
    assert rounded(links) == [[(0, 20), (100, 120), (200, 220), (300, 320)]]


def test_an_airing_may_be_cut_short():
    assert rounded([link(100, 120, 0), link(200, 217, 100)]) == [[(0, 20), (100, 120), (200, 217)]]


def test_a_moment_that_few_airings_share_is_no_part_of_them():
    links = [link(100, 120, 0), link(200, 220.9, 100), link(300, 320, 0), link(400, 420, 0)]
    assert rounded(links) == [[(start, start + 20) for start in range(0, 500, 100)]]


def test_a_teaser_does_not_break_up_what_it_shows():
    assert rounded([link(100, 130, 0), link(200, 210, 110)]) == [
        [(0, 30), (100, 130)],
        [(10, 20), (110, 120), (200, 210)],
    ]


def test_a_replay_may_be_slow_or_backwards():
    assert rounded([Link(100, 120, 0, 10), Link(200, 210, 120, 100)]) == [[(0, 10), (100, 120), (200, 210)]]


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=4), min_size=2, max_size=12), st.integers(0, 1000))
def test_any_schedule_is_recovered_from_rough_links(breaks, seed):
    random, lengths = np.random.default_rng(seed), [5, 10, 15, 20, 30]
    now, aired, links = 0.0, [], []
    for adverts in [*([advert] for advert in range(5)), *breaks]:
        now += random.uniform(60, 600)
        for advert in adverts:
            aired.append((advert, now, now := now + lengths[advert]))
    # An advert is told from its neighbours only if it is also shown without them.
    for advert in range(5):
        aired.append((advert, now := now + random.uniform(60, 600), now + lengths[advert]))
    for at, (advert, start, end) in enumerate(aired[5:], 5):
        earlier = random.choice([before for other, before, _ in aired[:at] if other == advert])
        if links and links[-1].end == start and links[-1].last == earlier:
            links[-1] = links[-1]._replace(end=end, last=earlier + end - start)
        else:
            links.append(link(start, end, earlier))
    errors = random.uniform(-0.1, 0.1, (len(links), 2))
    groups = group_airings(Link(*(one + np.tile(error, 2))) for one, error in zip(links, errors, strict=True))
    assert len(groups) == 5
    for advert, group in enumerate(groups):
        np.testing.assert_allclose(group, [times for other, *times in aired if other == advert], atol=0.2)
