"""The system's Chromium, driven by Playwright."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import Error, sync_playwright

NAMES = ["chromium", "chromium-browser", "google-chrome"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def offline_page(**settings):
    """A page with no network. The test is skipped without a Chromium that can read its files, which a snap cannot."""
    if not (chromium := next(filter(None, map(shutil.which, NAMES)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, tempfile.NamedTemporaryFile(suffix=".html") as file:
        try:
            page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(offline=True, **settings)
            page.goto(Path(file.name).as_uri())
        except Error as error:
            pytest.skip(f"{chromium} cannot be used: {error.message.splitlines()[0]}")
        yield page
