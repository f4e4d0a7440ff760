import torch

from tests.methods.trajectory.made import frames_of
from vcd_torch.methods.trajectory.ridges import crest_offsets, dry_cells, label_islands


def test_islands_match_a_flood_fill(device):
    matrix = torch.rand(30, 40, generator=torch.Generator().manual_seed(0))
    row, column = dry_cells(matrix.to(device), 0.55)
    cells = list(zip(row.tolist(), column.tolist(), strict=True))
    assert cells == [tuple(cell) for cell in (matrix > 0.55).nonzero().tolist()]

    labels, dry = {}, set(cells)
    for number, seed in enumerate(cells):
        waiting = [seed]
        while waiting:
            i, j = cell = waiting.pop()
            if cell in dry and cell not in labels:
                labels[cell] = number
                waiting += [(i + s * a, j + s * b) for a, b in ((0, 1), (1, 0), (1, 1)) for s in (1, -1)]
    assert label_islands(row, column).tolist() == [labels[cell] for cell in cells]


def test_ridges_and_plateaus_have_crests_and_solo_peaks_none(device):
    matrix = torch.zeros(6, 20, device=device)
    matrix[[0, 1, 2], [3, 4, 5]] = 0.9
    matrix[3:5, 11:13] = 0.6
    matrix[0, 18] = 1.0
    query, reference = (frames_of(torch.full((count,), 10, device=device)) for count in matrix.shape)
    assert crest_offsets(matrix, query, reference, 0.5, 10).tolist() == [30, 80]
    assert crest_offsets(matrix, query, reference, 0.5, 1).tolist() == [30]
    assert crest_offsets(matrix, query, reference, 0.95, 10).tolist() == []
