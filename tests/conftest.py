import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-cuda",
        action="store_true",
        default=bool(os.environ.get("VCD_REQUIRE_CUDA")),
        help="fail the tests that need CUDA where there is none, instead of skipping them",
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        (pytest.fail if item.config.getoption("--require-cuda") else pytest.skip)("no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """Runs a test on each device."""
    return torch.device(request.param)
