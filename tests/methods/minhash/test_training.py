import torch

from vcd_torch.methods.minhash.extraction import rare_first


def test_words_seen_in_the_fewest_chunks_come_first(device):
    samples = {
        "descriptor": torch.tensor([0.0, 0, 0, 1, 1, 1, 1, 2, 2], device=device)[:, None],
        "chunk": torch.tensor([7, 8, 9, 7, 7, 7, 7, 7, 8], device=device),
    }
    assert rare_first(torch.arange(3.0, device=device)[:, None], samples).flatten().tolist() == [1, 2, 0]
