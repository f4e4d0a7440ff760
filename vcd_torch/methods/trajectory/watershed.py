"""Section 4.2.2: floods the similarity matrix of sub-shots, and finds the ridges and plateaus that stay dry."""

import torch
from torch import Tensor

from vcd_torch.devices import upload

# The water stands higher in a row with more dry cells than this, so that a common motion cannot leave a continent.
_CELLS_PER_ROW = 64


def dry_cells(similarity: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """The rows and columns (C,) of the cells of a (Q, R) matrix that lie above the water, row by row."""
    height, column = similarity.topk(min(_CELLS_PER_ROW, similarity.shape[1]), dim=1, sorted=False)
    column, order = column.sort(dim=1)
    row, place = (height.gather(1, order) > level).nonzero(as_tuple=True)
    return row, column[row, place]


def label_islands(row: Tensor, column: Tensor) -> Tensor:
    """(C,) for each cell, the first cell of its island. Cells come row by row, and touch by a side, or by a corner
    along the direction in which both videos advance."""
    width = 1 << 32
    key = row * width + column
    wanted = key + upload([1, width, width + 1], key.device)[:, None]
    place = torch.searchsorted(key, wanted).clamp_max(len(key) - 1)
    direction, cell = (key[place] == wanted).nonzero(as_tuple=True)
    neighbour = place[direction, cell]
    label = torch.arange(len(key), device=key.device)
    while not torch.equal(mine := label[cell], theirs := label[neighbour]):
        label.scatter_reduce_(0, torch.maximum(mine, theirs), torch.minimum(mine, theirs), "amin")
        while not torch.equal(root := label[label], label):
            label = root
    return label


def crest_offsets(similarity: Tensor, query_frames: Tensor, ref_frames: Tensor, level: float, count: int) -> Tensor:
    """(L,) the time offsets, reference minus query, of the `count` highest crests; fewer if they coincide.

    The crest of a ridge or plateau is the offset at which most of its similarity lies. Solo peaks are discarded.
    `similarity` is (Q, R); `query_frames` (Q, 2) and `ref_frames` (R, 2) are the ends of the sub-shots.
    """
    row, column = dry_cells(similarity, level)
    island = label_islands(row, column)
    in_company = island.bincount(minlength=len(island))[island] > 1
    row, column, island = row[in_company], column[in_company], island[in_company]

    # A cell speaks for two offsets: one aligns the starts of its sub-shots, and the other their ends.
    offsets, offset = (ref_frames[column] - query_frames[row]).unique(return_inverse=True)
    lines, line = (island[:, None] * len(offsets) + offset).unique(return_inverse=True)
    votes = similarity[row, column].repeat_interleave(2)
    height = votes.new_zeros(len(lines)).index_add_(0, line.flatten(), votes)
    line_island = lines // max(1, len(offsets))
    summit = votes.new_zeros(len(in_company)).scatter_reduce_(0, line_island, height, "amax")
    crests = (height == summit[line_island]).nonzero()[:, 0]
    highest = crests[height[crests].argsort(descending=True, stable=True)[:count]]
    return offsets[lines[highest] % max(1, len(offsets))].unique()
