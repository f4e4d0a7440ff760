import pytest
import torch
from kornia.filters import get_gaussian_kernel1d, get_gaussian_kernel2d

from vcd_torch.features.gaussian import gaussian, gaussian_square


@pytest.mark.parametrize(("size", "sigma"), [(5, 1.0), (7, 2.0), (12, 12 / 2**0.5)])
def test_the_kernels_are_kornias(size, sigma):
    torch.testing.assert_close(gaussian(size, sigma), get_gaussian_kernel1d(size, sigma, force_even=True)[0])
    square = get_gaussian_kernel2d((size, size), (sigma, sigma), force_even=True)[0]
    torch.testing.assert_close(gaussian_square(size, sigma), square)
