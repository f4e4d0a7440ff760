import torch

from vcd_torch.methods.minhash import verification


def test_votes_are_the_sums_along_lines(device, monkeypatch):
    monkeypatch.setattr(verification, "MAX_VOTES", 100)
    matrix = torch.rand(11, 5, generator=torch.Generator().manual_seed(0)) ** 3
    columns = [8, 9, 10, 11, 12, 13, 22, 23, 24, 25, 26]
    shifts = [[0, 1, 2, 3, 4], [0, 1, 1, 2, 2], [0, 2, 4, 6, 8]]
    cells = {
        (column, row): value
        for column, line in zip(columns, matrix.tolist(), strict=True)
        for row, value in enumerate(line)
    }
    weights = {cell: round(1024 * value) for cell, value in cells.items() if value >= verification.CHANCE}
    expected = [[sum(weights.get((c + s, row), 0) for row, s in enumerate(line)) for c in range(27)] for line in shifts]
    arguments = (torch.as_tensor(values, device=device) for values in (matrix, columns))
    assert verification.hough_votes(*arguments, torch.tensor(shifts), 27).tolist() == expected
