import os

import pytest

from tests.footage import clip
from tests.report.made import on_disk


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return on_disk(tmp_path_factory.mktemp("original") / "bikes.mp4", clip("bikes", 160, 90))


@pytest.fixture(scope="session")
def chromium():
    from tests.report.browser import is_installed, start_chromium

    if not is_installed():
        required = os.environ.get("VCD_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("chromium or chromedriver is not on PATH")
    with start_chromium() as browser:
        yield browser
