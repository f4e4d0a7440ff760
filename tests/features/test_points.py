import math

import kornia
import pytest
import torch
import torch.nn.functional as F

from tests.footage import clip
from vcd_torch.features import descriptors, keypoints
from vcd_torch.features.points import extract_points


@pytest.fixture
def pictures(device):
    return torch.tensor(clip("bikes", 192, 128)[::50, :, :, 1], device=device)


def test_the_first_level_is_kornias_blur(pictures):
    expected = kornia.filters.gaussian_blur2d(pictures[:, None].float(), 5, (1.0, 1.0), border_type="replicate")
    torch.testing.assert_close(next(keypoints.pyramid(pictures, 1)), expected[:, 0], atol=0.2, rtol=0)


def test_the_response_follows_kornias_hessian(pictures):
    smooth = kornia.filters.gaussian_blur2d(pictures[:, None].float(), 17, (2.5, 2.5))
    ours, theirs = keypoints.hessian_response(smooth[:, 0]), kornia.feature.hessian_response(smooth)[:, 0, 1:-1, 1:-1]
    assert F.cosine_similarity(*(side[:, 8:-8, 8:-8].flatten(1) for side in (ours, theirs))).min() > 0.95


def test_blobs_are_found_to_a_fraction_of_a_pixel(device):
    centres = torch.tensor([[20.3, 14.8], [45.5, 30.1]], device=device)
    y, x = torch.meshgrid(*(torch.arange(size, device=device) + 0.5 for size in (48, 64)), indexing="ij")
    blobs = [torch.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 8) for cx, cy in centres]
    found = extract_points((128 + 100 * blobs[0] - 60 * blobs[1])[None], [2])
    torch.testing.assert_close(found.position[0] * centres.new_tensor([64, 48]), centres, atol=0.1, rtol=0)
    assert found.dark.tolist() == [[False, True]]


@pytest.mark.parametrize("shape", [(128, 192), (11, 400)])
def test_a_flat_picture_has_no_points(device, shape):
    found = extract_points(torch.full((2, *shape), 77, dtype=torch.uint8, device=device), [8, 8, 8])
    assert not found.valid.any()
    assert found.descriptor.isfinite().all()


def test_descriptors_follow_kornias_sift(pictures):
    level = next(keypoints.pyramid(pictures, 1))
    position, _ = keypoints.detect(level, 40)
    levels = [(level, position.shape[1])]
    frames = descriptors.patch_frames(position, descriptors.orient(levels, position))
    patches = descriptors.sample_patches(levels, frames, 18).flatten(0, 1)
    theirs = kornia.feature.SIFTDescriptor(16).to(pictures.device)(patches[:, None, 1:-1, 1:-1] / 255)
    assert F.cosine_similarity(descriptors.root_sift(patches), theirs).mean() > 0.97


@pytest.mark.parametrize(
    ("edit", "move", "turn", "order"),
    [
        (lambda p: p.flip(2), lambda x, y: (1 - x, y), lambda a: math.pi - a, descriptors.mirror_order),
        (lambda p: 255 - p, lambda x, y: (x, y), lambda a: a + math.pi, descriptors.negative_order),
        (lambda p: p.rot90(-1, (1, 2)), lambda x, y: (1 - y, x), lambda a: a + math.pi / 2, None),
    ],
    ids=["mirrored", "negative", "turned"],
)
def test_an_edit_only_permutes_a_descriptor(pictures, edit, move, turn, order):
    before, after = extract_points(pictures, [30, 20]), extract_points(edit(pictures), [30, 20])
    distance, partner = torch.cdist(torch.stack(move(*before.position.unbind(2)), 2), after.position).min(2)
    same = (distance < 1e-3) & (before.level == after.level.gather(1, partner))
    assert same.float().mean() > 0.7
    expected = before.descriptor[..., order(pictures.device)] if order else before.descriptor
    assert (after.descriptor.take_along_dim(partner[..., None], 1) * expected).sum(2)[same].quantile(0.05) > 0.999
    assert (after.angle.gather(1, partner) - turn(before.angle)).cos()[same].quantile(0.05) > 0.999


def test_a_batch_gives_what_single_pictures_give(pictures):
    together, alone = extract_points(pictures, [10, 10]), extract_points(pictures[3:4], [10, 10])
    torch.testing.assert_close(together.descriptor[3:4], alone.descriptor, atol=0.02, rtol=0)


def test_extraction_never_reads_a_value_back():
    """Tensors without data would raise at any transfer or synchronisation."""
    found = extract_points(torch.empty(3, 90, 160, dtype=torch.uint8, device="meta"), [12, 8])
    assert found.descriptor.shape == (3, 20, 128)
