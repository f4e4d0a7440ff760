from random import Random

import torch

from tests.methods.minhash import plain
from vcd_torch.methods.minhash.target import Cardinalities


def test_cardinalities_of_all_windows(device):
    random = Random(0)
    frames = [random.choices(range(200), k=random.randint(0, 4)) for _ in range(70)]
    spans = [(start, length) for start in range(70) for length in range(1, 71 - start)]
    expected = torch.tensor([len(set().union(*frames[a : a + n])) for a, n in spans], device=device)
    counter = Cardinalities(plain.features(frames, None, 200, 4)["words"].to(device), 200, 70)
    starts, lengths = torch.tensor(spans, device=device).T
    least, most = counter.bounds(starts, lengths)
    assert counter.exact(starts, lengths).tolist() == expected.tolist()
    assert ((least <= expected) & (expected <= most)).all()
    assert (most - least).float().mean() < 4
