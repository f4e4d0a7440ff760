"""Learns the projection and the codewords, from pairs of descriptors of one point before and after random edits."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcd_torch.features.codebook import check_enough, kmeans
from vcd_torch.features.descriptors import mirror_order
from vcd_torch.features.points import extract_points
from vcd_torch.index.shard import Tensors
from vcd_torch.methods.geometric.keys import HALF, as_bright
from vcd_torch.methods.geometric.settings import TrainSettings

_COUNTS = (56, 48, 32, 20, 10)


def descriptor_pairs(frames: Tensor, generator: torch.Generator) -> Tensors:
    """`descriptor` and `edited` (M, 128) for the points of (N, H, W) frames that an edit leaves in place."""
    count, height, width = frames.shape

    def noise(*shape: int) -> Tensor:
        return torch.randn(count, *shape, generator=generator).to(frames.device)

    warp = torch.eye(2, 3, device=frames.device) * (0.12 * noise(1, 1)).exp() + 0.06 * noise(2, 3)
    grid = F.affine_grid(warp, [count, 1, height, width], align_corners=False)
    edited = F.grid_sample(frames[:, None] / 255, grid, align_corners=False) ** (0.35 * noise(1, 1, 1)).exp()
    edited = edited.lerp(F.avg_pool2d(edited, 5, 1, 2), noise(1, 1, 1).sigmoid())
    edited = 255 * edited[:, 0] + 4 * noise(1, 1) * noise(height, width)

    before, after = extract_points(frames, _COUNTS), extract_points(edited, _COUNTS)
    origin = (F.pad(2 * after.position - 1, (0, 1), value=1) @ warp.mT + 1) / 2
    size = origin.new_tensor([width, height])
    apart = torch.cdist(before.position * size, origin * size) / 2 ** (before.level[..., None] / 2)
    apart += 9 * (before.level[..., None] != after.level[:, None])
    apart += 9 * ((before.angle[..., None] - after.angle[:, None]).cos() < 0.85)
    apart += 9 * (before.dark[..., None] != after.dark[:, None])
    distance, partner = apart.min(2)
    kept = before.valid & (distance < 2)
    partners = as_bright(after)[0].gather(1, partner[..., None].expand_as(before.descriptor))
    return {"descriptor": as_bright(before)[0][kept], "edited": partners[kept]}


def learn_codebook(samples: Tensors, settings: TrainSettings) -> Tensors:
    check_enough(len(samples["descriptor"]), settings.words)
    order = mirror_order(samples["descriptor"].device)
    before, after = (torch.cat([samples[name], samples[name][:, order]]) for name in ("descriptor", "edited"))
    mean = before.mean(0)

    # Scale the space so that edits move a descriptor equally in all directions, then keep where points differ most.
    spread, axes = torch.linalg.eigh((before - after).double().T.cov())
    whitening = axes / (spread + 0.05 * spread.mean()).sqrt()
    _, axes = torch.linalg.eigh(whitening.T @ before.double().T.cov() @ whitening)
    best = (whitening @ axes).flip(1)[:, : 2 * HALF].float()
    # Dealt out in the order ABBA, so that both halves are as informative.
    second = (torch.arange(2 * HALF, device=best.device) + 1) % 4 >= 2
    projection = torch.cat([best[:, ~second], best[:, second]], dim=1)

    halves = ((before - mean) @ projection).split(HALF, dim=1)
    words = torch.stack([kmeans(half.contiguous(), settings.words, settings.iterations) for half in halves])
    return {"mean": mean, "projection": projection, "words": words}
