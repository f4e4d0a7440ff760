import os
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec

import pytest

from tests.footage import clip
from tests.report.made import on_disk
from tests.report.page import Page


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return on_disk(tmp_path_factory.mktemp("original") / "bikes.mp4", clip("bikes", 160, 90))


@pytest.fixture(scope="session")
def browsers(tmp_path_factory):
    """Gives a browser by its name, and the folder that it saves files in."""
    missing = pytest.fail if os.environ.get("VCD_REQUIRE_BROWSER") == "1" else pytest.skip
    if not find_spec("selenium"):
        missing("selenium is not installed")
    from tests.report.browser import PROGRAMS, is_installed, start

    @cache
    def started(name):
        if not is_installed(name):
            missing(f"{' or '.join(PROGRAMS[name])} is not on PATH")
        downloads = tmp_path_factory.mktemp(name)
        return stack.enter_context(start(name, downloads)), downloads

    with ExitStack() as stack:
        yield started


@pytest.fixture
def page(request, browsers, tmp_path):
    """In Chromium, unless the test names another. There, an error of the page also fails the test."""
    browser, downloads = browsers(name := getattr(request, "param", "chromium"))
    yield Page(browser, tmp_path / "report.html", downloads)
    if browser.current_url.startswith("file:"):
        browser.execute_script("localStorage.clear()")
    browser.get("about:blank")
    assert name != "chromium" or browser.get_log("browser") == []
