import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import clip
from vcd_torch.methods.geometric import keys
from vcd_torch.methods.geometric.comparison import Comparison, Pair
from vcd_torch.methods.geometric.copies import Copy, settle_copies
from vcd_torch.methods.geometric.judging import score
from vcd_torch.methods.geometric.lines import Run
from vcd_torch.methods.geometric.registration import register
from vcd_torch.methods.geometric.shortlist import Shortlist
from vcd_torch.methods.geometric.thumbnails import shrink
from vcd_torch.methods.geometric.warps import Warp, orientation, regions
from vcd_torch.results import Region

codes = st.integers(0, 2**32 - 1)


@given(codes, codes)
def test_the_code_distance_counts_differing_signs_only(one, other):
    shift = keys.CELL_SHIFT - 32
    packed = torch.tensor(
        [[999 << keys.CELL_SHIFT | one << shift | 5], [999 << keys.CELL_SHIFT | other << shift | 900]]
    )
    assert keys.code_distance(*packed) == (one ^ other).bit_count()


@given(st.booleans(), st.integers(0, 7), st.floats(-7, 7))
def test_a_shape_survives_packing(dark, level, angle):
    unpacked = keys.unpack_shape(77 << keys.CELL_SHIFT | keys.pack_shape(*map(torch.tensor, (dark, level, angle))))
    assert (unpacked[0], unpacked[1]) == (dark, level)
    assert math.cos(unpacked[2] - angle) > 0.998


def test_probes_are_the_nearest_cells(device):
    generator = torch.Generator().manual_seed(0)
    descriptors, words = (torch.randn(*shape, generator=generator).to(device) for shape in ((50, 128), (2, 20, 16)))
    codebook = {"mean": descriptors.new_zeros(128), "projection": torch.eye(128, 32, device=device), "words": words}
    cells = [(low | high << 10, torch.cat([words[0, low], words[1, high]])) for low in range(20) for high in range(20)]
    nearest = torch.cdist(descriptors[:, :32], torch.stack([centre for _, centre in cells])).argsort(1)[:, :3]
    found = keys.encode(descriptors, codebook, 3) >> keys.CELL_SHIFT
    assert found.tolist() == [[cells[at][0] for at in row] for row in nearest.tolist()]


@pytest.fixture
def pair(device):
    pictures = torch.tensor(clip("bigbuckbunny", 128, 72)[:100, :, :, 1], device=device)
    return Pair(pictures, shrink(pictures[::8], (18, 32)).round().byte().cpu())


def test_readings_equal_plain_differences(pair, device):
    comparison = Comparison(pair, range(100), range(13), Warp(torch.eye(3, device=device)[None]))
    rows, columns = torch.tensor([[3, 20, 41, 90], [5, 6, 7, 8]], device=device)
    readings = comparison.read(rows[None].float(), columns[None], exact=True)
    query, reference = comparison.query[rows].diff(dim=0), comparison.reference[columns].diff(dim=0)
    expected = torch.stack([query * reference, query * query, reference * reference]).sum(2)
    found = torch.cat([readings.shared_change, readings.query_change, readings.ref_change])[:, 1:]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_registration_finds_the_warp_and_the_line(pair, device):
    rough = torch.tensor([[[1.05, 0.02, 0.04], [-0.02, 0.96, -0.05], [0, 0, 1]]], device=device)
    warp, run, likeness = register(pair, Run(0.8, 8, 1, 11), Warp(rough), None, 8)
    torch.testing.assert_close(warp.typical, torch.eye(3, device=device), atol=0.005, rtol=0)
    assert run.picture(6) == pytest.approx(48, abs=0.3)
    assert likeness.min() > 0.98


def test_a_map_is_told_as_mirroring_turn_and_regions():
    assert orientation(torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), 16 / 9, 9 / 16) == (False, 90)
    assert orientation(torch.diag(torch.tensor([-1.0, 1, 1])), 16 / 9, 16 / 9) == (True, 0)
    query, reference = regions(
        torch.tensor([[[2.0, 0, 1], [0, 0.5, 0.5], [0, 0, 1]]]), torch.tensor([[-1.0, -1], [1, 1]])
    )
    assert [*query, *reference] == pytest.approx([0, 0.5, 1, 1, 0, 0, 0.5, 1], abs=0.01)


def piece(start, end, ref_start, evidence=10.0, region=(0, 0, 1, 1), cut=False, still=False):
    return Copy(
        start=start,
        end=end,
        ref_at_start=ref_start,
        ref_at_end=ref_start + end - start,
        cut_at_start=cut,
        cut_at_end=cut,
        evidence=evidence,
        mirrored=False,
        rotation=0,
        query_region=Region(*region),
        ref_region=Region(),
        transform=(),
        still=still,
    )


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([piece(0, 64, 10), piece(56, 90, 66.1)], [(0, 90)]),
        ([piece(0, 5, 10), piece(7, 12, 17)], [(0, 12)]),
        ([piece(0, 5, 10, cut=True), piece(7, 12, 17, cut=True)], [(0, 5), (7, 12)]),
        ([piece(0, 9, 10), piece(2, 6, 40, 5)], [(0, 9)]),
        ([piece(0, 5, 10), piece(4, 9, 40, 8)], [(0, 5), (5, 9)]),
        ([piece(0, 5, 10, region=(0, 0, 0.5, 1)), piece(0, 5, 40, region=(0.5, 0, 1, 1))], [(0, 5), (0, 5)]),
        ([piece(0, 5, 10, 1)], []),
        ([piece(0, 5, 10), piece(5, 9, 15, 4, still=True)], [(0, 9)]),
        ([piece(0, 5, 10), piece(5, 9, 15, 0, still=True)], [(0, 5)]),
    ],
    ids=["windows", "faint gap", "insert", "repeat", "overlap", "side by side", "weak", "same still", "other still"],
)
def test_pieces_are_joined_and_rivals_dropped(pieces, expected):
    assert sorted((copy.start, copy.end) for copy in settle_copies(pieces, 0.5)) == expected


@given(st.floats(-10, 1e5), st.floats(0, 100))
def test_scores_rise_from_0_to_1(evidence, more):
    assert 0 <= score(evidence) <= score(evidence + more) + 1e-12 <= 1 + 1e-12


def test_the_shortlist_has_room_for_an_inset_among_many_videos_of_its_surroundings():
    crowd, corner, middle = 40, [-0.9, -0.9], [0.0, 0.0]
    votes = {
        "video": torch.arange(crowd + 1),
        "weight": torch.tensor([100.0] * crowd + [10.0]),
        "query_time": torch.zeros(crowd + 1),
        "query_position": torch.tensor([corner] * crowd + [middle]),
    }
    everyone = torch.ones(crowd + 1)
    shortlist = Shortlist(everyone > 0, torch.arange(crowd + 1), everyone, 1.0, 0, range(crowd + 1, crowd + 1))
    _, chosen = shortlist.choose(votes, [])
    assert crowd in chosen
    assert len(chosen) < crowd / 2
