"""Kornia's Gaussian kernels, without the quarter of a second that importing it adds to every command."""

import torch
from torch import Tensor


def gaussian(size: int, sigma: float) -> Tensor:
    """(size,) summing to 1."""
    weights = torch.exp(-(torch.arange(size) - (size - 1) / 2).square() / (2 * torch.tensor(sigma).square()))
    return weights / weights.sum()


def gaussian_square(size: int, sigma: float) -> Tensor:
    """(size, size) summing to 1."""
    return torch.outer(gaussian(size, sigma), gaussian(size, sigma))
