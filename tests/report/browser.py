"""Headless Chromium and Firefox, for the report's tests and its timing script."""

import os
import shutil

from selenium import webdriver

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1440,1000",
]


def is_installed(name):
    return all(map(shutil.which, PROGRAMS[name]))


def start(name, downloads):
    """Given the driver's path, Selenium neither downloads one nor reports its use."""
    if not is_installed(name):
        raise RuntimeError(f"{' and '.join(PROGRAMS[name])} must be on PATH")
    return {"chromium": _chromium, "firefox": _firefox}[name](*map(shutil.which, PROGRAMS[name]), str(downloads))


def _chromium(program, driver, downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": downloads})
    return browser


def _firefox(program, driver, downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    for flag in ("--headless", "--width=1440", "--height=1000"):
        options.add_argument(flag)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", downloads)
    options.set_preference("browser.download.alwaysOpenPanel", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))
