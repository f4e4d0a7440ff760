"""Turns measurements into log odds: small networks for pairs and for single frames, and a regression for runs of pairs.

`scripts/fit_scorer.py` fits all three.
"""

from functools import cache
from importlib.resources import files

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcd_torch.index.shard import Tensors


class Scorer:
    def __init__(self, weights: Tensors, device: torch.device) -> None:
        self._on_device = {name: tensor.to(device) for name, tensor in weights.items()}
        self._run_weight, self._run_bias = weights["run.weight"].numpy()[0], weights["run.bias"].item()

    def pairs(self, features: Tensor) -> Tensor:
        return pair_odds(features, self._on_device)

    def freezes(self, features: Tensor) -> Tensor:
        return freeze_odds(features, self._on_device)

    def run(self, features: NDArray) -> float:
        """The log odds that a run with these (G,) measurements is a copy of that moment."""
        return float(features @ self._run_weight) + self._run_bias


def pair_odds(features: Tensor, weights: Tensors) -> Tensor:
    """(T, K, 2) from (T, K, F) measurements, each pair beside its neighbours and the rest of its tile.

    The first is the *gain*: that the pair lies inside the copy, given that its line is a true one. The second is the
    *evidence*: that it does so, with nothing given.
    """
    valid = (features != 0).any(2, keepdim=True)
    own = F.linear(features, weights["pair.weight"], weights["pair.bias"]).relu() * valid
    mean = own.sum(1, keepdim=True) / valid.sum(1, keepdim=True).clamp_min(1)
    padded = F.pad(own, (0, 0, 1, 1))
    context = torch.cat([padded[:, :-2], own, padded[:, 2:], mean.expand_as(own)], dim=2)
    hidden = F.linear(context, weights["context.weight"], weights["context.bias"]).relu()
    return F.linear(hidden, weights["odds.weight"], weights["odds.bias"])


def freeze_odds(features: Tensor, weights: Tensors) -> Tensor:
    """(T,) that a single frame with these (T, F) measurements is from that moment."""
    hidden = F.linear(features, weights["freeze.weight"], weights["freeze.bias"]).relu()
    return F.linear(hidden, weights["frozen.weight"], weights["frozen.bias"])[:, 0]


def probability(odds: float) -> float:
    return float(1 / (1 + np.exp(-np.clip(odds, -30, 30))))


@cache
def shipped_weights() -> Tensors:
    return safetensors.torch.load((files("vcd_torch") / "codebooks" / "scorer.safetensors").read_bytes())
