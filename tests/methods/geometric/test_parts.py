import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.footage import clip
from vcd_torch.config import Config
from vcd_torch.features.descriptors import mirror_order
from vcd_torch.methods.factory import build_method, new_index_config
from vcd_torch.methods.geometric import keys
from vcd_torch.methods.geometric.alignment import FRAMES, THUMBNAILS, align
from vcd_torch.methods.geometric.extraction import keyed_points
from vcd_torch.methods.geometric.registration import best_shifts, register
from vcd_torch.methods.geometric.thumbnails import SHAPE, shrink
from vcd_torch.methods.geometric.tracks import PAIR, Line, fit_line
from vcd_torch.methods.geometric.warps import orientation, regions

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


def test_probes_are_the_nearest_cells_of_a_descriptor_and_of_its_mirror_image(device):
    generator = torch.Generator().manual_seed(0)
    descriptors, words = (torch.randn(*shape, generator=generator).to(device) for shape in ((200, 128), (2, 40, 16)))
    mean = descriptors.mean(0)
    codebook = {"mean": mean, "projection": torch.eye(128, 32, device=device), "words": words}
    cells = [(low | high << 10, torch.cat([words[0, low], words[1, high]])) for low in range(40) for high in range(40)]
    names, centres = torch.tensor([name for name, _ in cells], device=device), torch.stack([one for _, one in cells])
    probes = keys.probe_keys(descriptors, codebook, 3)
    for found, seen in zip(probes.unbind(1), (descriptors, descriptors[:, mirror_order(device)]), strict=True):
        nearest = names[torch.cdist((seen - mean)[:, :32], centres).argsort(1)[:, :3]]
        assert found[:, 0].equal(keys.encode(seen, codebook))
        assert (found[:, 0] >> keys.CELL_SHIFT).equal(nearest[:, 0])
        assert (found[:, :, None] >> keys.CELL_SHIFT == nearest[:, None]).any(1).float().mean() > 0.85


@pytest.fixture
def frames(device):
    return torch.tensor(clip("bigbuckbunny", 128, 72)[:, :, :, 1], device=device)


@pytest.mark.parametrize("moving", [False, True])
def test_registration_finds_the_warp_of_each_tile(frames, moving, device):
    frames, eye = frames[:128:8].unflatten(0, (2, 8)), torch.eye(3, device=device)
    error = torch.tensor([[0.05, 0.02, 0.04], [-0.02, -0.04, -0.05], [0, 0, 0]], device=device)
    shares = torch.linspace(-1 if moving else 1, 1, 8, device=device)[:, None, None]
    rough, stored = eye + torch.stack([error * shares, -error * shares]), shrink(frames, SHAPE)
    found = register(frames, stored, rough, torch.ones_like(stored), torch.tensor([moving] * 2, device=device), 12)
    torch.testing.assert_close(found, eye.expand_as(found), atol=0.006, rtol=0)


def test_the_best_shift_undoes_a_roll(device):
    texture = torch.randn(1, *SHAPE, generator=torch.Generator().manual_seed(0)).to(device)
    assert best_shifts(texture.roll((-2, 5), (1, 2)), texture).tolist() == [pytest.approx([10 / 32, -4 / 18])]


def test_alignment_finds_each_tiles_own_line(frames, device):
    slopes, thumbnails = torch.tensor([7.5, 3.75, -7.5]), shrink(frames[: 3 * THUMBNAILS : 3], SHAPE)
    shown = (60 + (torch.arange(FRAMES) - FRAMES // 2) * 3 / slopes[:, None]).round().long()
    every = torch.ones(3, FRAMES, dtype=torch.bool, device=device)
    warps, masks = torch.eye(3, device=device).expand(3, 3, 3), torch.ones(3, *SHAPE, device=device)
    row, column, slope = (
        align(frames[shown], every, thumbnails.expand(3, -1, -1, -1), every[:, :THUMBNAILS], warps, masks).cpu().T
    )
    torch.testing.assert_close(slope, slopes, rtol=0.1, atol=0)
    torch.testing.assert_close(row + slope * (20 - column), torch.full((3,), FRAMES / 2), atol=1.1, rtol=0)


def pairs_at(frames, precision=2.0):
    pairs = np.zeros(len(frames), PAIR)
    pairs["thumbnail"], pairs["frame"], pairs["precision"] = 100 + np.arange(len(frames)), frames, precision
    pairs["gain"] = pairs["evidence"] = 5
    return pairs


@pytest.mark.parametrize(("slope", "fitted"), [(7.52, 7.5), (5.01, 5), (6.8, 6.8), (-7.49, -7.5)])
def test_a_line_keeps_to_a_usual_speed_unless_another_fits_better(slope, fitted):
    frames = 200 + slope * np.arange(20)
    frames[3] += 6  # a pair that went astray
    line, _ = fit_line(pairs_at(frames), Line(200 - 102 * slope, 1.02 * slope))
    assert line.slope == pytest.approx(fitted, abs=0.02)
    assert line.frame(110) == pytest.approx(200 + 10 * slope, abs=0.3)


def test_where_nothing_moves_a_line_stays_as_it_was():
    line, _ = fit_line(pairs_at(7.5 * np.arange(8) + 2, precision=0), guess := Line(-750, 7.5))
    assert line == pytest.approx(guess, abs=0.01)


def test_a_map_is_told_as_mirroring_turn_and_regions():
    assert orientation(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), 16 / 9, 9 / 16) == (False, 90)
    assert orientation(np.diag([-1.0, 1, 1]), 16 / 9, 16 / 9) == (True, 0)
    query, reference = regions(np.array([[[2.0, 0, 1], [0, 0.5, 0.5], [0, 0, 1]]]), np.array([[-1.0, -1], [1, 1]]))
    assert [*query, *reference] == pytest.approx([0, 0.5, 1, 1, 0, 0, 0.5, 1], abs=0.01)


@given(st.integers(0, 10_000))
def test_regions_enclose_the_points_that_a_map_shows(seed):
    chance = np.random.default_rng(seed)
    warps = np.eye(3) + chance.uniform(-1, 1, (2, 3, 3)) * [[0.4, 0.4, 1.2], [0.4, 0.4, 1.2], [0.1, 0.1, 0]]
    box = np.array([chance.uniform(-1, -0.3, 2), chance.uniform(0.3, 1, 2)])
    source = np.stack([*np.meshgrid(*np.linspace(*box, 300).T), np.ones((300, 300))]).reshape(3, -1)
    mapped = warps @ source
    target = (mapped[:, :2] / mapped[:, 2:]).swapaxes(0, 1)
    shown = abs(target).max(0) <= 1.01
    for region, points in zip(regions(warps, box), (target[:, shown], source[:2, shown.any(0)]), strict=True):
        expected = (np.concatenate([points.min(1), points.max(1)]).clip(-1, 1) + 1) / 2
        assert region == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("points", [8, 12, 16, 60])
def test_a_frame_is_described_with_too_few_points_for_its_outlines_too(frames, points):
    codebook = build_method(new_index_config(Config()), Config(), frames.device).codebook
    assert keyed_points(frames[:2], points, codebook)[1].shape == (2, points)
