import torch

from vcd_torch.methods.minhash.extraction import without_bars


def test_bars_are_painted_over(device):
    plain = torch.arange(100, 136, dtype=torch.uint8, device=device).view(6, 6)
    barred = plain.clone()
    barred[:2] = barred[:, 5] = 0
    painted = without_bars(torch.stack([plain, barred, torch.zeros_like(plain)]))
    assert torch.equal(painted[0], plain)
    assert torch.equal(painted[1], plain[[3, 3, 3, 3, 4, 5]][:, [0, 1, 2, 3, 3, 3]])
    assert not painted[2].any()
