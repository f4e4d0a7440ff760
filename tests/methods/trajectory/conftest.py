import pytest
import torch

from tests.methods.trajectory.made import WORDS


@pytest.fixture
def dictionary(device):
    words = torch.rand(WORDS, 5, generator=torch.Generator().manual_seed(0)).to(device)
    return {"words": words, "frequency": torch.full_like(words[:, 0], 1 / WORDS), "stopped": words[:, 0] > 0.95}
