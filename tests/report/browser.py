"""Headless Chromium, for the report's tests and its timing script."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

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


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def start_chromium():
    if not is_installed():
        raise RuntimeError("chromium and chromedriver must be on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given the driver's path, Selenium neither downloads one nor reports its use.
    return webdriver.Chrome(options, Service(shutil.which("chromedriver")))
